//! The multiplexer on its lane, and the one way in to both.

use core::num::NonZeroU64;
use core::task::Waker;

use super::mux::Mux;
use super::records::{Corrupt, Wire};
use super::slots::Fault;
use crate::parts::Ends;
use crate::parts::record::HEADER;
use crate::parts::record::Label;
use crate::platform::{Interruptible, Masked, WrongCore};
use crate::protocol::local::whole_lane::{Peer, PerPeer};
use crate::protocol::{Decision, Place, Record};
use crate::ring::{Producer, Signals};
use crate::services::delivery::drain::{BUDGET, Deliverable, LaneOf, PortOf};
use crate::{Port, Rank, Tag};

/// The multiplexer has all that is kept for a peer.
#[derive(Clone, Copy)]
pub(super) struct Routed;

impl<L> PerPeer<L> for Routed {
    const ENDS: Ends = Ends::all();

    fn new(_: L) -> Self {
        Routed
    }
}

pub(super) struct Lane<'s, P: Deliverable, const RANKS: usize> {
    pub state: LaneOf<P, Routed, RANKS>,
    pub mux: Mux<'s>,
}

pub(super) struct Shared<'s, P: Deliverable, const RANKS: usize>(
    pub Masked<PortOf<P>, Lane<'s, P, RANKS>>,
);

impl<'s, P: Deliverable, const RANKS: usize> Shared<'s, P, RANKS> {
    /// Runs `access` masked, and then wakes whom it has concerned. `access` gets whether the lane may
    /// be touched. A caller that `is_sleeper` has asked for the doorbell itself.
    #[inline]
    pub fn with<R>(
        &self,
        is_sleeper: bool,
        access: impl FnOnce(&mut Lane<'s, P, RANKS>, bool) -> R,
    ) -> Result<R, WrongCore> {
        let mut due = (None, false);
        let (result, bell) = self.0.try_with(|lane| {
            let before = (lane.mux.changes, lane.mux.waiters.earliest());
            let is_attached = lane.state.enter();
            if !is_attached {
                lane.mux.shut();
            }
            let result = access(lane, is_attached);
            if lane.mux.waiters.has_due() {
                lane.mux.changes = lane.mux.changes.wrapping_add(1);
                due = lane.take_due();
            }
            // One that sleeps may wait for what has changed, or have to set an earlier alarm.
            let has_sleeper = lane.state.sleepers > is_sleeper.into();
            let must_ring =
                has_sleeper && before != (lane.mux.changes, lane.mux.waiters.earliest());
            (result, must_ring.then_some(lane.state.node.rank))
        })?;
        if let Some(me) = bell {
            self.0.port().ring(me);
        }
        // An executor's code runs unmasked, as it may take locks, or drop a future.
        while let (Some(waker), has_more) = due {
            waker.wake();
            // Those that a thread leaves as it moves to another core stay due.
            due = has_more
                .then(|| self.0.try_with(|lane| lane.take_due()).ok())
                .flatten()
                .unwrap_or_default();
        }
        Ok(result)
    }
}

impl<P: Deliverable, const RANKS: usize> Lane<'_, P, RANKS> {
    /// The next waker to call, and whether there are more.
    #[inline]
    fn take_due(&mut self) -> (Option<Waker>, bool) {
        (self.mux.waiters.next_due(), self.mux.waiters.has_due())
    }

    /// Moves records both ways, until a task can go on or the budget is spent. Says in how many turns
    /// of a peer any moved.
    #[inline]
    pub fn advance(&mut self, port: &PortOf<P>) -> u32 {
        let Lane { state, mux } = self;
        for moved in 0..BUDGET {
            match state.next(|state, rank| Moving::<P, RANKS> { state, port }.exchange(mux, rank)) {
                // With a sleeper, only a drain that finds no more leaves the lane unmuted.
                Some(true) if state.sleepers == 0 => return moved + 1,
                Some(_) => {}
                None => return moved,
            }
        }
        mux.changes = mux.changes.wrapping_add(1);
        BUDGET
    }

    /// Runs one step of a task, with what is known of `peer` up to date, and sends what that queues.
    #[inline]
    pub fn serve_task(
        &mut self,
        port: &PortOf<P>,
        peer: Option<Rank>,
        step: &mut dyn FnMut(&mut Mux<'_>),
    ) {
        let (mut moving, mux) =
            (Moving::<P, RANKS> { state: &mut self.state, port }, &mut self.mux);
        if let Some(rank) = peer.filter(|rank| rank.index() < mux.peers.len()) {
            moving.watch(mux, rank);
        }
        mux.touched = None;
        step(mux);
        if let Some(rank) = mux.touched {
            moving.send_all(mux, rank);
        }
    }
}

struct Moving<'e, P: Deliverable, const RANKS: usize> {
    state: &'e mut LaneOf<P, Routed, RANKS>,
    port: &'e PortOf<P>,
}

