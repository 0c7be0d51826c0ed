//! A rank's dealings with the other nodes: what arrives, and what falls due.

use core::time::Duration;

use super::datagram::{self, Flags, HEADER, Header, Opened, kind};
use super::pools::{Peer, PoolStorage};
use super::stream::{NEVER, Stream, streams};
use super::terms::Terms;
use super::{Config, Counts, Datagrams, Identity, Key};
use crate::memory::layout::Layout;
use crate::parts::peer_state::Health;
use crate::{Error, Instant, Rank};

/// The most datagrams that one step takes in.
const BURST: usize = 64;
/// Room for the payload of any datagram but a segment.
const LONGEST_NOTE: usize = 192;

/// One stream, by the place of its peer in the pools and by its lane.
#[derive(Clone, Copy, Debug)]
pub(super) struct StreamId {
    pub peer: usize,
    pub lane: usize,
}

/// How far this rank has got with joining or leaving the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LinkState {
    Joining,
    Refused(Error),
    Running,
    /// With so many farewells left to send.
    Leaving(u8),
}

pub(super) struct Remote<D, S> {
    pub datagrams: D,
    pub storage: S,
    pub key: Key,
    pub rank: Rank,
    pub epoch: u64,
    pub terms: Terms,
    pub link_state: LinkState,
    pub peers: usize,
    pub streams: usize,
    pub mtu: usize,
    pub window: u32,
    pub patience: Duration,
    /// The time of the current step.
    pub now: Instant,
    /// Nothing falls due before this.
    pub alarm: Instant,
    pub next_greeting: Instant,
    pub next_heartbeat: Instant,
    /// Whether a one-sided access may be waiting to be served.
    pub has_accesses: bool,
    pub counts: Counts,
    /// The calls before the link is next stepped. A rank that waits for it makes this 0.
    pub until_step: u16,
}

impl<D: Datagrams, S: PoolStorage> Remote<D, S> {
    /// `config` has been checked.
    pub fn new(
        config: Config<'_>,
        Identity { rank, key, epoch }: Identity,
        (layout, eager_limit): (&Layout, usize),
        (datagrams, mut storage): (D, S),
        now: Instant,
    ) -> Result<Self, Error> {
        let home = config.placement[rank.index()];
        let elsewhere =
            Rank::all(config.placement.len()).filter(|rank| config.placement[rank.index()] != home);
        let ((table, pool), peers) = (storage.parts(), elsewhere.clone().count());
        let bytes = config.bytes(layout.geometry());
        if table.len() < peers || pool.len() < bytes {
            return Err(Error::PoolsTooSmall { ranks: peers as u8, bytes });
        }
        for (peer, rank) in table.iter_mut().zip(elsewhere) {
            *peer = Peer { rank, ..Peer::UNUSED };
        }
        Ok(Remote {
            datagrams,
            storage,
            key,
            rank,
            epoch: epoch.max(1),
            terms: Terms::new(config, layout.geometry(), eager_limit.min(config.mtu - HEADER)),
            link_state: LinkState::Joining,
            peers,
            streams: streams(layout.geometry().lanes()),
            mtu: config.mtu,
            window: config.window as u32,
            patience: config.patience,
            now,
            alarm: now,
            next_greeting: now,
            next_heartbeat: now,
            has_accesses: false,
            counts: Counts::default(),
            until_step: 0,
        })
    }

    pub fn peer(&mut self, peer: usize) -> &mut Peer {
        &mut self.storage.parts().0[peer]
    }

    pub fn stream(&mut self, id: StreamId) -> &mut Stream {
        &mut self.peer(id.peer).streams[id.lane]
    }

    pub fn all_streams(&self) -> impl Iterator<Item = StreamId> + use<D, S> {
        let lanes = 0..self.streams;
        (0..self.peers).flat_map(move |peer| lanes.clone().map(move |lane| StreamId { peer, lane }))
    }

    pub fn is_up(&mut self, peer: usize) -> bool {
        self.peer(peer).health() == Health::Up
    }

    /// The time after `delay`, by which the next step will look at what is due.
    pub fn alarm_in(&mut self, delay: Duration) -> Instant {
        self.alarm = self.alarm.min(self.now + delay);
        self.now + delay
    }

    pub fn address(&mut self, peer: usize, mut header: Header) -> Header {
        let Peer { rank, epoch, .. } = *self.peer(peer);
        (header.prefix.from, header.from_epoch) = (self.rank.0, self.epoch.into());
        (header.prefix.to, header.to_epoch) = (rank.0, epoch.into());
        header
    }

