//! The target's side of a call.
//!
//! A call is one record, and its credit is the answer: the target gives that only after the function has
//! returned. A result is one more record, in the other direction. A rank never asks for a result while
//! the peer still owes one. So a late result cannot pass for a later one, and one slot holds a result for
//! which the ring has no room. A drain thus never waits for room, and two ranks that call each other finish.
//!
//! Posts get their credit only when a drain has emptied every ring. So posters fill their rings at most
//! once before the code that they have interrupted goes on.

use super::function::{Functions, Payload, Signature};
use crate::memory::header::Presence;
use crate::memory::layout::WORD;
use crate::on_drop::OnDrop;
use crate::parts::record::{Fault, HEADER};
use crate::parts::{Ends, LINE};
use crate::platform::event::Event;
use crate::platform::{Location, Section};
use crate::protocol::local::whole_lane::{Peer, PerPeer};
use crate::ring::{Kind, Position, Ring, Signals, Stamp};
use crate::services::delivery::drain::{BUDGET, Deliverable, Drain, State};
use crate::{Port, Rank};

/// The calls between this rank and one peer.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Exchange {
    /// Whether the peer has yet to send a result, which its caller may have stopped waiting for.
    pub owes_result: bool,
    /// Whether `incoming` is a result, and not a refusal.
    pub has_result: bool,
    /// Whether the function has run, while `outgoing` waits for room.
    pub unsent: Option<bool>,
    /// The position after the latest call that was waited for, if that went to this incarnation.
    pub called: Option<Position>,
    /// While the peer's header says this, a drain need only look at the line at the offset `head`.
    quiet_while: Presence,
    head: u32,
    pub incoming: Payload,
    outgoing: Payload,
}

impl PerPeer for Exchange {
    const NEW: Self = Exchange {
        owes_result: false,
        has_result: false,
        unsent: None,
        called: None,
        quiet_while: Presence::NEVER,
        head: 0,
        incoming: Payload::EMPTY,
        outgoing: Payload::EMPTY,
    };
    const ENDS: Ends = Ends::all();

    fn is_waiting(&self) -> bool {
        self.unsent.is_some()
    }
}

pub(super) type Exchanges<P, const RANKS: usize> = State<P, Exchange, RANKS>;

impl<P: Deliverable, const RANKS: usize> Exchanges<P, RANKS> {
    /// Sends one line to a rank that has just been watched, if there is room.
    #[inline]
    pub(super) fn send(
        &mut self,
        rank: Rank,
        kind: Kind,
        word: u32,
        bytes: &[u8],
    ) -> Result<bool, Fault> {
        let (channel, ring) = self.lane.to(rank);
        if !channel.find_room(ring, 1)? {
            ring.node.port.trace(Event::Full(rank));
            return Ok(false);
        }
        let message =
            ring.message(channel.producer.position(), Signature(word).tag(), Payload::LEN);
        ring.node.port.trace(Event::Sent(message));
        channel.put(ring, kind, word, (HEADER, HEADER), bytes);
        Ok(true)
    }

    /// Follows a change in the header of `rank`. Sends a result that waits for room, or else asks for
    /// the doorbell for when there is some.
    #[cold]
    pub(super) fn attend(&mut self, rank: Rank) {
        let is_up = self.lane.watch(rank);
        while let Exchange { unsent: Some(has_run), outgoing, .. } = *self.lane.user(rank) {
            if !is_up || self.send(rank, Kind::RESULT, has_run.into(), &outgoing.0) != Ok(false) {
                self.lane.user(rank).unsent = None;
            } else if let (channel, ring) = self.lane.to(rank)
                && !channel.await_credit(ring)
            {
                break;
            }
        }
        let (node, Peer { channel, inbox, user, .. }) = self.lane.open(rank);
        let is_settled = user.unsent.is_none() && channel.state.is_settled();
        user.quiet_while = if is_settled { channel.presence } else { Presence::NEVER };
        user.head = node.on(inbox).offset(channel.consumer.position()) as u32;
    }

