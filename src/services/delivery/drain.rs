//! What delivery and calls have in common: taking a lane, and draining it in an interrupt handler.
//!
//! An inbox's drain mutes the lane at the first record. When it finds no more, it unmutes the lane and looks
//! once again, so that a record either is seen or rings.

use crate::halves::Splittable;
use crate::memory::layout::LaneId;
use crate::on_drop::OnDrop;
use crate::parts::Ends;
use crate::platform::{Interruptible, Masked};
use crate::protocol::local::halves::{HoldIn, Split};
use crate::protocol::local::whole_lane::{PerPeer, WholeLane};
use crate::protocol::{Events, Layer, Route};
use crate::{Endpoint, Error, Lane, Port, Rank};

/// The most records that one drain takes.
pub(crate) const BUDGET: u32 = 64;

/// A [`Platform`](crate::Platform) whose port is [`Interruptible`], so that it can
/// [take an inbox](Endpoint::take_inbox) and [make calls](Endpoint::take_calls).
pub trait Deliverable:
    Splittable<Transport: Split<Memory: Send, Doorbell: Interruptible> + Events<Port: Interruptible>>
{
}

impl<
    P: Splittable<
        Transport: Split<Memory: Send, Doorbell: Interruptible> + Events<Port: Interruptible>,
    >,
> Deliverable for P
{
}

pub(crate) type PortOf<P> = <<P as Layer>::Transport as Split>::Doorbell;

/// A lane that a rank shares with its doorbell's handler.
pub(crate) struct Drain<P: Deliverable, X, const RANKS: usize> {
    pub shared: Masked<PortOf<P>, State<P, X, RANKS>>,
    pub rank: Rank,
    pub lane: Lane,
}

#[repr(C)]
pub(crate) struct State<P: Deliverable, X, const RANKS: usize> {
    is_enabled: bool,
    /// How many calls of `serving` are under way, and what `is_enabled` was before the first.
    servers: (u16, bool),
    /// Whether a handler or a function is running.
    pub is_draining: bool,
    /// Whether a call waits for answers.
    pub is_calling: bool,
    /// Whether a drain of calls has held credit back.
    pub owes_credit: bool,
    /// The sender whose turn is next.
    turn: Rank,
    /// The callers that may be asleep. They want the doorbell even while delivery is disabled.
    pub sleepers: u16,
    pub lane: WholeLane<HoldIn<P::Transport>, X, RANKS>,
}

impl<P: Deliverable, X: PerPeer, const RANKS: usize> State<P, X, RANKS> {
    /// Takes all of `lane` out of `ep`, or nothing.
    #[cfg(feature = "tasks")]
    #[inline]
    pub fn take(ep: &mut Endpoint<P>, lane: Lane) -> Result<Self, Error> {
        let lane = Self::check(ep, lane)?;
        Ok(State::new(ep.transport().local().take_lane(lane)))
    }

    /// Fails unless all of `user_lane` can be taken.
    #[inline]
    fn check(ep: &mut Endpoint<P>, user_lane: Lane) -> Result<LaneId, Error> {
        let (rank, ranks) = (ep.rank(), ep.ranks());
        let lane = ep.route(rank.on(user_lane))?.lane;
        if ranks > RANKS {
            return Err(Error::TooManyRanks { ranks, capacity: RANKS });
        }
        for peer in Rank::all(ranks) {
            ep.check_free(Route { peer, lane }, X::ENDS)?;
        }
        Ok(lane)
    }

    #[inline]
    fn new(lane: WholeLane<HoldIn<P::Transport>, X, RANKS>) -> Self {
        State {
            is_enabled: false,
            servers: (0, false),
            is_draining: false,
            is_calling: false,
            owes_credit: false,
            turn: Rank(0),
            sleepers: 0,
            lane,
        }
    }

    #[inline]
    fn wants_doorbell(&self) -> bool {
        self.is_enabled || self.sleepers > 0
    }

    /// Counts a caller that may go to sleep, or one that has woken. Look once more before sleeping.
    pub fn set_asleep(&mut self, is_asleep: bool) {
        self.sleepers = self.sleepers.saturating_add_signed(if is_asleep { 1 } else { -1 });
        if is_asleep && self.lane.enter().is_ok() {
            self.lane.unmute();
        }
        self.mute_if_unwanted();
    }

