//! The endpoint, and what it knows of its job.

use crate::protocol::{Events, Platform, Route, SourceLane, Topology};
use crate::{Error, Geometry, Instant, Lane, OnLane, Port, Rank, Source};

/// One rank's handle on a job. Dropping it tells the peers that this rank has left.
///
/// A message is any [plain data](crate::Sendable), of up to 4 GiB less a byte. Most programs need only the first four rows:
///
/// | To | Use |
/// |---|---|
/// | get one | [`Mpbs::attach`](crate::Mpbs::attach) in a kernel, and `hosted::attach` in a process |
/// | know who is who | [`rank`](Self::rank), [`ranks`](Self::ranks) |
/// | [send](#sending) and [receive](#receiving) | [`send`](Self::send), [`recv`](Self::recv), [`recv_value`](Self::recv_value) |
/// | [give up in time](#deadlines) | [`within`](Self::within) |
/// | not wait | [`try_send`](Self::try_send), [`try_recv`](Self::try_recv), [requests](#requests), [futures](#futures) |
/// | pick a message | [receiving by tag](#receiving-by-tag) |
/// | act together | [collectives](#collectives), [groups](#groups) |
/// | take a lane out | [halves](#halves), [delivery by interrupt](#delivery-by-interrupt), [calls](#calls-on-other-ranks) |
/// | bring cores up and down | [joining](#joining), [leaving and returning](#leaving-and-returning), [who is there](#who-is-there) |
/// | reach into an MPB | [zero copy](#zero-copy), [one-sided access](#one-sided-access), [flags](#flags), [locks and counters](#locks-and-counters) |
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

/// ## The job
impl<P: Platform> Endpoint<P> {
    /// This endpoint's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.platform.transport().rank()
    }

    /// The number of ranks in the job.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.platform.transport().ranks()
    }

    /// Whether `rank` is on this rank's own node, and so shares memory with it.
    #[inline]
    pub fn is_local(&self, rank: Rank) -> bool {
        rank.index() < self.ranks() && self.platform.transport().in_node(rank).is_some()
    }

    /// The geometry of the MPBs. In a job of several nodes, it counts only this node's ranks.
    pub fn geometry(&self) -> Geometry {
        self.platform.transport().layout().geometry()
    }

    /// The largest message that the `try_` calls carry, and that [`send`](Self::send) hands over
    /// without waiting for the receiver if the lane is empty. At least 24 bytes.
    #[inline]
    pub fn eager_limit(&self) -> usize {
        self.platform.transport().eager_limit(None)
    }

    /// The [`eager_limit`](Self::eager_limit) of one lane, which is higher on a
    /// [deep](Geometry::with_deep_lane) one. With a link, every lane has the link's limit.
    pub fn eager_limit_on(&self, lane: Lane) -> Result<usize, Error> {
        let job = self.platform.transport();
        Ok(job.eager_limit(Some(job.layout().user_lane(lane)?)))
    }

    /// The bytes in each of the pieces in which a message over the
    /// [`eager_limit`](Self::eager_limit) passes through the sender's MPB.
    pub fn chunk_size(&self) -> usize {
        self.platform.transport().layout().chunk_size()
    }

    /// The port that this endpoint was attached with.
    pub fn port(&self) -> &P::Port {
        self.platform.transport().port()
    }

    /// The time on the port's clock.
    pub fn now(&self) -> Instant {
        self.platform.transport().port().now()
    }

    #[inline]
    pub(crate) fn transport(&mut self) -> &mut P::Transport {
        self.platform.transport_mut()
    }

    #[inline]
    pub(crate) fn check_rank(&self, rank: Rank) -> Result<Rank, Error> {
        let ranks = self.ranks();
        if rank.index() < ranks { Ok(rank) } else { Err(Error::NoSuchRank { rank, ranks }) }
    }

    #[inline]
    pub(crate) fn route(&self, to: OnLane<Rank>) -> Result<Route, Error> {
        let lane = self.platform.transport().layout().user_lane(to.lane)?;
        Ok(Route { peer: self.check_rank(to.peer)?, lane })
    }

    #[inline]
    pub(crate) fn source_lane(&self, from: OnLane<Source>) -> Result<SourceLane, Error> {
        if let Source::Rank(rank) = from.peer {
            self.check_rank(rank)?;
        }
        Ok(SourceLane {
            source: from.peer,
            lane: self.platform.transport().layout().user_lane(from.lane)?,
        })
    }
}
