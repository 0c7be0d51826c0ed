//! The user's handle: try, blocking and deadline forms, and request queues.

mod attach;
mod deadline;
pub(crate) mod futures;
pub(crate) mod in_place;
#[cfg(feature = "link")]
mod linking;
pub(crate) mod recv;
mod requests;
pub(crate) mod send;
pub(crate) mod view;
pub(crate) mod wait;

pub use attach::{Bare, Mpbs};
pub use deadline::Timed;
pub use in_place::{Borrowed, Reservation};
#[cfg(feature = "hosted")]
pub use requests::GrowingRequests;
pub use requests::{Buffer, Completion, Completions, Request, Requests};
pub use view::Synchronous;

use crate::protocol::{Inlet, Layer, Route, Wire};
use crate::{Error, Geometry, Instant, OnLane, Port, Rank, Source};

/// What an [`Endpoint`] runs on. Write a program once, generic over this, and it runs in a kernel,
/// as processes and in the simulator.
///
/// It cannot be implemented outside mpb; a kernel supplies a [`Port`] instead.
pub trait Platform: Layer {}

impl<L: Layer> Platform for L {}

/// One rank's handle on a job.
///
/// A message is any plain data, as [`zerocopy`] defines it: bytes, a `str`, numbers, arrays and
/// slices of them, or a struct that derives its traits. It may have up to 4 GiB less a byte.
///
/// ```
/// use mpb::{Endpoint, Error, Platform, Source, Tag};
///
/// fn greet<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
///     ep.send(ep.rank().next(ep.ranks()), Tag(7), b"hello")?;
///     let mut buffer = [0u8; 64];
///     let got = ep.recv(Source::Any, &mut buffer)?;
///     assert_eq!(&buffer[..got.len], b"hello");
///     ep.barrier()
/// }
/// ```
#[derive(Debug)]
// The platform comes first, so that a pointer to one is a pointer to the other.
#[repr(C)]
pub struct Endpoint<P> {
    pub(crate) platform: P,
    pub(crate) deadline: Option<Instant>,
}

impl<P: Platform> Endpoint<P> {
    /// This endpoint's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.platform.wire().rank()
    }

    /// The number of ranks in the job.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.platform.wire().ranks()
    }

    /// Whether `rank` is on this rank's own node, and so shares memory with it.
    #[inline]
    pub fn is_local(&self, rank: Rank) -> bool {
        rank.index() < self.ranks() && self.platform.wire().is_local(rank)
    }

    /// The geometry of the MPBs. In a job of several nodes, it counts only this node's ranks.
    pub fn geometry(&self) -> Geometry {
        self.platform.wire().layout().geometry()
    }

    /// The largest message that the `try_` calls carry, and that [`send`](Self::send) hands over
    /// without waiting for the receiver if the lane is empty. At least 24 bytes.
    #[inline]
    pub fn eager_limit(&self) -> usize {
        self.platform.wire().eager_limit()
    }

    /// The bytes in each of the pieces in which a message over the
    /// [`eager_limit`](Self::eager_limit) passes through the sender's MPB.
    pub fn chunk_size(&self) -> usize {
        self.platform.wire().layout().chunk_size()
    }

    /// The port that this endpoint was attached with.
    pub fn port(&self) -> &<P::Wire as Wire>::Port {
        self.platform.wire().port()
    }

    /// The time on the port's clock.
    pub fn now(&self) -> Instant {
        self.platform.wire().port().now()
    }

    #[inline]
    pub(crate) fn wire(&mut self) -> &mut P::Wire {
        self.platform.wire_mut()
    }

    #[inline]
    pub(crate) fn check_rank(&self, rank: Rank) -> Result<Rank, Error> {
        let ranks = self.ranks();
        if rank.index() < ranks { Ok(rank) } else { Err(Error::NoSuchRank { rank, ranks }) }
    }

    #[inline]
    pub(crate) fn route(&self, to: OnLane<Rank>) -> Result<Route, Error> {
        let lane = self.platform.wire().layout().user_lane(to.lane)?;
        Ok(Route { peer: self.check_rank(to.peer)?, lane })
    }

    #[inline]
    pub(crate) fn inlet(&self, from: OnLane<Source>) -> Result<Inlet, Error> {
        if let Source::Rank(rank) = from.peer {
            self.check_rank(rank)?;
        }
        Ok(Inlet { source: from.peer, lane: self.platform.wire().layout().user_lane(from.lane)? })
    }
}
