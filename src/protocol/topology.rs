//! The shape of a job, as one rank sees it, and what its calls leave for later ones.

use crate::memory::header::Incarnation;
use crate::memory::layout::{LaneId, Layout, MAX_LANES, Route};
use crate::{Error, Lane, Rank, RankSet};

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

    /// Moves a wildcard's turn on if the rank that has it was just served, whichever receive did that.
    #[inline]
    fn pass_turn(&mut self, Route { peer, lane }: Route) {
        let next = peer.next(self.ranks());
        let turn = self.state().turn(lane);
        if *turn == peer {
            *turn = next;
        }
    }
}

/// What outlasts a call, and belongs to no lane.
#[derive(Debug)]
pub struct EndpointState {
    /// Counts the sets of requests.
    pub(crate) sets: u32,
    pub(crate) services: ServiceState,
    /// The lane that is taken for calls.
    pub(crate) calls: Option<Lane>,
    /// For each lane, the source that a wildcard tries first.
    turns: [Rank; MAX_LANES + 1],
}

/// Words that the protocol keeps for the services, and never reads. They start as zeros.
#[derive(Debug)]
pub(crate) struct ServiceState {
    pub collectives: [u32; 10],
    /// The owners of the locks that this rank holds, whose words a restart may lose.
    pub locks: RankSet,
}

impl EndpointState {
    pub(crate) const NEW: Self = EndpointState {
        sets: 0,
        services: ServiceState { collectives: [0; _], locks: RankSet::EMPTY },
        calls: None,
        turns: [Rank(0); _],
    };

    #[inline]
    pub(crate) fn turn(&mut self, lane: LaneId) -> &mut Rank {
        &mut self.turns[lane.index().min(MAX_LANES)]
    }
}

/// A rank's own part in the job, which it can end and begin again.
pub trait Attachment {
    /// Tells the peers that this rank has left. It writes nothing more until `rejoin`.
    fn leave(&mut self) -> Result<(), Error>;

    /// Begins a new incarnation, and waits for nobody.
    fn rejoin(&mut self) -> Result<(), Error>;

    /// Fails if this rank has left, or has attached again.
    fn check_attached(&self) -> Result<(), Error>;

    /// The incarnation of `rank` that this rank saw last.
    fn incarnation(&mut self, rank: Rank) -> Incarnation;

    /// How the header of `rank` differs from this rank's. It may be left over from an earlier run.
    fn mismatch(&self, rank: Rank) -> Option<Error>;
}
