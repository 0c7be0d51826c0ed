//! Each rank's locks and counter, made of loads, stores and fences.
//!
//! A lock is Lamport's bakery: whoever wants it takes a ticket above all that it sees, and the
//! lowest ticket holds the lock. A counter is the sum of a share for each rank. Tickets and shares
//! lie in the flag line that their rank has in the owner's MPB, so no line gains a second writer.
//!
//! An owner that restarts may have lost its MPB, so each rank writes its words afresh when it greets
//! the new life: a holder takes the first ticket, and all shares become 0. No one takes a ticket
//! while a running rank has yet to do so. The owner wakes them all when it has attached.

use super::{Local, Table};
use crate::memory::flags::Greeting;
use crate::memory::header::{Life, Phase, Presence};
use crate::memory::layout::{Flag, LaneId};
use crate::memory::lines::Lines;
use crate::platform::Memory;
use crate::protocol::windows::Lock;
use crate::protocol::{Progress, Route, Step};
use crate::{Error, Port, Rank};

/// Tickets rise for as long as the queue is never empty. Here it is made to empty, so none wraps.
const LAST_TICKET: u32 = 1023;

/// The bits of a ticket's word that hold a `Claim`.
const CLAIM: u32 = 0x7ff;
/// Beside a claim to a counter: its writer knew an earlier life of the owner, and so an earlier count.
const KNEW_EARLIER_LIFE: u32 = 1 << 11;
/// Beside a claim to a counter: its writer's user has been told if the count began again.
const KNOWS_COUNT: u32 = 1 << 12;

/// What a rank remembers of a peer's lock, as the peer's MPB may be lost.
#[derive(Clone, Copy, Debug)]
pub(super) struct LockState {
    is_held: bool,
}

impl LockState {
    pub const UNUSED: LockState = LockState { is_held: false };
}

/// What a rank's word says. The order is that in which they get the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// It runs but has not greeted the owner, so it may hold the lock from before a restart.
    Unknown,
    /// It is taking a ticket, which may turn out to be the lowest.
    Choosing,
    Ticket(u32),
    /// It found the last ticket taken, and waits for the queue to empty.
    Outside,
    None,
}

impl Claim {
    fn from_word(word: u32) -> Self {
        match word & CLAIM {
            0 => Claim::None,
            ticket @ 1..=LAST_TICKET => Claim::Ticket(ticket),
            CLAIM => Claim::Choosing,
            _ => Claim::Outside,
        }
    }

