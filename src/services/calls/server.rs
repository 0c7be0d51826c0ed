//! The target's side of a call.

use super::exchange::{Exchange, Exchanges, RESULT, WANTS_RESULT};
use super::function::{Functions, Payload};
use crate::platform::Section;
use crate::protocol::local::whole_lane::Taken;
use crate::services::delivery::drain::{Deliverable, Drain, OnDrop};
use crate::{Port, Rank, Tag};

pub(super) struct Server<'f, P: Deliverable, const RANKS: usize> {
    pub functions: &'f Functions<'f>,
    pub drain: Drain<P, Exchange, RANKS>,
}

/// A record off the lane. It has no tag if it is none that a caller sends.
struct Arrival {
    from: Rank,
    tag: Option<Tag>,
    payload: Payload,
}

impl<P: Deliverable, const RANKS: usize> Server<'_, P, RANKS> {
    /// Runs the functions that have been called, and says if there may be more.
    #[inline]
    pub fn serve(&self, section: &Section<'_, Exchanges<P, RANKS>>) -> bool {
        self.drain.drain(section, take, |arrival| self.answer(section, arrival))
    }

    #[inline(always)]
    fn answer(&self, section: &Section<'_, Exchanges<P, RANKS>>, arrival: Arrival) {
        let Arrival { from, tag, mut payload } = arrival;
        if tag == Some(RESULT) {
            return section.with(|state| self.keep_result(state, from, payload));
        }
        // No credit may tell the caller that a function has finished which has not.
        let unwinding = OnDrop(|| section.with(|state| state.lane.fail()));
        let function = tag.and_then(|tag| self.functions.get(usize::from(tag.0 >> 1)));
        let has_run = function.is_some_and(|function| function.run(from, &mut payload));
        core::mem::forget(unwinding);
        section.with(|state| {
            if state.lane.enter().is_err() || !state.lane.owes_credit(from) {
                // The caller has restarted meanwhile, or this rank has left.
                return;
            }
            if !has_run {
                state.lane.set_refusing(from, true);
            } else if tag.is_some_and(|tag| tag.0 & WANTS_RESULT != 0) {
                let exchange = state.lane.user(from);
                (exchange.outgoing, exchange.has_outgoing) = (payload, true);
                state.send_result(from);
            }
            state.lane.give_credit(from);
        });
    }

    fn keep_result(&self, state: &mut Exchanges<P, RANKS>, from: Rank, result: Payload) {
        let exchange = state.lane.user(from);
        if core::mem::take(&mut exchange.owes_result) {
            exchange.incoming = result;
        }
        state.lane.give_credit(from);
        // It may have come while the lane was muted, and so without a ring.
        if state.sleepers > 0 {
            self.drain.shared.port().ring(self.drain.rank);
        }
    }
}

#[inline(always)]
fn take<P: Deliverable, const RANKS: usize>(
    state: &mut Exchanges<P, RANKS>,
    from: Rank,
) -> Option<Arrival> {
    if state.lane.user(from).has_outgoing {
        state.send_result(from);
    }
    let mut payload = Payload::EMPTY;
    let tag = match state.lane.take(from, &mut payload.bytes)? {
        Taken::Message(envelope) => {
            payload.len = envelope.len as u8;
            Some(envelope.tag)
        }
        Taken::TooLong(_) | Taken::Piece => None,
    };
    Some(Arrival { from, tag, payload })
}