    /// Takes the next record from `rank`, and gives its kind and signature. Its sender is not told.
    #[inline(always)]
    fn take_record(&mut self, rank: Rank, payload: &mut Payload) -> Option<(Kind, Signature)> {
        let (node, Peer { inbox, user, .. }) = self.lane.open(rank);
        if Presence::of(&node.memory, inbox.theirs) != user.quiet_while {
            self.attend(rank);
        }
        let (node, Peer { channel, inbox, user, .. }) = self.lane.open(rank);
        let (ring, position) = (node.on(inbox), channel.consumer.position());
        let line = ring.slot(Position::ZERO).plus(user.head as usize);
        let (stamp, mut next) = (Stamp(node.lines().poll(line)), ring.after(position));
        if !stamp.is_before(next) {
            return None;
        }
        let signature = Signature(node.lines().staged_word(line.plus(WORD)));
        node.lines().staged(line, HEADER, &mut payload.0);
        node.port.trace(Event::Received(ring.message(position, signature.tag(), Payload::LEN)));
        if stamp.kind().0 < Kind::POST.0 {
            next = position.plus(channel.lines_of_message(ring) * LINE);
        }
        channel.consumer.advance(next);
        (user.head, self.is_draining) = (ring.offset(next) as u32, true);
        Some((stamp.kind(), signature))
    }

    /// Comes after the function of a record, and says if `rank` has sent another.
    #[inline(always)]
    fn answer(&mut self, rank: Rank, kind: Kind, has_run: bool, payload: &Payload) -> bool {
        self.is_draining = false;
        let (node, Peer { channel, inbox, user, .. }) = self.lane.open(rank);
        // If no credit is owed, the caller has restarted while the function ran.
        if !channel.consumer.owes_credit() || node.check_current().is_err() {
            return true;
        }
        if kind == Kind::POST || kind == Kind::PLAIN {
            self.owes_credit = true;
        } else if kind == Kind::COLLECT {
            (user.unsent, user.outgoing, self.owes_credit) = (Some(has_run), *payload, true);
            self.attend(rank);
        } else if kind == Kind::RESULT {
            (user.incoming, user.has_result, user.owes_result) = (*payload, has_run, false);
            self.owes_credit = true;
            // Another thread's drain may have taken it, with no doorbell.
            if self.sleepers > 0 {
                self.lane.node.port.ring(self.lane.node.rank);
            }
        } else {
            channel.consumer.set(Signals::REJECTING, !has_run);
            channel.give_credit(node.on(inbox));
            let line = node.on(inbox).slot(Position::ZERO).plus(user.head as usize);
            return Stamp(node.lines().poll(line))
                .is_before(channel.consumer.position().plus(LINE));
        }
        true
    }

    /// Gives the credit that a drain has held back, and says if a record has come with no doorbell.
    fn settle(&mut self) -> bool {
        self.owes_credit = false;
        self.lane.node.ranks().fold(false, |has_more, rank| {
            let (channel, ring) = self.lane.from(rank);
            if !channel.consumer.owes_credit() {
                return has_more;
            }
            // A poster that had no room reads this credit first, and so knows to notify.
            let was_full = channel.consumer.owed() >= ring.lap();
            channel.give_credit(ring);
            has_more || !was_full && channel.consumer.is_full(ring)
        })
    }
}

pub(super) struct Server<'f, P: Deliverable, const RANKS: usize> {
    pub drain: Drain<P, Exchange, RANKS>,
    pub functions: &'f Functions<'f>,
}

impl<P: Deliverable, const RANKS: usize> Server<'_, P, RANKS> {
    /// Runs the functions that have been called, one of each rank in turn, and says if there may be more.
    #[inline]
    pub fn serve(&self, section: &Section<'_, Exchanges<P, RANKS>>) -> bool {
        let Some(ranks) = section.with(|state| {
            let may_serve =
                !state.is_draining && (state.lane.enter().is_ok() || state.lane.has_left());
            may_serve.then(|| state.lane.ranks())
        }) else {
            return false;
        };
        let (port, mut served, payload) = (self.drain.shared.port(), 0, &mut { Payload::EMPTY });
        port.trace(Event::Call("drain"));
        let _span = OnDrop(|| port.trace(Event::End));
        while served < BUDGET {
            let (mut has_more, mut senders) = (false, Rank::all(ranks));
            while let Some((rank, (kind, signature))) = section.with(|state| {
                senders.find_map(|rank| Some(rank).zip(state.take_record(rank, payload)))
            }) {
                // No credit may tell the caller that a function has finished which has not.
                let unwinding = OnDrop(|| {
                    section.with(|state| (state.is_draining = false, state.lane.fail()).1)
                });
                let has_run = match kind {
                    Kind::POST | Kind::CALL | Kind::COLLECT => {
                        (self.functions.get(signature.place()))
                            .is_some_and(|function| function.run(rank, signature, payload))
                    }
                    _ => kind == Kind::RESULT && signature.0 != 0,
                };
                core::mem::forget(unwinding);
                has_more |= section.with(|state| state.answer(rank, kind, has_run, payload));
                served += 1;
            }
            if !has_more && !section.with(|state| state.owes_credit && state.settle()) {
                return false;
            }
        }
        true
    }
}
