//! Keeps the sharers of an endpoint off each other's half-moved messages.

use crate::Rank;
use crate::endpoint::recv::Incoming;
use crate::endpoint::send::Outgoing;
use crate::memory::layout::MAX_LANES;
use crate::protocol::{Layer, Route};
use crate::services::collectives::Barrier;

/// The [`Platform`](crate::Platform) of the endpoint inside a [`Shared`](super::Shared).
#[derive(Debug)]
pub struct Turns<P> {
    below: P,
    /// A bit for each peer, by direction and lane.
    occupied: [[[u8; Rank::LIMIT.div_ceil(8)]; MAX_LANES]; 2],
}

/// One direction of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Track {
    is_inward: bool,
    route: Route,
}

impl<P> Turns<P> {
    pub(super) fn new(below: P) -> Self {
        Turns { below, occupied: Default::default() }
    }

    pub(super) fn toggle(&mut self, Track { is_inward, route: Route { peer, lane } }: Track) {
        self.occupied[usize::from(is_inward)][lane.index()][peer.index() / 8] ^= 1 << (peer.0 % 8);
    }

    fn is_occupied(&self, Track { is_inward, route: Route { peer, lane } }: Track) -> bool {
        let peers = &self.occupied[usize::from(is_inward)][lane.index()];
        peers[peer.index() / 8] & 1 << (peer.0 % 8) != 0
    }
}

impl<P: Layer> Layer for Turns<P> {
    type Wire = P::Wire;

    const IS_SYNCHRONOUS: bool = P::IS_SYNCHRONOUS;

    fn wire(&self) -> &P::Wire {
        self.below.wire()
    }

    fn wire_mut(&mut self) -> &mut P::Wire {
        self.below.wire_mut()
    }

    fn advance(&mut self) -> bool {
        self.below.advance()
    }

    fn is_sending(&self, route: Route) -> bool {
        self.is_occupied(Track { is_inward: false, route }) || self.below.is_sending(route)
    }

    fn is_receiving(&self, route: Route) -> bool {
        self.is_occupied(Track { is_inward: true, route }) || self.below.is_receiving(route)
    }
}

/// A task that may have to let go of the lock halfway through a message.
pub(super) trait Occupant {
    /// Where it is halfway.
    fn track(&self) -> Option<Track>;
}

impl<D> Occupant for Outgoing<D> {
    fn track(&self) -> Option<Track> {
        self.sending.has_started().then(|| Track { is_inward: false, route: self.sending.route() })
    }
}

impl<A> Occupant for Incoming<'_, A> {
    fn track(&self) -> Option<Track> {
        self.receiving.started_on().map(|route| Track { is_inward: true, route })
    }
}

impl Occupant for Barrier<'_> {
    fn track(&self) -> Option<Track> {
        None
    }
}
