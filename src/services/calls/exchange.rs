//! The calls between this rank and one peer.
//!
//! A request is one record, and its credit is the answer: the target gives that only after the
//! function has returned. A result is one more record, in the other direction. A rank never asks for
//! a result while the peer still owes one. So a late result cannot pass for a later one, and one
//! slot holds a result for which the ring has no room. A drain thus never waits for room, which is
//! why two ranks that call each other both finish.

use super::function::Payload;
use crate::protocol::local::whole_lane::PerPeer;
use crate::protocol::transport::Fault;
use crate::services::delivery::drain::{Deliverable, State};
use crate::{Rank, Tag};

/// The lowest bit of a request's tag asks for the result. The others are the function's place.
pub(super) const WANTS_RESULT: u16 = 1;
pub(super) const RESULT: Tag = Tag(u16::MAX);
pub(super) const MAX_FUNCTIONS: usize = (RESULT.0 >> 1) as usize;

#[derive(Clone, Copy)]
pub(super) struct Exchange {
    /// The lines sent since the latest request that a caller waited for.
    pub sent_since: u16,
    /// Whether that request went to an earlier incarnation.
    pub is_void: bool,
    /// Whether the peer has yet to send a result, which its caller may have stopped waiting for.
    pub owes_result: bool,
    /// Whether `outgoing` waits for room.
    pub has_outgoing: bool,
    pub incoming: Payload,
    pub outgoing: Payload,
}

impl PerPeer for Exchange {
    const NEW: Self = Exchange {
        sent_since: 0,
        is_void: false,
        owes_result: false,
        has_outgoing: false,
        incoming: Payload::EMPTY,
        outgoing: Payload::EMPTY,
    };
    const SENDS: bool = true;
    const ANSWERS: bool = true;

    fn restart(&mut self) {
        (self.is_void, self.owes_result, self.has_outgoing) = (true, false, false);
    }

    fn is_waiting(&self) -> bool {
        self.has_outgoing
    }
}

pub(super) type Exchanges<P, const RANKS: usize> = State<P, Exchange, RANKS>;

impl<P: Deliverable, const RANKS: usize> Exchanges<P, RANKS> {
    /// Sends a record, if there is room.
    #[inline(always)]
    pub(super) fn send(&mut self, rank: Rank, tag: Tag, bytes: &[u8]) -> Result<bool, Fault> {
        let is_sent = self.lane.send(rank, tag, bytes, 1)?;
        let exchange = self.lane.user(rank);
        exchange.sent_since = exchange.sent_since.saturating_add(is_sent.into());
        Ok(is_sent)
    }

    /// Sends the result that waits for room, or else has the doorbell rung when there is some.
    pub(super) fn send_result(&mut self, rank: Rank) {
        let result = self.lane.user(rank).outgoing;
        for is_last_try in [false, true] {
            if !self.lane.watch(rank) {
                return;
            }
            let is_void = !self.lane.user(rank).has_outgoing;
            if is_void || self.send(rank, RESULT, result.as_bytes()) != Ok(false) {
                self.lane.user(rank).has_outgoing = false;
                return;
            }
            if !is_last_try {
                self.lane.await_credit(rank);
            }
        }
    }
}
