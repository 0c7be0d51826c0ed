//! The target's side of a call.
//!
//! Posts get their credit only when a drain has emptied every ring. So one drain runs at most a ringful
//! from each poster, and then the code that they have interrupted gets its chance.

use core::sync::atomic::AtomicBool;

use zerocopy::FromBytes;

use super::exchange::Exchange;
use super::function::{Frame, Functions};
use crate::on_drop::OnDrop;
use crate::parts::node::LocationOf;
use crate::parts::record;
use crate::parts::{HAS_FAST_PATH, LINE};
use crate::platform::Held;
use crate::platform::event::Event;
use crate::protocol::local::whole_lane::WholeLane;
use crate::ring::{Kind, Ring, Signals, Stamp};
use crate::services::delivery::drain::{BUDGET, Deliverable, Drain, HoldOf, LaneOf, PortOf};
use crate::{Port, Rank};

pub(super) type ExchangeOf<P> = Exchange<LocationOf<HoldOf<P>>>;
pub(super) type Exchanges<'m, P, const RANKS: usize> =
    Held<'m, PortOf<P>, LaneOf<P, ExchangeOf<P>, RANKS>>;

pub(super) struct Server<'f, P: Deliverable, const RANKS: usize> {
    pub drain: Drain<P, ExchangeOf<P>, RANKS>,
    pub functions: &'f Functions<'f>,
    /// Whether a call waits for answers. It is set and read only with interrupts masked, which orders it.
    pub is_calling: AtomicBool,
}