    fn to_word(self) -> u32 {
        match self {
            Claim::None => 0,
            Claim::Ticket(ticket) => ticket,
            Claim::Unknown | Claim::Choosing => CLAIM,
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
    /// Writes this rank's words for the greeting of `peer` in `life` to carry along. The share stays
    /// if it is only this rank that has restarted.
    pub(super) fn stage_bakery(&mut self, peer: Rank, life: Life) {
        let ticket = u32::from(self.about(peer).lock.is_held);
        let history = if self.presence.phase() == Phase::Running { KNEW_EARLIER_LIFE } else { 0 };
        let word = |flag| self.layout.flag(peer, self.rank, flag);
        if !self.has_greeted(self.rank, peer, life) {
            // Partner: the poll in `word_of`. One who reads this 0 then finds the owner's new life.
            self.memory.signal(word(Flag::CounterShare), 0);
        }
        self.memory.stage_word(word(Flag::LockTicket), ticket);
        self.memory.stage_word(word(Flag::CounterTicket), history);
    }

    fn has_greeted(&self, writer: Rank, owner: Rank, life: Life) -> bool {
        let word = self.memory.poll(self.layout.flag(owner, writer, Flag::Greeting));
        Greeting::from_word(word).reader == life
    }

    fn about(&mut self, peer: Rank) -> &mut super::Channel {
        self.channel(Route { peer, lane: LaneId::FIRST })
    }

    /// `None` until its writer has greeted the owner, as till then a word may hold anything.
    fn word_of(&mut self, writer: Rank, owner: Rank, flag: Flag) -> Option<u32> {
        let life = self.about(owner).life;
        let word = self.layout.flag(owner, writer, flag);
        self.has_greeted(writer, owner, life).then(|| self.memory.poll(word))
    }

    /// Whether the MPB of `owner` is still that of the life which this rank greeted. Asked after
    /// reading its words, as it may be cleared at any moment once the owner has stopped.
    fn is_intact(&mut self, owner: Rank) -> bool {
        let greeting = Greeting { writer: self.presence.life(), reader: self.about(owner).life };
        self.memory.poll(self.layout.flag(owner, self.rank, Flag::Greeting)) == greeting.to_word()
            && Presence::of(&self.memory, owner).life() == greeting.reader
    }

    fn claim_of(&mut self, rank: Rank, lock: Lock) -> Claim {
        // A share changes in one store, so a rank that dies leaves no counter half-changed.
        if matches!(lock, Lock::Counter(_)) && self.about(rank).standing.is_gone() {
            return Claim::None;
        }
        match self.word_of(rank, lock.owner(), flag_of(lock)) {
            Some(word) => Claim::from_word(word),
            None if Presence::of(&self.memory, rank).phase() != Phase::Running => Claim::None,
            // It may have greeted the owner, and finished attaching, since the first look.
            None => self
                .word_of(rank, lock.owner(), flag_of(lock))
                .map_or(Claim::Unknown, Claim::from_word),
        }
    }

    fn set_claim(&mut self, lock: Lock, claim: Claim) {
        let word = self.layout.flag(lock.owner(), self.rank, flag_of(lock));
        let history = match lock {
            Lock::User(_) => 0,
            Lock::Counter(_) => self.memory.poll(word) & !CLAIM,
        };
        self.memory.signal(word, history | claim.to_word());
        // Of two ranks that each set a claim and then read the other's, one must see it.
        self.memory.signal_before_poll();
    }

    fn set_held(&mut self, lock: Lock, is_held: bool) {
        // A counter's lock is never held while a peer is greeted.
        if let Lock::User(owner) = lock {
            self.about(owner).lock = LockState { is_held };
        }
    }

    fn everyone(&self) -> impl Iterator<Item = Rank> + use<M, P, T> {
        Rank::all(self.layout.ranks())
    }

    pub(super) fn is_in_queue(&mut self, lock: Lock) -> bool {
        // The words of an owner that has restarted count only once it has been greeted again.
        self.watch_peer(lock.owner());
        matches!(lock, Lock::User(owner) if self.about(owner).lock.is_held)
            || self.claim_of(self.rank, lock) != Claim::None && self.is_intact(lock.owner())
    }

    /// That is the owner, if its MPB is lost and it has yet to be greeted again.
    pub(super) fn rank_ahead(&mut self, lock: Lock) -> Option<Rank> {
        let mine = (self.claim_of(self.rank, lock), self.rank);
        let claims = self.everyone().filter_map(|rank| {
            let theirs = (self.claim_of(rank, lock), rank);
            let is_ahead = theirs < mine && theirs.0 < Claim::Outside;
            is_ahead.then(|| (!self.about(rank).standing.is_gone(), theirs))
        });
        let first = claims.min().map(|(_, (_, rank))| rank);
        if self.is_intact(lock.owner()) { first } else { Some(lock.owner()) }
    }

    pub(super) fn queue_for(&mut self, lock: Lock) -> Step<()> {
        match self.claim_of(self.rank, lock) {
            Claim::Ticket(_) | Claim::Unknown => {}
            Claim::Outside if self.highest_ticket(lock) == LAST_TICKET => {}
            _ => self.take_ticket(lock),
        }
        // Read again, as waking a rank may have led to greeting the owner, which voids a ticket.
        let has_ticket = matches!(self.claim_of(self.rank, lock), Claim::Ticket(_));
        match self.rank_ahead(lock) {
            Some(rank) if self.about(rank).standing.is_gone() => Err(Error::Gone(rank)),
            Some(_) => Ok(Progress::Idle),
            None if has_ticket => {
                self.set_held(lock, true);
                Ok(Progress::Done(()))
            }
            None => Ok(Progress::Advanced),
        }
    }

    fn highest_ticket(&mut self, lock: Lock) -> u32 {
        self.everyone().fold(0, |highest, rank| match self.claim_of(rank, lock) {
            Claim::Ticket(ticket) => highest.max(ticket),
            Claim::Unknown => LAST_TICKET,
            _ => highest,
        })
    }

    /// If there is none left, it waits outside.
    fn take_ticket(&mut self, lock: Lock) {
        self.set_claim(lock, Claim::Choosing);
        let ticket = self.highest_ticket(lock) + 1;
        self.set_claim(lock, Claim::from_word(ticket));
        // The first in the queue may have gone to sleep while this rank was choosing.
        self.wake_first(lock);
    }

    pub(super) fn leave_queue(&mut self, lock: Lock) {
        self.set_held(lock, false);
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

    /// As [`Windows::update_counter`](crate::protocol::windows::Windows::update_counter).
    pub(super) fn update_share(
        &mut self,
        owner: Rank,
        update: impl FnOnce(u32) -> u32,
    ) -> Option<u32> {
        let claim = self.word_of(self.rank, owner, Flag::CounterTicket)?;
        let (mut old, mut mine, mut history) = (0u32, 0, 0);
        for rank in self.everyone() {
            let share = self.word_of(rank, owner, Flag::CounterShare).unwrap_or(0);
            old = old.wrapping_add(share);
            if rank == self.rank {
                mine = share;
            }
            if claim & KNOWS_COUNT == 0 {
                history |= self.word_of(rank, owner, Flag::CounterTicket).unwrap_or(0);
            }
        }
        if !self.is_intact(owner) {
            return None;
        }
        let word = |flag| self.layout.flag(owner, self.rank, flag);
        if claim & KNOWS_COUNT == 0 {
            self.memory.signal(word(Flag::CounterTicket), claim | KNOWS_COUNT);
            if history & KNEW_EARLIER_LIFE != 0 {
                return None;
            }
        }
        let share = mine.wrapping_add(update(old).wrapping_sub(old));
        self.memory.signal(word(Flag::CounterShare), share);
        Some(old)
    }
}