    /// Unmutes the lane, and says if a drain would find anything for which no doorbell will come.
    fn has_news_after_unmuting(&mut self) -> bool {
        self.lane.unmute();
        Rank::all(self.lane.ranks()).fold(false, |has_news, rank| {
            self.lane.watch(rank);
            let is_news = !X::ENDS.contains(Ends::SENDER) && self.lane.peer_state(rank).has_news();
            has_news || is_news || self.lane.user(rank).is_waiting() || self.lane.has_record(rank)
        })
    }

    /// Comes after a change that may leave nobody who wants the doorbell.
    pub fn mute_if_unwanted(&mut self) {
        if !self.wants_doorbell() && self.lane.enter().is_ok() {
            self.lane.mute();
        }
    }

    /// What `take` finds for the first rank for which it finds anything.
    #[inline]
    pub fn next<T>(&mut self, mut take: impl FnMut(&mut Self, Rank) -> Option<T>) -> Option<T> {
        self.lane.enter().ok()?;
        let ranks = self.lane.ranks();
        loop {
            for _ in 0..ranks {
                let rank = self.turn;
                self.turn = rank.next(ranks);
                self.lane.watch(rank);
                if let Some(found) = take(self, rank) {
                    return Some(found);
                }
            }
            if !(self.wants_doorbell() && self.lane.unmute()) {
                return None;
            }
        }
    }
}

impl<P: Deliverable, X: PerPeer, const RANKS: usize> Drain<P, X, RANKS> {
    #[inline]
    pub fn take(ep: &mut Endpoint<P>, lane: Lane) -> Result<Self, Error> {
        let id = State::<P, X, RANKS>::check(ep, lane)?;
        let (rank, local) = (ep.rank(), ep.transport().local());
        Ok(Self::around(local.take_lane(id), local.port().clone(), rank, lane))
    }

    /// Apart from `take`, so that an unoptimised build has none of these copies of `whole` on the stack
    /// while it makes that.
    #[inline]
    fn around(
        whole: WholeLane<HoldIn<P::Transport>, X, RANKS>,
        port: PortOf<P>,
        rank: Rank,
        lane: Lane,
    ) -> Self {
        Drain { shared: Masked::new(port, State::new(whole)), rank, lane }
    }

    /// Says whether it was taken from `ep`. If so, it must not be used again.
    pub fn restore(&mut self, ep: &mut Endpoint<P>) -> bool {
        ep.transport().local().restore_lane(&mut self.shared.get_mut().lane)
    }

    /// Rings this rank's own doorbell if anybody listens, for what a drain has left.
    #[cold]
    pub fn come_back(&self) {
        if self.shared.with(|state| state.wants_doorbell()) {
            self.shared.port().ring(self.rank);
        }
    }

    pub fn set_enabled(&self, is_enabled: bool) {
        self.change(|state| state.is_enabled = is_enabled);
    }

    /// Has the lane follow a change to whether delivery is enabled.
    fn change(&self, change: impl FnOnce(&mut State<P, X, RANKS>)) {
        let has_news = self.shared.with(|state| {
            change(state);
            // An inbox's drain sees to the rest when it ends. A drain of calls never unmutes.
            let is_left_to_drain = state.is_draining && !X::ENDS.contains(Ends::SENDER);
            let is_live = !is_left_to_drain && state.lane.enter().is_ok();
            state.mute_if_unwanted();
            is_live && state.is_enabled && state.has_news_after_unmuting()
        });
        if has_news {
            self.shared.port().ring(self.rank);
        }
    }

    /// Runs `body` with delivery enabled, and `handler` as that of the doorbell.
    pub fn serving<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        self.shared.port().with_handler(handler, || {
            // Threads may end their calls in any order, so the last to end restores it.
            let count = |step: i16| {
                self.change(|State { is_enabled, servers: (count, before), .. }| {
                    if *count == 0 {
                        *before = *is_enabled;
                    }
                    *count = count.saturating_add_signed(step);
                    *is_enabled = if *count == 0 { *before } else { *is_enabled || step > 0 };
                });
            };
            count(1);
            let _restore = OnDrop(|| count(-1));
            body()
        })
    }
}
