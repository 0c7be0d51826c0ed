//! Each rank's locks and counter, made of loads, stores and fences.
//!
//! A lock is Lamport's bakery: whoever wants it takes a ticket above all that it sees, and the
//! lowest ticket holds the lock. A counter is the sum of a share for each rank. Tickets and shares
//! lie in the flag line that their rank has in the owner's MPB, so no line gains a second writer.
//!
//! An owner that restarts may have lost its MPB, so each rank writes its words afresh when it answers
//! the new incarnation: a holder takes the first ticket, and all shares become 0. No one takes a ticket
//! while a running rank has yet to do so, and each rank that does wakes those that wait.
//!
//! All of that holds only for ranks whose headers say that they use locks. The others write nothing.

use crate::memory::header::{LOCKS, Phase, Presence};
use crate::memory::layout::PeerWord;
use crate::parts::peer_state::Health;
use crate::platform::{Location, Memory};
use crate::protocol::remote_memory::Lock;
use crate::protocol::{ChannelTable, Local, Progress, Step};
use crate::{Error, Port, Rank};

/// Tickets rise for as long as the queue is never empty. Here it is made to empty, so none wraps.
const LAST_TICKET: u32 = 1023;

/// The bits of a ticket's word that hold a `Claim`.
const CLAIM: u32 = 0x7ff;
/// Beside a claim to a counter: its writer knew an earlier incarnation of the owner, and so an earlier count.
const KNEW_EARLIER_INCARNATION: u32 = 1 << 11;
/// Beside a claim to a counter: its writer's user has been told if the count began again.
const KNOWS_COUNT: u32 = 1 << 12;

/// What a rank's word says. The order is that in which they get the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// It runs but has not answered the owner, so it may hold the lock from before a restart.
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

/// The word with which the rank of `presence` says in its header that it uses locks.
fn uses_locks(presence: Presence) -> u32 {
    u32::from_be_bytes(*b"LK\0\0") | u32::from(presence.incarnation().0)
}

