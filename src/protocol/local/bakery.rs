//! Each rank's locks and counter, made of loads, stores and fences.
//!
//! A lock is Lamport's bakery: whoever wants it takes a ticket above all that it sees, and the
//! lowest ticket holds the lock. A counter is the sum of a share for each rank. Tickets and shares
//! lie in the flag line that their rank has in the owner's MPB, so no line gains a second writer.

use super::{Local, Table};
use crate::memory::flags::Greeting;
use crate::memory::header::Life;
use crate::memory::layout::{Flag, LaneId};
use crate::memory::lines::Lines;
use crate::platform::Memory;
use crate::protocol::windows::Lock;
use crate::protocol::{Progress, Route, Step};
use crate::{Error, Port, Rank};

/// Tickets rise for as long as the queue is never empty. Here it is made to empty, so none wraps.
const LAST_TICKET: u32 = 1023;

/// What a rank's word says. The order is that in which they get the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// It is taking a ticket, which may turn out to be the lowest.
    Choosing,
    Ticket(u32),
    /// It found the last ticket taken, and waits for the queue to empty.
    Outside,
    None,
}

impl Claim {
    fn from_word(word: u32) -> Self {
        match word {
            0 => Claim::None,
            1..=LAST_TICKET => Claim::Ticket(word),
            u32::MAX => Claim::Choosing,
            _ => Claim::Outside,
        }
    }

    fn to_word(self) -> u32 {
        match self {
            Claim::None => 0,
            Claim::Ticket(ticket) => ticket,
            Claim::Choosing => u32::MAX,
            Claim::Outside => LAST_TICKET + 1,
        }
    }
}

fn flag_of(lock: Lock) -> Flag {
    match lock {
        Lock::User(_) => Flag::LockTicket,
        Lock::Counter(_) => Flag::CounterTicket,
    }
}

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    /// Clears this rank's words for the greeting of `peer` in `life` to carry along. The share stays
    /// if it is only this rank that has restarted.
    pub(super) fn stage_bakery(&self, peer: Rank, life: Life) {
        let word = |flag| self.layout.flag(peer, self.rank, flag);
        if !self.has_greeted(self.rank, peer, life) {
            self.memory.stage_word(word(Flag::CounterShare), 0);
        }
        self.memory.stage_word(word(Flag::LockTicket), 0);
        self.memory.stage_word(word(Flag::CounterTicket), 0);
    }

    fn has_greeted(&self, writer: Rank, owner: Rank, life: Life) -> bool {
        let word = self.memory.poll(self.layout.flag(owner, writer, Flag::Greeting));
        Greeting::from_word(word).reader == life
    }

    fn about(&mut self, peer: Rank) -> &super::Channel {
        self.channel(Route { peer, lane: LaneId::FIRST })
    }

    /// A word may hold anything until its writer has greeted the owner, and counts as 0 till then.
    fn word_of(&mut self, writer: Rank, owner: Rank, flag: Flag) -> u32 {
        let life = self.about(owner).life;
        if self.has_greeted(writer, owner, life) {
            self.memory.poll(self.layout.flag(owner, writer, flag))
        } else {
            0
        }
    }

    fn claim_of(&mut self, rank: Rank, lock: Lock) -> Claim {
        let claim = Claim::from_word(self.word_of(rank, lock.owner(), flag_of(lock)));
        // A share changes in one store, so a rank that dies leaves no counter half-changed.
        let is_void = matches!(lock, Lock::Counter(_)) && self.about(rank).standing.is_gone();
        if is_void { Claim::None } else { claim }
    }

    fn set_claim(&mut self, lock: Lock, claim: Claim) {
        let word = self.layout.flag(lock.owner(), self.rank, flag_of(lock));
        self.memory.signal(word, claim.to_word());
        // Of two ranks that each set a claim and then read the other's, one must see it.
        self.memory.signal_before_poll();
    }

    fn everyone(&self) -> impl Iterator<Item = Rank> + use<M, P, T> {
        Rank::all(self.layout.ranks())
    }

    pub(super) fn is_in_queue(&mut self, lock: Lock) -> bool {
        // The words of an owner that has restarted count only once it has been greeted again.
        self.watch_peer(lock.owner());
        self.claim_of(self.rank, lock) != Claim::None
    }

    pub(super) fn rank_ahead(&mut self, lock: Lock) -> Option<Rank> {
        let mine = (self.claim_of(self.rank, lock), self.rank);
        let mut first = None;
        for rank in self.everyone() {
            let theirs = (self.claim_of(rank, lock), rank);
            if theirs < mine && theirs.0 < Claim::Outside {
                if self.about(rank).standing.is_gone() {
                    return Some(rank);
                }
                first = Some(first.map_or(theirs, |first| theirs.min(first)));
            }
        }
        first.map(|(_, rank)| rank)
    }

    pub(super) fn queue_for(&mut self, lock: Lock) -> Step<()> {
        let has_ticket = match self.claim_of(self.rank, lock) {
            Claim::Ticket(_) => true,
            Claim::Outside if self.highest_ticket(lock) == LAST_TICKET => false,
            _ => self.take_ticket(lock),
        };
        match self.rank_ahead(lock) {
            Some(rank) if self.about(rank).standing.is_gone() => Err(Error::Gone(rank)),
            Some(_) => Ok(Progress::Idle),
            None if has_ticket => Ok(Progress::Done(())),
            None => Ok(Progress::Advanced),
        }
    }

    fn highest_ticket(&mut self, lock: Lock) -> u32 {
        self.everyone().fold(0, |highest, rank| match self.claim_of(rank, lock) {
            Claim::Ticket(ticket) => highest.max(ticket),
            _ => highest,
        })
    }

    /// Says whether there was one left.
    fn take_ticket(&mut self, lock: Lock) -> bool {
        self.set_claim(lock, Claim::Choosing);
        let ticket = self.highest_ticket(lock) + 1;
        self.set_claim(lock, Claim::from_word(ticket));
        // The first in the queue may have gone to sleep while this rank was choosing.
        self.wake_first(lock);
        ticket <= LAST_TICKET
    }

    pub(super) fn leave_queue(&mut self, lock: Lock) {
        self.set_claim(lock, Claim::None);
        self.wake_first(lock);
    }

    /// Wakes the rank with the lowest ticket or, if there is none, all that wait outside.
    fn wake_first(&mut self, lock: Lock) {
        let claims = self.everyone().map(|rank| (self.claim_of(rank, lock), rank));
        match claims.filter(|(claim, _)| *claim != Claim::Choosing).min() {
            Some((Claim::Ticket(_), rank)) if rank != self.rank => {
                self.ring_if_asleep(rank);
                if self.watch_peer(rank) || self.about(rank).standing.is_gone() {
                    // It may never pass the turn on.
                    self.everyone().for_each(|rank| self.ring_if_asleep(rank));
                }
            }
            Some((Claim::Outside, _)) => {
                for rank in self.everyone() {
                    if self.claim_of(rank, lock) == Claim::Outside {
                        self.ring_if_asleep(rank);
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn sum_shares(&mut self, owner: Rank) -> u32 {
        let shares = self.everyone().map(|rank| self.word_of(rank, owner, Flag::CounterShare));
        shares.fold(0, u32::wrapping_add)
    }

    pub(super) fn add_to_share(&mut self, owner: Rank, amount: u32) {
        let share = self.word_of(self.rank, owner, Flag::CounterShare).wrapping_add(amount);
        self.memory.signal(self.layout.flag(owner, self.rank, Flag::CounterShare), share);
    }
}
