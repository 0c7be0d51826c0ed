//! Keeps the sharers of an endpoint off each other's half-moved messages.

use crate::Rank;
use crate::endpoint::operations::{Incoming, Outgoing};
use crate::memory::layout::MAX_LANES;
use crate::protocol::{Layer, Route, on_top_of};
use crate::services::collectives::Barrier;

/// The [`Platform`](crate::Platform) of the endpoint inside a [`Shared`](crate::shared::Shared).
#[derive(Debug)]
pub struct Claims<P> {
    below: P,
    /// A bit for each peer, by direction and lane.
    occupied: [[[u8; Rank::LIMIT.div_ceil(8)]; MAX_LANES]; 2],
}

/// One direction of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Direction {
    is_inward: bool,
    route: Route,
}

impl<P> Claims<P> {
    pub(super) fn new(below: P) -> Self {
        Claims { below, occupied: Default::default() }
    }

    pub(super) fn toggle(
        &mut self,
        Direction { is_inward, route: Route { peer, lane } }: Direction,
    ) {
        self.occupied[usize::from(is_inward)][lane.index()][peer.index() / 8] ^= 1 << (peer.0 % 8);
    }

    fn is_occupied(&self, Direction { is_inward, route: Route { peer, lane } }: Direction) -> bool {
        let peers = &self.occupied[usize::from(is_inward)][lane.index()];
        peers[peer.index() / 8] & 1 << (peer.0 % 8) != 0
    }
}

impl<P: Layer> Layer for Claims<P> {
    on_top_of!(below: P, delivery, advance, matcher, sources);

    fn is_sending(&self, route: Route) -> bool {
        self.is_occupied(Direction { is_inward: false, route }) || self.below.is_sending(route)
    }

    fn is_receiving(&self, route: Route) -> bool {
        self.is_occupied(Direction { is_inward: true, route }) || self.below.is_receiving(route)
    }
}

/// An operation that may have to let go of the lock halfway through a message.
pub(super) trait Claimant {
    /// Where it is halfway.
    fn direction(&self) -> Option<Direction>;
}

impl<D> Claimant for Outgoing<D> {
    fn direction(&self) -> Option<Direction> {
        self.sending
            .has_started()
            .then(|| Direction { is_inward: false, route: self.sending.route() })
    }
}

impl<A> Claimant for Incoming<'_, A> {
    fn direction(&self) -> Option<Direction> {
        self.receiving.started_on().map(|route| Direction { is_inward: true, route })
    }
}

impl Claimant for Barrier<'_> {
    fn direction(&self) -> Option<Direction> {
        None
    }
}
