//! What delivery and calls have in common: a lane that a rank shares with its doorbell's handler.

use crate::halves::Splittable;
use crate::memory::layout::LaneId;
use crate::on_drop::OnDrop;
use crate::parts::node::LocationOf;
use crate::platform::{Interruptible, Masked};
use crate::protocol::local::halves::{HoldIn, Split};
use crate::protocol::local::whole_lane::{Peer, PerPeer, WholeLane};
use crate::protocol::{Events, Layer, Route};
use crate::sealed::sealed_trait;
use crate::{Endpoint, Error, Lane, Rank};

/// The most records that one drain takes.
pub(crate) const BUDGET: u32 = 64;

sealed_trait! {
    /// A [`Platform`](crate::Platform) whose port is [`Interruptible`], so that it can
    /// [take an inbox](Endpoint::take_inbox) and [make calls](Endpoint::take_calls).
    pub trait Deliverable: Splittable;
    mod deliverable where Splittable<Transport: Split<Memory: Send, Doorbell: Interruptible> + Events<Port: Interruptible>>
}

pub(crate) type Room = &'static mut [core::mem::MaybeUninit<u8>];
pub(crate) type PortOf<P> = <<P as Layer>::Transport as Split>::Doorbell;

pub(crate) type HoldOf<P> = HoldIn<<P as Layer>::Transport>;
pub(crate) type LaneOf<P, X, const RANKS: usize> = WholeLane<HoldOf<P>, X, RANKS>;

impl<P: Deliverable> Endpoint<P> {
    /// Fails unless all of `lane` can be taken for a holder that keeps an `X` for each of `RANKS` peers.
    #[inline]
    pub(crate) fn check_lane<X: PerPeer<LocationOf<HoldOf<P>>>, const RANKS: usize>(
        &mut self,
        lane: Lane,
    ) -> Result<LaneId, Error> {
        let (lane, ranks) = (self.route(Rank(0).on(lane))?.lane, self.ranks());
        if ranks > RANKS {
            return Err(Error::TooManyRanks { ranks, capacity: RANKS });
        }
        for peer in Rank::all(ranks) {
            self.check_free(Route { peer, lane }, X::ENDS)?;
        }
        Ok(lane)
    }
}

pub(crate) struct Drain<P: Deliverable, X, const RANKS: usize>(
    pub Masked<PortOf<P>, LaneOf<P, X, RANKS>>,
);

impl<P: Deliverable, X: PerPeer<LocationOf<HoldOf<P>>>> Drain<P, X, 0> {
    /// The bytes that [`take_into`](Self::take_into) needs for each rank.
    pub const EACH: usize = size_of::<Peer<HoldOf<P>, X>>();

    /// As [`take`](Self::take), with the peers in `room`.
    pub fn take_into(ep: &mut Endpoint<P>, lane: LaneId, room: Room) -> Result<Self, Error> {
        let local = ep.transport().local();
        let whole = local.take_lane_into(lane, room).ok_or(Error::StorageTooSmall)?;
        Ok(Drain(Masked::new(local.port().clone(), whole)))
    }
}

impl<P: Deliverable, X: PerPeer<LocationOf<HoldOf<P>>>, const RANKS: usize> Drain<P, X, RANKS> {
    /// `lane` is [checked](Endpoint::check_lane).
    #[cfg_attr(any(for_size, for_speed), inline(always))]
    pub fn take(ep: &mut Endpoint<P>, lane: LaneId) -> Self {
        let local = ep.transport().local();
        Drain(Masked::new(local.port().clone(), local.take_lane(lane)))
    }

    /// Says whether it was taken from `ep`. If so, it must not be used again.
    pub fn restore(&mut self, ep: &mut Endpoint<P>) -> bool {
        ep.transport().local().restore_lane(self.0.get_mut())
    }

    #[cold]
    pub fn come_back(&self) {
        self.0.with(|lane| lane.come_back());
    }

    /// Counts so many more calls of `serving`, and sets whether delivery is enabled. Threads may end
    /// those calls in any order, so the last to end restores that.
    pub fn enable(&self, servers: i16, is_enabled: bool) {
        self.0.with(|lane| {
            if lane.servers == 0 {
                lane.was_enabled = lane.is_enabled;
            }
            lane.servers = lane.servers.wrapping_add_signed(servers);
            match (servers, lane.servers) {
                (0.., _) => lane.is_enabled = is_enabled,
                (_, 0) => lane.is_enabled = lane.was_enabled,
                _ => {}
            }
            lane.listen();
            // A drain finds what has come with no doorbell, or with one that no handler answered.
            lane.come_back();
        });
    }

    /// Runs `body` with delivery enabled, and `handler` as that of the doorbell.
    pub fn serving<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        self.0.port().with_handler(handler, || {
            self.enable(1, true);
            let _restore = OnDrop(|| self.enable(-1, false));
            body()
        })
    }

    pub fn describe(&self, name: &str, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self.0.try_with(|it| (it.node.rank, it.peers[0].inbox.route.lane.to_user())) {
            Ok((rank, lane)) => f.debug_tuple(name).field(&rank).field(&lane).finish(),
            Err(_) => f.debug_tuple(name).finish_non_exhaustive(),
        }
    }
}