impl<P: Deliverable, const RANKS: usize> Server<'_, P, RANKS> {
    /// Runs the functions that have been called, one of each rank in turn, and says if there may be more.
    /// One that `COMES_BACK` for those sends this rank's own doorbell.
    #[inline]
    pub fn serve<const COMES_BACK: bool>(&self) -> bool {
        let port = self.drain.0.port();
        port.trace(Event::Call("drain"));
        let _span = OnDrop(|| port.trace(Event::End));
        if !HAS_FAST_PATH {
            return self.serve_rounds(COMES_BACK);
        }
        self.drain.0.with_if_free(
            #[cfg_attr(for_speed, inline(always))]
            move |lane| {
                lane.and_then(|mut lane| self.serve_at_once(&mut lane)).is_none()
                    && self.serve_rounds(COMES_BACK)
            },
        )
    }

    /// The peers at which the fast path looks. A few are looked at with no loop, in the job or not.
    #[inline]
    fn scanned(lane: &LaneOf<P, ExchangeOf<P>, RANKS>) -> usize {
        if matches!(RANKS, 1..=4) { RANKS } else { lane.ranks() }
    }

    /// `None` unless there was nothing to do, or only one call, which it has answered.
    #[cfg_attr(for_speed, inline(always))]
    fn serve_at_once(&self, lane: &mut Exchanges<'_, P, RANKS>) -> Option<()> {
        lane.flush_own_lines();
        let mut caller = None;
        for (index, peer) in lane.peers[..Self::scanned(lane)].iter().enumerate() {
            peer.is_calm(&lane.node).then_some(())?;
            if let Some(kind) = peer.arrival(&lane.node) {
                core::hint::cold_path();
                (kind == Kind::CALL && caller.replace(index).is_none()).then_some(())?;
            }
        }
        let Some(index) = caller else { return Some(()) };
        let (Exchange { head, expected, .. }, frame) =
            (lane.peers[index].user, &mut { Frame::EMPTY });
        lane.peers[index].read(&lane.node, head, frame);
        self.run(lane, index, frame);
        let (node, peer) = lane.open(Rank(index as u8));
        if frame.is_refused || peer.user.expected != expected || !node.is_unmarked() {
            Self::answer(lane, index, Stamp::new(expected, Kind::CALL), frame);
            return None;
        }
        peer.expect_at(node, expected);
        if peer.channel.consumer.answer(node.on(&peer.inbox), expected, head) {
            core::hint::cold_path();
            node.on(&peer.inbox).notify();
        }
        // A post that came before that credit has sent no doorbell.
        peer.arrival(node).is_none().then_some(())
    }

    #[cold]
    #[inline(never)]
    fn serve_rounds(&self, comes_back: bool) -> bool {
        let has_more = self.drain.0.try_with(|lane| {
            let mut served = 0;
            while !lane.is_nested() && (lane.enter() || lane.has_left()) {
                let before = served;
                for index in 0..lane.ranks() {
                    served += u32::from(self.serve_from(lane, index));
                }
                if served >= BUDGET {
                    comes_back.then(|| lane.come_back());
                    return true;
                } else if served == before && !lane.give_all_credit() {
                    break;
                }
            }
            if HAS_FAST_PATH && !lane.is_nested() {
                let (scanned, WholeLane { node, peers, .. }) = (Self::scanned(lane), &mut **lane);
                peers[..scanned].iter_mut().for_each(|peer| peer.prepare(node));
            }
            false
        });
        has_more.unwrap_or(false)
    }

    /// Serves a record of the rank at `index`, and says if there was one.
    #[inline]
    fn serve_from(&self, lane: &mut Exchanges<'_, P, RANKS>, index: usize) -> bool {
        let (node, peer) = lane.open(Rank(index as u8));
        peer.attend(node);
        let position = peer.channel.consumer.position();
        let line = node.on(&peer.inbox).slot(position);
        let stamp = Stamp(node.lines().poll(line));
        if !stamp.is_before(position.plus(LINE)) {
            return false;
        }
        let frame = &mut { Frame::EMPTY };
        peer.read(node, line, frame);
        if let Kind::POST | Kind::CALL | Kind::COLLECT = stamp.kind() {
            self.run(lane, index, frame);
        }
        Self::answer(lane, index, stamp, frame);
        true
    }

    /// Runs the function that the rank at `index` has called.
    #[cfg_attr(for_speed, inline(always))]
    fn run(&self, lane: &mut Exchanges<'_, P, RANKS>, index: usize, frame: &mut Frame) {
        let Some(function) = self.functions.get(frame.signature.place()) else {
            return frame.is_refused = true;
        };
        // No credit may tell the caller that a function has finished which has not.
        lane.lend(|| function.run(Rank(index as u8), frame), WholeLane::fail);
    }

    /// Comes after the function of the record with `stamp`.
    #[cfg_attr(for_speed, cold, inline(never))]
    fn answer(
        lane: &mut LaneOf<P, ExchangeOf<P>, RANKS>,
        index: usize,
        stamp: Stamp,
        frame: &mut Frame,
    ) {
        let (has_sleeper, (node, peer)) = (lane.sleepers > 0, lane.open(Rank(index as u8)));
        let (ring, position) = (node.on(&peer.inbox), peer.channel.consumer.position());
        if HAS_FAST_PATH {
            peer.user.disturb();
        }
        // Either rank may have restarted while the function ran.
        if !stamp.is_before(position.plus(LINE)) || node.check_current().is_err() {
            return;
        }
        let (kind, mut lines) = (stamp.kind(), 1);
        if kind.0 < Kind::POST.0 {
            // A message that has strayed onto this lane is discarded.
            let remaining = u32::read_from_prefix(&frame.bytes).map_or(0, |it| it.0);
            lines =
                ring.lines_for(record::size(kind, frame.signature.0, remaining, ring.capacity()));
        }
        peer.channel.consumer.advance(position.plus(lines * LINE));
        if kind == Kind::RESULT {
            peer.user.incoming.take(frame, frame.signature.0);
            peer.user.owes_result = false;
            // Another thread's drain may have taken it, with no doorbell.
            if has_sleeper {
                node.port.ring(node.rank);
            }
        } else if kind == Kind::COLLECT {
            peer.user.outgoing.take(frame, frame.is_refused.into());
            peer.user.has_unsent = true;
            peer.attend(node);
        } else if kind != Kind::POST {
            peer.channel.consumer.set(Signals::REJECTING, frame.is_refused || kind != Kind::CALL);
            peer.channel.give_credit(ring);
        }
    }
}
