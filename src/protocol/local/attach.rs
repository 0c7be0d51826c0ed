//! How an endpoint's transport begins and ends.

use super::node::Node;
use super::rings::{LastSent, Local};
use super::table::{Channel, LayoutOf, Table};
use crate::memory::header::{Phase, Presence};
use crate::memory::layout::{MIN_LINE, Route};
use crate::memory::shape::LayOut;
use crate::parts::chunk_pool::ChunkPool;
use crate::parts::membership::{Membership, Peer};
use crate::parts::notifier::{self, Notifier};
use crate::parts::peer_state::Health;
use crate::platform::Memory;
use crate::protocol::attachment::Attachment;
use crate::protocol::progress::{Progress, Step};
use crate::protocol::topology::EndpointState;
use crate::{Error, Exit, Geometry, Port, Rank, Source};

/// Tells all the other ranks that `rank` has ended. The mark stays until that rank attaches again.
///
/// Call it from that rank's panic handler, or from a supervisor once the rank has stopped. It takes
/// no lock and never waits. Ranks that are not in `memory` are passed over.
pub fn mark(memory: &impl Memory, geometry: Geometry, rank: Rank, port: &impl Port, exit: Exit) {
    let has_header = |rank: &Rank| memory.mpb_len(*rank) >= geometry.line_size().max(MIN_LINE);
    if has_header(&rank) {
        Presence::own(memory, rank).in_phase(exit.into()).announce(memory, rank);
        for peer in Rank::all(geometry.ranks()).filter(has_header) {
            notifier::after_news(memory, port, peer);
        }
    }
}

#[inline(always)]
pub(crate) fn check_mpbs(memory: &impl Memory, geometry: Geometry) -> Result<(), Error> {
    for rank in Rank::all(geometry.ranks()) {
        let (len, needed) = (memory.mpb_len(rank), geometry.mpb_size());
        if len < needed {
            return Err(Error::MpbTooSmall { rank, len, needed });
        }
    }
    Ok(())
}

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    /// Checks the arguments for `new`.
    #[inline]
    pub(crate) fn check(
        memory: &M,
        table: &mut T,
        shape: &T::Shape,
        rank: Rank,
    ) -> Result<LayoutOf<T>, Error> {
        let (geometry, layout) = (shape.geometry(), shape.lay_out()?);
        let ranks = geometry.ranks();
        if rank.index() >= ranks {
            return Err(Error::NoSuchRank { rank, ranks });
        }
        let (len, needed) = (table.channels().len(), geometry.channels());
        if len < needed {
            return Err(Error::TooFewChannels { len, needed });
        }
        check_mpbs(memory, geometry)?;
        let line_size = geometry.line_size();
        if let Some(cache_line) = memory.cache_line().misfit(line_size) {
            return Err(Error::CacheLineMisfit { cache_line, line_size });
        }
        Ok(layout)
    }

    /// Nothing is written until `begin_attach`.
    #[inline]
    pub(crate) fn new(memory: M, port: P, table: T, layout: LayoutOf<T>, rank: Rank) -> Self {
        let (membership, notifier) = (Membership::new(rank), Notifier::AWAKE);
        Local {
            node: Node { memory, membership, notifier, layout, port },
            last_sent: LastSent::NOWHERE,
            halves: 0,
            table,
            chunks: ChunkPool::ALL_FREE,
            state: EndpointState::NEW,
        }
    }

    /// Starts a new incarnation, and says so in the header.
    #[inline]
    pub(crate) fn begin_attach(&mut self) {
        // A header that changes after this belongs to a live rank. Of two ranks that disagree, the
        // one that looked first sees the other's change.
        for peer in Rank::all(self.node.layout.ranks()) {
            let before = Peer::before(Presence::of(&self.node.memory, peer));
            for lane in self.node.layout.lanes() {
                *self.channel(Route { peer, lane }) = Channel { peer: before, ..Channel::UNUSED };
            }
        }
        self.node.membership.begin(&self.node.memory, &self.node.layout);
        // So that the requests of one incarnation mean nothing to the next.
        self.state.sets = u32::from(self.node.membership.incarnation().0) << 16;
        self.wake_all();
    }

    /// Done once every peer is up or known to be gone. Until then, it leaves the first one that has yet
    /// to answer in `missing`. One with another layout is `Absent`.
    #[inline]
    pub(crate) fn step_attach(&mut self, missing: &mut Rank) -> Step<()> {
        let (mut has_news, mut is_done) = (false, true);
        self.check_attached()?;
        for rank in Rank::all(self.node.layout.ranks()) {
            has_news |= self.watch_peer(rank);
            let health = self.peer(rank).state.health();
            if health == Health::Mismatched {
                return Err(Error::Absent(rank));
            }
            if is_done && health < Health::Up {
                (*missing, is_done) = (rank, false);
            }
        }
        if !is_done {
            return Ok(Progress::advanced_if(has_news));
        }
        // A peer may be waiting for this before it believes a mark.
        self.enter(Phase::Running);
        Ok(Progress::Done(()))
    }

    /// Tells the peers that attaching failed, and says what is best reported for `error`.
    #[inline]
    pub(crate) fn fail_attach(&mut self, mut error: Error) -> Error {
        self.node.membership.give_up(&self.node.memory, matches!(error, Error::Absent(_)));
        if let Error::Absent(peer) | Error::TimedOut(Source::Rank(peer)) = error {
            error = self.mismatch(peer).unwrap_or(Error::Absent(peer));
        }
        self.wake_all();
        error
    }

    fn enter(&mut self, phase: Phase) {
        self.node.membership.enter(&self.node.memory, phase);
        self.wake_all();
    }

    /// For a rank that has left, which `wake_all` passes over.
    #[inline(always)]
    pub(super) fn wake_halves(&self) {
        if self.halves > 0 {
            self.node.port.ring(self.node.rank());
        }
    }

    pub(super) fn wake_all(&self) {
        for peer in Rank::all(self.node.layout.ranks()) {
            notifier::after_news(&self.node.memory, &self.node.port, peer);
        }
    }
}

impl<M: Memory, P: Port, T: Table> Drop for Local<M, P, T> {
    fn drop(&mut self) {
        if self.node.membership.is_running()
            && let Some(exit) = self.node.memory.exit(self.node.rank())
        {
            self.publish_last_positions();
            self.enter(exit.into());
            self.wake_halves();
        }
    }
}
