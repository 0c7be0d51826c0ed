//! How ranks on different nodes meet, restart and part.
//!
//! Each start of a rank has a higher *epoch* than the last. A peer is believed to be up once it has
//! named this rank's epoch, which no datagram of an earlier run can.

use core::time::Duration;

use zerocopy::{FromBytes, IntoBytes};

use super::Datagrams;
use super::datagram::{Flags, HEADER, Header, Receipt, VERSION, kind};
use super::pools::PoolStorage;
use super::remote::{LinkState, Remote};
use super::stream::{Inward, NEVER, Outward, streams};
use super::terms::Terms;
use crate::memory::layout::MAX_LANES;
use crate::parts::peer_state::Health;
use crate::ring::Session;
use crate::{Error, LayoutField, Rank};

const GREETING_INTERVAL: Duration = Duration::from_millis(20);
/// A peer that is busy finds a farewell later, and one that has gone never answers.
const FAREWELLS: u8 = 16;

fn hello() -> Header {
    Header::new(kind::HELLO, Flags::empty())
}

impl<D: Datagrams, S: PoolStorage> Remote<D, S> {
    /// A rank that has yet to answer.
    pub(super) fn missing_peer(&mut self) -> Option<Rank> {
        let peers = self.storage.parts().0[..self.peers].iter();
        peers
            .filter(|peer| matches!(peer.health(), Health::Unknown | Health::Joining))
            .map(|peer| peer.rank)
            .next()
    }

    /// Says hello to those who have not answered one, or farewell to those who have not seen one.
    pub(super) fn greet_all(&mut self) {
        self.next_greeting = NEVER;
        for peer in 0..self.peers {
            match (self.link_state, self.peer(peer).health()) {
                (LinkState::Leaving(1..), Health::Up | Health::Joining) => {
                    self.say_bye(peer, Flags::ASK)
                }
                (LinkState::Joining | LinkState::Running, Health::Unknown | Health::Joining) => {
                    self.say_hello(peer, hello().probing(self.now))
                }
                _ => continue,
            }
            self.next_greeting = self.alarm_in(GREETING_INTERVAL);
        }
        if let LinkState::Leaving(left) = &mut self.link_state {
            *left = if self.next_greeting == NEVER { 0 } else { *left - 1 };
        }
    }

    /// Fails if a message has not arrived, as it now never will.
    pub(super) fn begin_to_leave(&mut self) -> Result<(), Error> {
        self.link_state = LinkState::Leaving(FAREWELLS);
        self.greet_all();
        let (lanes, peers) = (self.access_lane(), &self.storage.parts().0[..self.peers]);
        match peers.iter().find(|peer| !peer.has_all_arrived(lanes)) {
            Some(peer) if peer.health() == Health::Up => Err(Error::TimedOut(peer.rank.into())),
            Some(peer) => Err(Error::Gone(peer.rank)),
            None => Ok(()),
        }
    }

    fn say_hello(&mut self, peer: usize, header: Header) {
        self.send_note(peer, header, { self.terms }.as_bytes());
    }

    pub(super) fn hear_hello(&mut self, peer: usize, header: Header, len: usize) -> bool {
        let (epoch, known) = (header.from_epoch.get(), self.peer(peer).epoch);
        let terms = Terms::read_from_bytes(&self.storage.parts().1[HEADER..len]);
        let (Ok(terms), true) = (terms, epoch >= known.max(1)) else {
            self.counts.stale += 1;
            return false;
        };
        if epoch > known {
            self.begin_incarnation(peer, epoch);
        }
        let knows_this_rank = header.to_epoch == self.epoch;
        if knows_this_rank {
            self.hear_echo(peer, header);
        }
        let mismatch = self.terms.mismatch(self.peer(peer).rank, terms);
        let has_joined = knows_this_rank && self.peer(peer).health() == Health::Joining;
        match mismatch {
            Some(mismatch) if knows_this_rank => self.refuse_peer(peer, mismatch),
            None if has_joined => self.peer(peer).set_health(Health::Up),
            _ => {}
        }
        if self.link_state == LinkState::Joining && mismatch.is_none() {
            self.terms.eager_limit = self.terms.eager_limit.min(terms.eager_limit);
        }
        if header.has(Flags::ASK) {
            let is_sure = self.peer(peer).health() != Health::Joining;
            let answer = if is_sure { hello() } else { hello().probing(self.now) };
            self.say_hello(peer, answer.answering(header));
        }
        epoch > known || has_joined
    }

