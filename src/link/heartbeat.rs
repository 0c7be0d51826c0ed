//! How a rank says that it is alive, and gives up on peers that do not.
//!
//! A network may repeat a datagram for ever, so only one that tells something new is a sign of life.
//! A heartbeat does by carrying its sender's time.

use core::time::Duration;

use zerocopy::FromBytes;
use zerocopy::little_endian::U64;

use super::Datagrams;
use super::Key;
use super::datagram::{Flags, HEADER, Header, kind};
use super::pools::PoolStorage;
use super::remote::Remote;
use crate::parts::peer_state::Health;
use crate::{Instant, Rank};

/// A rank says that it is alive this often within its peers' patience.
const HEARTBEATS: u32 = 16;

/// The heartbeat to one peer, in any incarnation of that peer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heartbeat {
    header: Header,
}

impl Heartbeat {
    pub fn to(&self) -> Rank {
        Rank(self.header.prefix.to)
    }

    /// `now` is on the clock of the rank's port.
    pub fn datagram(&self, key: &Key, now: Instant) -> [u8; HEADER + size_of::<U64>()] {
        let mut datagram = [0; _];
        datagram[HEADER..].copy_from_slice(&now.as_nanos().to_le_bytes());
        self.header.seal(key, &mut datagram);
        datagram
    }
}

/// What a thread needs to keep a rank alive while it computes.
#[cfg(feature = "hosted")]
pub(crate) struct Heartbeats {
    pub each: std::vec::Vec<Heartbeat>,
    pub key: Key,
    pub interval: Duration,
}

impl<D: Datagrams, S: PoolStorage> Remote<D, S> {
    fn heartbeat_interval(&self) -> Duration {
        self.patience / HEARTBEATS
    }

    fn heartbeat(&mut self, peer: usize) -> Heartbeat {
        let header = self.address(peer, Header::new(kind::ALIVE, Flags::empty()));
        Heartbeat { header: Header { to_epoch: 0.into(), ..header } }
    }

    #[cfg(feature = "hosted")]
    pub(super) fn heartbeats(&mut self) -> Heartbeats {
        let each = (0..self.peers).map(|peer| self.heartbeat(peer)).collect();
        Heartbeats { each, key: self.key, interval: self.heartbeat_interval() }
    }

    /// Takes in the heartbeat at the start of the pool.
    pub(super) fn hear_heartbeat(&mut self, peer: usize, len: usize) {
        let (table, pool) = self.storage.parts();
        let sent = U64::read_from_bytes(&pool[HEADER..len]).map_or(0, U64::get);
        if sent > table[peer].last_heartbeat {
            (table[peer].last_heartbeat, table[peer].last_heard) = (sent, self.now);
        }
    }

    /// Says that this rank is alive, and gives up on peers that have not. Says if there were any.
    pub(super) fn beat(&mut self) -> bool {
        // Silence counts only while this rank was listening.
        let (now, patience, absence) =
            (self.now, self.patience, self.now.since(self.next_heartbeat));
        self.next_heartbeat = now + self.heartbeat_interval();
        let mut has_lost_one = false;
        for index in 0..self.peers {
            let peer = self.peer(index);
            peer.last_heard = now.min(peer.last_heard + absence);
            if !matches!(peer.health(), Health::Up | Health::Joining) {
                continue;
            }
            if now.since(peer.last_heard) > patience {
                peer.set_health(Health::Failed);
                has_lost_one = true;
            } else {
                let heartbeat = self.heartbeat(index);
                self.counts.sent += 1;
                self.datagrams.send(heartbeat.to(), &heartbeat.datagram(&self.key, now));
            }
        }
        has_lost_one
    }
}
