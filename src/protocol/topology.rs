//! The shape of a job, as one rank sees it, and what its calls leave for later ones.

use crate::Rank;
use crate::memory::layout::{LaneId, Layout, MAX_LANES};

pub trait Topology {
    /// That of this node's MPBs.
    fn layout(&self) -> &Layout;

    fn rank(&self) -> Rank;

    fn ranks(&self) -> usize;

    /// The rank by which this node's MPBs and the port know `rank`, if it is on this node.
    fn in_node(&self, rank: Rank) -> Option<Rank>;

    /// Messages up to this size are always short on `lane`, and need only room there. With no lane,
    /// the least of all lanes.
    fn eager_limit(&self, lane: Option<LaneId>) -> usize;

    fn state(&mut self) -> &mut EndpointState;
}

/// What outlasts a call, and belongs to no lane.
#[derive(Debug)]
pub struct EndpointState {
    /// Counts the sets of requests.
    pub(crate) sets: u32,
    pub(crate) services: ServiceState,
    /// For each lane, the source that a wildcard tries first.
    turns: [Rank; MAX_LANES + 1],
}

/// Words that the protocol keeps for the services, and never reads. They start as zeros.
pub(crate) type ServiceState = [u32; 10];

impl EndpointState {
    pub(crate) const NEW: Self = EndpointState { sets: 0, services: [0; _], turns: [Rank(0); _] };

    #[inline(always)]
    pub(crate) fn turn(&mut self, lane: LaneId) -> &mut Rank {
        &mut self.turns[lane.index().min(MAX_LANES)]
    }
}