    /// Forgets all that was under way with `peer`. Each side numbers its segments from its epoch on.
    fn begin_incarnation(&mut self, index: usize, epoch: u64) {
        let (own_epoch, now, is_restart) =
            (self.epoch, self.now, self.link_state == LinkState::Running);
        let peer = self.peer(index);
        (peer.epoch, peer.last_heard, peer.last_heartbeat) = (epoch, now, 0);
        peer.set_health(Health::Joining);
        for stream in &mut peer.streams {
            (stream.outward, stream.inward) =
                (Outward::at(own_epoch as u32), Inward::at(epoch as u32));
            if is_restart {
                stream.state.begin(Session(stream.state.session.0.wrapping_add(1).max(1)), true);
            }
        }
        self.next_greeting = self.next_greeting.min(self.alarm_in(GREETING_INTERVAL));
    }

    pub(super) fn hear_other_version(&mut self, peer: usize, version: u8) -> bool {
        let (rank, is_news) = (self.peer(peer).rank, self.link_state == LinkState::Joining);
        if is_news {
            self.say_hello(peer, hello());
            let (ours, theirs) = (VERSION.into(), version.into());
            self.refuse_peer(
                peer,
                Error::Mismatch { rank, field: LayoutField::LinkVersion, ours, theirs },
            );
        }
        is_news
    }

    /// A rank that comes back with other terms is as good as dead.
    fn refuse_peer(&mut self, peer: usize, mismatch: Error) {
        self.peer(peer).set_health(Health::Failed);
        if self.link_state == LinkState::Joining {
            self.link_state = LinkState::Refused(mismatch);
        }
    }

    pub(super) fn say_bye(&mut self, peer: usize, mut flags: Flags) {
        // A peer that may miss a message must not think that all went well.
        let lanes = self.access_lane();
        if self.datagrams.exit() != crate::Exit::Left || !self.peer(peer).has_all_arrived(lanes) {
            flags |= Flags::FAILED;
        }
        let receipts = self.peer(peer).streams.each_mut().map(|stream| stream.inward.tell());
        self.send_note(peer, Header::new(kind::BYE, flags), receipts[..self.streams].as_bytes());
    }

    pub(super) fn hear_bye(&mut self, peer: usize, header: Header, len: usize) -> bool {
        if header.has(Flags::ASK) {
            self.send_note(peer, Header::new(kind::BYE_SEEN, Flags::empty()), &[]);
        }
        if !matches!(self.peer(peer).health(), Health::Up | Health::Joining) {
            return false;
        }
        let (table, pool) = self.storage.parts();
        let receipts = <[Receipt]>::ref_from_bytes(&pool[HEADER..len]).unwrap_or_default();
        for (stream, receipt) in table[peer].streams.iter_mut().zip(receipts) {
            stream.outward.learn(*receipt);
        }
        table[peer].set_health(if header.has(Flags::FAILED) {
            Health::Failed
        } else {
            Health::Left
        });
        true
    }

    pub(super) fn hear_bye_seen(&mut self, peer: usize) -> bool {
        let is_awaited = matches!(self.link_state, LinkState::Leaving(_));
        if is_awaited {
            self.peer(peer).set_health(Health::Left);
        }
        is_awaited
    }

    pub(super) fn has_left(&mut self) -> bool {
        self.link_state == LinkState::Leaving(0)
            || (0..self.peers).all(|peer| self.peer(peer).streams[0].state.is_gone())
    }
}

const _: () =
    assert!(streams(MAX_LANES) * size_of::<Receipt>() <= 256 - HEADER, "a farewell fits any MTU");
