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
use crate::on_drop::OnDrop;
use crate::parts::Ends;
use crate::parts::record::{Fault, HEADER};
use crate::platform::Section;
use crate::protocol::local::whole_lane::{Peer, PerPeer};
use crate::ring::{Kind, Ring, Signals};
use crate::services::delivery::drain::{BUDGET, Deliverable, Drain, State};
use crate::trace::Event;
use crate::{Port, Rank};

/// The calls between this rank and one peer.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Exchange {
    /// Whether the latest call that was waited for went to this incarnation of the peer.
    pub has_called: bool,
    /// Whether the peer has yet to send a result, which its caller may have stopped waiting for.
    pub owes_result: bool,
    /// Whether `incoming` is a result, and not a refusal.
    pub has_result: bool,
    /// Whether the function has run, while `outgoing` waits for room.
    pub unsent: Option<bool>,
    pub incoming: Payload,
    outgoing: Payload,
}

impl PerPeer for Exchange {
    const NEW: Self = Exchange {
        has_called: false,
        owes_result: false,
        has_result: false,
        unsent: None,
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
        let Some(position) = channel.make_room(ring, HEADER)? else { return Ok(false) };
        if kind == Kind::CALL {
            channel.expect_receipt(ring, 1);
        }
        ring.node.port.trace(Event::Sent(ring.message(
            position,
            Signature(word).tag(),
            Payload::LEN,
        )));
        channel.put(ring, kind, word, (HEADER, HEADER), bytes);
        Ok(true)
    }

    /// Sends the result that waits for room, or else asks for the doorbell for when there is some.
    #[cold]
    pub(super) fn send_result(&mut self, rank: Rank) {
        for is_last_try in [false, true] {
            let is_up = self.lane.watch(rank);
            let Exchange { unsent: Some(has_run), outgoing, .. } = *self.lane.user(rank) else {
                return;
            };
            if !is_up || self.send(rank, Kind::RESULT, has_run.into(), &outgoing.0) != Ok(false) {
                self.lane.user(rank).unsent = None;
            } else if !is_last_try {
                let (channel, ring) = self.lane.to(rank);
                channel.producer.await_credit(ring);
            }
        }
    }

    /// Takes the next record from `rank`. Its sender is not told.
    #[inline]
    fn next_record(&mut self, rank: Rank, payload: &mut Payload) -> Option<(Kind, u32)> {
        self.lane.watch(rank);
        if self.lane.user(rank).unsent.is_some() {
            self.send_result(rank);
        }
        let (channel, ring) = self.lane.from(rank);
        channel.take_line(ring, &mut payload.0)
    }

    /// Comes after the function of a record, and says if `rank` has sent another.
    #[inline]
    fn answer(&mut self, rank: Rank, kind: Kind, has_run: bool, payload: &Payload) -> bool {
        let Peer { channel, inbox, user, .. } = &mut self.lane.peers[rank.index()];
        // If no credit is owed, the caller has restarted while the function ran.
        match kind {
            _ if !channel.consumer.owes_credit() || self.lane.node.check_current().is_err() => {}
            Kind::POST | Kind::PLAIN => self.owes_credit = true,
            Kind::COLLECT => {
                (user.unsent, user.outgoing, self.owes_credit) = (Some(has_run), *payload, true);
                self.send_result(rank);
            }
            Kind::RESULT => {
                (user.incoming, user.has_result) = (*payload, has_run);
                (user.owes_result, self.owes_credit) = (false, true);
                // Another thread's drain may have taken it, with no doorbell.
                if self.sleepers > 0 {
                    self.lane.node.port.ring(self.lane.node.rank);
                }
            }
            _ => {
                channel.consumer.set(Signals::REJECTING, !has_run);
                channel.consumer.give_credit(self.lane.node.on(inbox));
            }
        }
        self.lane.has_record(rank)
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
            channel.consumer.give_credit(ring);
            has_more || !was_full && channel.consumer.peek(ring).is_some()
        })
    }
}

pub(super) struct Server<'f, P: Deliverable, const RANKS: usize> {
    pub functions: &'f Functions<'f>,
    pub drain: Drain<P, Exchange, RANKS>,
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
            let mut has_more = false;
            for rank in Rank::all(ranks) {
                let Some((kind, word)) = section.with(|state| state.next_record(rank, payload))
                else {
                    continue;
                };
                let has_run = match kind {
                    Kind::POST | Kind::CALL | Kind::COLLECT => {
                        self.run(section, rank, Signature(word), payload)
                    }
                    _ => kind == Kind::RESULT && word != 0,
                };
                has_more |= section.with(|state| state.answer(rank, kind, has_run, payload));
                served += 1;
            }
            if !has_more && !section.with(|state| state.owes_credit && state.settle()) {
                return false;
            }
        }
        true
    }

    /// Runs the function that `signature` names, and says if there is one.
    #[inline]
    fn run(
        &self,
        section: &Section<'_, Exchanges<P, RANKS>>,
        caller: Rank,
        signature: Signature,
        payload: &mut Payload,
    ) -> bool {
        let Some(function) = self.functions.get(signature.place()) else { return false };
        section.with(|state| state.is_draining = true);
        // No credit may tell the caller that a function has finished which has not.
        let unwinding =
            OnDrop(|| section.with(|state| (state.is_draining = false, state.lane.fail()).1));
        let has_run = function.run(caller, signature, payload);
        core::mem::forget(unwinding);
        section.with(|state| state.is_draining = false);
        has_run
    }
}