impl<P: Deliverable, const RANKS: usize> Moving<'_, P, RANKS> {
    /// Tells the multiplexer what has become of `rank`, and says if it can be sent to.
    #[inline]
    fn watch(&mut self, mux: &mut Mux<'_>, rank: Rank) -> bool {
        let is_up = self.state.peers[rank.index()].watch(&mut self.state.node);
        self.check_for_trouble(mux, rank);
        is_up
    }

    #[inline]
    fn check_for_trouble(&mut self, mux: &mut Mux<'_>, rank: Rank) {
        if !self.state.peer_state(rank).is_untroubled() || mux.peers[rank.index()].is_gone {
            self.note_trouble(mux, rank);
        }
    }

    #[cold]
    fn note_trouble(&mut self, mux: &mut Mux<'_>, rank: Rank) {
        let state = self.state.peer_state(rank);
        let (is_gone, has_failed) = (state.is_gone(), state.has_failed());
        let is_back = mux.peers[rank.index()].is_gone && !is_gone;
        if state.check_restart().is_err() || is_back {
            mux.restart(rank);
        }
        let peer = &mut mux.peers[rank.index()];
        peer.is_gone = is_gone;
        let is_untold = peer.end.is_none() || has_failed && !peer.has_failed;
        if is_gone && is_untold && !self.state.has_record(rank) {
            mux.end(rank, Fault::Gone, has_failed);
        }
    }

    /// Takes one record from a rank that has just been watched, and sends it what there is. If any
    /// record has moved, says whether a task can go on.
    #[inline]
    fn exchange(&mut self, mux: &mut Mux<'_>, rank: Rank) -> Option<bool> {
        self.check_for_trouble(mux, rank);
        let has_taken = self.state.has_record(rank) && self.take_next(mux, rank);
        (self.send_all(mux, rank) | has_taken).then_some(mux.waiters.has_due())
    }

    #[inline(never)]
    fn take_next(&mut self, mux: &mut Mux<'_>, rank: Rank) -> bool {
        let ((channel, ring), mut start) = (self.state.from(rank), [0; 8]);
        if mux.peers[rank.index()].end.is_some() {
            return false;
        }
        let Ok(Record { label: Label { tag, .. }, .. }) = channel.head(ring) else {
            mux.end(rank, Fault::Corrupt, true);
            return true;
        };
        channel.read_at(ring, HEADER, &mut start);
        self.state.set_muted(true);
        if mux.take_record(self, rank, tag, u64::from_ne_bytes(start)).is_err() {
            mux.end(rank, Fault::Corrupt, true);
        }
        true
    }

    /// Sends what there is for `rank` and room for, within the budget. Says if it sent any.
    #[inline]
    fn send_all(&mut self, mux: &mut Mux<'_>, rank: Rank) -> bool {
        let (peer, (channel, ring)) = (&mux.peers[rank.index()], self.state.from(rank));
        let has_given_up = peer.owed > 0 && peer.callers == 0;
        // The signal needs no room, so it reaches a server that would otherwise wait to send late replies.
        if rank != ring.node.rank
            && channel.consumer.set(Signals::NO_CALLERS, has_given_up) != has_given_up
            && channel.consumer.position().is_open()
        {
            channel.give_credit(ring);
        }
        mux.has_record_for(rank) && self.send_some(mux, rank)
    }

    fn send_some(&mut self, mux: &mut Mux<'_>, rank: Rank) -> bool {
        let mut has_sent = false;
        for _ in 0..BUDGET {
            let is_sound = mux.peers[rank.index()].end != Some(Fault::Corrupt);
            if !(is_sound && self.watch(mux, rank) && mux.has_record_for(rank)) {
                return has_sent;
            }
            let sent = mux.send_record(self, rank);
            if sent.is_ok_and(|is_sent| is_sent)
                && core::mem::take(&mut mux.peers[rank.index()].has_waited)
            {
                // The record may have replaced the mark for which the peer would have rung a flush.
                mux.changes = mux.changes.wrapping_add(1);
            }
            match sent {
                Ok(true) if mux.has_record_for(rank) => has_sent = true,
                Ok(true) => return true,
                Ok(false) if self.must_wait(mux, rank) => return has_sent,
                Ok(false) => {}
                Err(Corrupt) => mux.end(rank, Fault::Corrupt, true),
            }
        }
        mux.changes = mux.changes.wrapping_add(1);
        true
    }

    /// Comes when the ring to `rank` has no room, and says if that is still so.
    fn must_wait(&mut self, mux: &mut Mux<'_>, rank: Rank) -> bool {
        let Peer { channel, outbox, .. } = &mut self.state.peers[rank.index()];
        let ring = self.state.node.on(outbox);
        if self.state.sleepers > 0 {
            channel.producer.await_credit(ring);
            mux.peers[rank.index()].has_waited = true;
        }
        let flag = Producer::flag(ring);
        mux.peers[rank.index()].has_no_callers = rank != ring.node.rank
            && flag.session() == channel.state.session
            && flag.has(Signals::NO_CALLERS);
        !channel.read_credit(ring).is_ok_and(|lines| lines > 0)
    }
}

impl<P: Deliverable, const RANKS: usize> Wire for Moving<'_, P, RANKS> {
    fn address_space(&self) -> Option<NonZeroU64> {
        self.port.address_space()
    }

    #[inline]
    fn limit(&self) -> usize {
        self.state.node.on(&self.state.peers[0].inbox).capacity()
    }

    #[inline]
    fn send(&mut self, to: Rank, tag: Tag, bytes: &[u8]) -> Result<bool, Corrupt> {
        let Peer { channel, outbox, .. } = &mut self.state.peers[to.index()];
        let ring = self.state.node.on(outbox);
        channel.find_room(ring, ring.lines_for(HEADER + bytes.len())).map_err(|_| Corrupt)?;
        Ok(channel.send(ring, Label::short(tag), (Place::INLINE, bytes.len()), bytes).is_some())
    }

    #[inline]
    fn take(&mut self, from: Rank, into: &mut [u8]) -> Option<usize> {
        let (channel, ring) = self.state.from(from);
        let record = channel.head(ring).ok()?;
        let fits = record.is_short(into.len());
        channel.pass(ring, &record, if fits { Decision::Take } else { Decision::Reject }, into);
        fits.then_some(record.len)
    }
}