fn flag_of(lock: Lock) -> PeerWord {
    match lock {
        Lock::User(_) => PeerWord::LockTicket,
        Lock::Counter(_) => PeerWord::CounterTicket,
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Local<M, P, T> {
    /// Comes before this incarnation's first use of a lock.
    fn take_part(&mut self) {
        if self.on_meeting.replace(Self::answer_and_notify).is_none() {
            for owner in self.everyone() {
                if self.peer(owner).state.is_met() {
                    self.answer_owner(owner, false);
                }
            }
            let presence = self.node.presence_of(self.node.rank);
            self.node.lines().signal(self.node.ours.plus(LOCKS), uses_locks(presence));
        }
    }

    fn is_taking_part(&self, rank: Rank) -> bool {
        let word = uses_locks(self.node.presence_of(rank));
        self.node.lines().poll(self.node.mpb(rank).plus(LOCKS)) == word
    }

    /// Writes this rank's words for a new incarnation of `owner`. The share stays if it is only this
    /// rank that has restarted.
    fn answer_owner(&mut self, owner: Rank, has_restarted: bool) {
        let (me, ticket) = (self.node.rank, u32::from(self.state.services.locks.contains(owner)));
        let history = u32::from(has_restarted) * KNEW_EARLIER_INCARNATION;
        let incarnation = u32::from(self.peer(owner).presence.incarnation().0) << 16;
        if !self.has_answered(me, owner) {
            // Partner: the poll in `word_of`. One who reads this 0 then finds the new incarnation.
            self.write_word(owner, PeerWord::CounterShare, 0);
        }
        self.write_word(owner, PeerWord::LockTicket, ticket);
        self.write_word(owner, PeerWord::CounterTicket, incarnation | history);
    }

    /// Answers a new incarnation of `owner`, and notifies the ranks that may be waiting for that.
    fn answer_and_notify(&mut self, owner: Rank) {
        let has_restarted = self.peer(owner).state.has_restarted;
        self.answer_owner(owner, has_restarted);
        self.node.lines().signal_before_poll();
        for rank in self.everyone() {
            let lock = self.read_word(rank, owner, PeerWord::LockTicket);
            if (lock | self.read_word(rank, owner, PeerWord::CounterTicket)) & CLAIM != 0 {
                self.node.notify_rank(rank);
            }
        }
    }

    /// Whether the words of `writer` are meant for the incarnation of `owner` that this rank knows.
    /// The upper half of the last one says so.
    #[inline]
    fn has_answered(&mut self, writer: Rank, owner: Rank) -> bool {
        let word = self.read_word(writer, owner, PeerWord::CounterTicket);
        word >> 16 == u32::from(self.peer(owner).presence.incarnation().0)
    }

    fn read_word(&self, writer: Rank, owner: Rank, flag: PeerWord) -> u32 {
        self.node.lines().poll_own(self.node.mpb(owner).plus(self.node.layout.flag(writer, flag)))
    }

    fn write_word(&self, owner: Rank, flag: PeerWord, word: u32) {
        let at = self.node.mpb(owner).plus(self.node.layout.flag(self.node.rank, flag));
        self.node.lines().signal(at, word);
    }

    /// `None` until its writer has answered the owner, as till then a word may hold anything.
    fn word_of(&mut self, writer: Rank, owner: Rank, flag: PeerWord) -> Option<u32> {
        self.has_answered(writer, owner).then(|| self.read_word(writer, owner, flag))
    }

    /// Whether the MPB of `owner` is still that of the incarnation which this rank answered. Asked
    /// after reading its words, as it may be cleared at any moment once the owner has stopped.
    fn is_intact(&mut self, owner: Rank) -> bool {
        self.peer(owner).state.health != Health::Absent
            && self.has_answered(self.node.rank, owner)
            && self.node.presence_of(owner).incarnation() == self.peer(owner).presence.incarnation()
    }

    /// Asks its header too, as a rank may return and take a ticket before this one has answered it.
    fn is_away(&mut self, rank: Rank) -> bool {
        let peer = *self.peer(rank);
        peer.state.health >= Health::Absent && self.node.presence_of(rank) == peer.presence
    }

    fn claim_of(&mut self, rank: Rank, lock: Lock) -> Claim {
        let is_away = self.is_away(rank);
        // A share changes in one store, so a rank that dies leaves no counter half-changed.
        if matches!(lock, Lock::Counter(_)) && is_away || !self.is_taking_part(rank) {
            return Claim::None;
        }
        match self.word_of(rank, lock.owner(), flag_of(lock)) {
            Some(word) => Claim::from_word(word),
            None if is_away || self.node.presence_of(rank).phase() != Phase::Running => Claim::None,
            // It may have greeted the owner, and finished attaching, since the first look.
            None => self
                .word_of(rank, lock.owner(), flag_of(lock))
                .map_or(Claim::Unknown, Claim::from_word),
        }
    }

    fn set_claim(&mut self, lock: Lock, claim: Claim) {
        let (owner, flag) = (lock.owner(), flag_of(lock));
        let history = match lock {
            Lock::User(_) => 0,
            Lock::Counter(_) => self.read_word(self.node.rank, owner, flag) & !CLAIM,
        };
        self.write_word(owner, flag, history | claim.to_word());
        // Of two ranks that each set a claim and then read the other's, one must see it.
        self.node.lines().signal_before_poll();
    }

    fn set_held(&mut self, lock: Lock, is_held: bool) {
        // A counter's lock is never held while a peer is greeted.
        match lock {
            Lock::User(owner) if is_held => self.state.services.locks.insert(owner),
            Lock::User(owner) => self.state.services.locks.remove(owner),
            Lock::Counter(_) => {}
        }
    }

    fn everyone(&self) -> impl Iterator<Item = Rank> + use<M, P, T> {
        Rank::all(self.node.layout.ranks())
    }

    pub(super) fn is_in_queue(&mut self, lock: Lock) -> bool {
        self.take_part();
        // The words of an owner that has restarted count only once it has been greeted again.
        self.watch_peer(lock.owner());
        matches!(lock, Lock::User(owner) if self.state.services.locks.contains(owner))
            || self.claim_of(self.node.rank, lock) != Claim::None && self.is_intact(lock.owner())
    }

    /// That is the owner, if its MPB is lost and it has yet to be greeted again.
    pub(super) fn rank_ahead(&mut self, lock: Lock) -> Option<Rank> {
        let mine = (self.claim_of(self.node.rank, lock), self.node.rank);
        let claims = self.everyone().filter_map(|rank| {
            let theirs = (self.claim_of(rank, lock), rank);
            let is_ahead = theirs < mine && theirs.0 < Claim::Outside;
            is_ahead.then(|| (!self.is_away(rank), theirs))
        });
        let first = claims.min().map(|(_, (_, rank))| rank);
        if self.is_intact(lock.owner()) { first } else { Some(lock.owner()) }
    }

    pub(super) fn queue_for(&mut self, lock: Lock) -> Step<()> {
        self.take_part();
        match self.claim_of(self.node.rank, lock) {
            Claim::Ticket(_) | Claim::Unknown => {}
            Claim::Outside if self.highest_ticket(lock) == LAST_TICKET => {}
            _ => self.take_ticket(lock),
        }
        // Read again, as waking a rank may have led to greeting the owner, which voids a ticket.
        let has_ticket = matches!(self.claim_of(self.node.rank, lock), Claim::Ticket(_));
        match self.rank_ahead(lock) {
            Some(rank)
                if self.is_away(rank) && self.is_intact(lock.owner())
                    || self.peer(rank).state.is_gone() && rank == lock.owner() =>
            {
                Err(Error::Gone(rank))
            }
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
            Some((Claim::Ticket(_), rank)) if rank != self.node.rank => {
                self.node.notify_endpoint(rank);
                if self.watch_peer(rank) || self.peer(rank).state.is_gone() {
                    // It may never pass the turn on.
                    self.everyone().for_each(|rank| self.node.notify_endpoint(rank));
                }
            }
            Some((Claim::Outside, _)) => {
                for rank in self.everyone() {
                    if self.claim_of(rank, lock) == Claim::Outside {
                        self.node.notify_endpoint(rank);
                    }
                }
            }
            _ => {}
        }
    }

    /// As [`RemoteMemory::update_counter`](crate::protocol::remote_memory::RemoteMemory::update_counter).
    pub(super) fn update_share(
        &mut self,
        owner: Rank,
        update: impl FnOnce(u32) -> u32,
    ) -> Option<u32> {
        let claim = self.word_of(self.node.rank, owner, PeerWord::CounterTicket)?;
        let (mut old, mut mine, mut history) = (0u32, 0, 0);
        for rank in self.everyone() {
            let share = self.word_of(rank, owner, PeerWord::CounterShare).unwrap_or(0);
            old = old.wrapping_add(share);
            if rank == self.node.rank {
                mine = share;
            }
            if claim & KNOWS_COUNT == 0 {
                history |= self.word_of(rank, owner, PeerWord::CounterTicket).unwrap_or(0);
            }
        }
        if !self.is_intact(owner) {
            return None;
        }
        if claim & KNOWS_COUNT == 0 {
            self.write_word(owner, PeerWord::CounterTicket, claim | KNOWS_COUNT);
            if history & KNEW_EARLIER_INCARNATION != 0 {
                return None;
            }
        }
        let share = mine.wrapping_add(update(old).wrapping_sub(old));
        self.write_word(owner, PeerWord::CounterShare, share);
        Some(old)
    }
}
