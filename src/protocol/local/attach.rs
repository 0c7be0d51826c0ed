//! How an endpoint's transport begins and ends.

use super::endpoint::Local;
use super::table::{ChannelTable, LayoutOf};
use crate::memory::header::{Incarnation, Phase, Presence, header_of};
use crate::memory::layout::{MIN_LINE, Route};
use crate::memory::shape::LayOut;
use crate::parts::chunk_pool::ChunkPool;
use crate::parts::node::notify_rank;
use crate::parts::peer_state::Health;
use crate::parts::record::Fault;
use crate::parts::{Channel, Node};
use crate::platform::Memory;
use crate::protocol::events::Events;
use crate::protocol::topology::{Attachment, EndpointState};
use crate::ring::{Position, Producer};
use crate::{Error, Exit, Geometry, Port, Rank, Source};

/// Tells all the other ranks that `rank` has ended. The mark stays until that rank attaches again.
///
/// Call it from that rank's panic handler, or from a supervisor once the rank has stopped. It takes
/// no lock and never waits. Ranks that are not in `memory` are passed over.
pub fn mark(memory: &impl Memory, geometry: Geometry, rank: Rank, port: &impl Port, exit: Exit) {
    let exists = |rank: &Rank| memory.mpb_len(*rank) >= geometry.line_size().max(MIN_LINE);
    if exists(&rank) {
        let header = header_of(memory, rank);
        Presence::own(memory, header).in_phase(exit.into()).announce(memory, header);
        for peer in Rank::all(geometry.ranks()).filter(exists) {
            notify_rank(memory, port, peer, header_of(memory, peer));
        }
    }
}

pub(crate) fn check_mpbs(memory: &impl Memory, geometry: Geometry) -> Result<(), Error> {
    for rank in Rank::all(geometry.ranks()) {
        let (len, needed) = (memory.mpb_len(rank), geometry.mpb_size());
        if len < needed {
            return Err(Error::MpbTooSmall { rank, len, needed });
        }
    }
    Ok(())
}

impl<M: Memory, P: Port, T: ChannelTable> Local<M, P, T> {
    /// Checks the arguments for `new`.
    pub(crate) fn check(
        memory: &M,
        table: &mut T,
        shape: &T::Shape,
        rank: Rank,
    ) -> Result<LayoutOf<T>, Error> {
        let (geometry, layout) = (shape.geometry(), shape.lay_out()?);
        let (ranks, line_size) = (geometry.ranks(), geometry.line_size());
        let (len, needed) = (table.channels().len(), geometry.channels());
        if rank.index() >= ranks {
            return Err(Error::NoSuchRank { rank, ranks });
        }
        if len < needed {
            return Err(Error::TooFewChannels { len, needed });
        }
        check_mpbs(memory, geometry)?;
        match memory.cache_line().misfit(line_size) {
            Some(cache_line) => Err(Error::CacheLineMisfit { cache_line, line_size }),
            None => Ok(layout),
        }
    }

    /// `layout` is what `check` has given for these arguments. Nothing is written until `begin_attach`.
    #[expect(unsafe_code)]
    pub(crate) fn new(memory: M, port: P, table: T, layout: LayoutOf<T>, rank: Rank) -> Self {
        // SAFETY: `check` has measured the MPBs. A route is checked where it is made, and a chunk's
        // index where it is read.
        let node = unsafe { Node::new(memory, port, layout, rank) };
        let (chunks, state) = (ChunkPool::ALL_FREE, EndpointState::NEW);
        Local {
            node,
            checked: rank,
            calls: 0,
            halves: 0,
            on_meeting: None,
            reserved: (Producer::at(Position::ZERO), 0),
            table,
            chunks,
            state,
        }
    }

    /// Starts a new incarnation, and says so in the header.
    pub(crate) fn begin_attach(&mut self) {
        // A header that changes after this belongs to a live rank. Of two ranks that disagree, the
        // one that looked first sees the other's change.
        for peer in self.node.ranks() {
            let before = self.node.presence_of(peer);
            for lane in self.node.layout.lanes() {
                *self.channel(Route { peer, lane }) = Channel::before(before);
            }
        }
        self.node.begin();
        // So that the requests of one incarnation mean nothing to the next.
        self.state.sets = u32::from(self.node.incarnation().0) << 16;
    }

    /// Done once every peer is up or known to be gone. Until then, it leaves the first one that has yet
    /// to answer in `missing`. One with another layout is `Rejected`.
    pub(crate) fn step_attach(&mut self, missing: &mut Rank) -> Result<(), Fault> {
        self.node.check_current()?;
        let mut outcome = Ok(());
        let unanswered = if self.watch(Source::Any) { Fault::Again } else { Fault::WouldBlock };
        for rank in self.node.ranks().rev() {
            match self.peer(rank).state.health {
                Health::Mismatched => return (*missing = rank, Err(Fault::Rejected)).1,
                Health::Unknown | Health::Joining => (*missing, outcome) = (rank, Err(unanswered)),
                _ => {}
            }
        }
        outcome?;
        // A peer may be waiting for this before it believes a mark.
        self.node.enter(Phase::Running, false);
        Ok(())
    }

    /// Tells the peers that attaching has failed for want of the rank that is `missing`, and says why.
    pub(crate) fn fail_attach(&mut self, fault: Fault, missing: Rank) -> Error {
        if self.node.check_current().is_err() {
            return Error::Detached;
        }
        self.node.give_up(fault == Fault::Rejected);
        self.node.why_missing(missing)
    }

    /// Starts a new incarnation, answers the ranks that seem to be there, and runs.
    pub(crate) fn join(&mut self) {
        self.begin_attach();
        for peer in self.node.ranks() {
            let before = self.peer(peer).presence;
            if self.node.is_absent(peer, before) {
                for lane in self.node.layout.lanes() {
                    self.channel(Route { peer, lane }).state.set_health(Health::Absent);
                }
            }
            self.watch_peer(peer);
        }
        self.node.enter(Phase::Running, true);
    }

    /// Tells all ranks that this one has ended as `phase` says. One that `may_return` is hotplugged.
    fn end(&mut self, phase: Phase, may_return: bool) {
        self.come_to_rest();
        self.node.enter(phase, may_return);
        // That has passed over this rank's own halves, as it is no longer running.
        if self.halves > 0 {
            self.node.port.ring(self.node.rank);
        }
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Attachment for Local<M, P, T> {
    fn leave(&mut self) -> Result<(), Error> {
        self.check_attached()?;
        self.end(Phase::Left, true);
        self.node.detach();
        Ok(())
    }

    /// Its last doorbell wakes the former halves too, as this rank is then running.
    fn rejoin(&mut self) -> Result<(), Error> {
        (self.chunks, self.state) = (ChunkPool::ALL_FREE, EndpointState::NEW);
        (self.halves, self.on_meeting) = (0, None);
        self.join();
        Ok(())
    }

    fn check_attached(&self) -> Result<(), Error> {
        self.node.check_current().map_err(|_| Error::Detached)
    }

    fn incarnation(&mut self, rank: Rank) -> Incarnation {
        self.peer(rank).presence.incarnation()
    }

    fn mismatch(&self, rank: Rank) -> Option<Error> {
        Some(self.node.why_missing(rank)).filter(|it| *it != Error::Absent(rank))
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Drop for Local<M, P, T> {
    fn drop(&mut self) {
        if self.node.is_running()
            && self.node.check_current().is_ok()
            && let Some(exit) = self.node.memory.exit(self.node.rank)
        {
            self.end(exit.into(), false);
        }
    }
}