    /// Sends a datagram that is not a segment. It needs no pool, so there is always room for it.
    pub fn send_note(&mut self, peer: usize, header: Header, payload: &[u8]) {
        let (header, datagram) =
            (self.address(peer, header), &mut [0; HEADER + LONGEST_NOTE][..HEADER + payload.len()]);
        datagram[HEADER..].copy_from_slice(payload);
        header.seal(&self.key, datagram);
        self.counts.sent += 1;
        self.datagrams.send(Rank(header.prefix.to), datagram);
    }

    /// Takes a sample of the round trip from a hello or a receipt that answers a probe.
    pub fn hear_echo(&mut self, peer: usize, header: Header) {
        let (now, overdue) = (self.now, self.now.since(self.alarm));
        if let Some(echo) = header.echo() {
            self.peer(peer).round_trip.hear_echo(echo, now, overdue);
        }
    }

    /// Takes in what has arrived and does what is due. Says if that changed anything.
    pub fn step(&mut self, now: Instant) -> bool {
        self.now = now;
        let mut has_news = false;
        for _ in 0..BURST {
            let Some(len) = self.datagrams.recv(&mut self.storage.parts().1[..self.mtu]) else {
                break;
            };
            has_news |= self.take_in(len.min(self.mtu));
        }
        has_news | (now >= self.alarm && self.do_what_is_due())
    }

    /// The datagram is at the start of the pool.
    fn take_in(&mut self, len: usize) -> bool {
        let (table, pool) = self.storage.parts();
        let place_of =
            |from| table[..self.peers].binary_search_by_key(&from, |peer| peer.rank.0).ok();
        let (peer, header, len) = match datagram::open(&self.key, &pool[..len]) {
            Some(Opened::Current(header, all)) if header.prefix.to == self.rank.0 => {
                (place_of(header.prefix.from), header, all.len())
            }
            Some(Opened::OtherVersion(prefix)) if prefix.to == self.rank.0 => {
                return place_of(prefix.from)
                    .is_some_and(|peer| self.hear_other_version(peer, prefix.version));
            }
            _ => (None, Header::default(), 0),
        };
        let Some(peer) = peer.filter(|_| usize::from(header.lane) < self.streams) else {
            self.counts.foreign += 1;
            self.datagrams.was_foreign();
            return false;
        };
        if header.kind == kind::HELLO {
            return self.hear_hello(peer, header, len);
        }
        let is_for_this_epoch = header.to_epoch == self.epoch || header.kind == kind::ALIVE;
        if header.from_epoch != self.peer(peer).epoch || !is_for_this_epoch {
            self.counts.stale += 1;
            return false;
        }
        match (header.kind, self.peer(peer).health()) {
            (kind::BYE, _) => self.hear_bye(peer, header, len),
            (kind::BYE_SEEN, _) => self.hear_bye_seen(peer),
            (_, Health::Failed) => {
                // It was given up for dead, and must not go on waiting for this rank.
                self.say_bye(peer, Flags::FAILED);
                false
            }
            (kind::DATA | kind::RECEIPT, Health::Up | Health::Joining) => {
                // It knows this rank's epoch, so it has heard a hello.
                let has_joined = !self.is_up(peer);
                self.peer(peer).set_health(Health::Up);
                let id = StreamId { peer, lane: header.lane.into() };
                let has_news = self.hear_lane(id, header, len) | has_joined;
                if has_news {
                    self.peer(peer).last_heard = self.now;
                }
                has_news
            }
            (kind::ALIVE, _) => {
                self.hear_heartbeat(peer, len);
                false
            }
            _ => false,
        }
    }

    fn do_what_is_due(&mut self) -> bool {
        let has_news = self.now >= self.next_heartbeat && self.beat();
        if self.now >= self.next_greeting {
            self.greet_all();
        }
        self.alarm = self.next_heartbeat.min(self.next_greeting);
        self.send_receipts_due_by(self.now);
        for id in self.all_streams() {
            if !self.is_up(id.peer) {
                continue;
            }
            let alarm = self.stream(id).outward.alarm;
            if self.now >= alarm {
                self.time_out(id);
            }
            let Stream { outward, inward, .. } = *self.stream(id);
            self.alarm = self.alarm.min(outward.alarm).min(inward.alarm);
        }
        has_news
    }

    pub fn send_receipts_due_by(&mut self, time: Instant) {
        for id in self.all_streams() {
            let alarm = self.stream(id).inward.alarm;
            if alarm <= time && alarm != NEVER && self.is_up(id.peer) {
                self.send_receipt(id, Flags::empty());
            }
        }
    }
}
