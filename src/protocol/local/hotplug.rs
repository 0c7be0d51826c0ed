//! Joining a job without waiting for it, and leaving it while the endpoint lives on.

use super::rings::{LastSent, Local};
use super::table::Table;
use crate::memory::header::{Description, Incarnation, Phase};
use crate::memory::layout::Route;
use crate::parts::chunk_pool::ChunkPool;
use crate::parts::notifier::Notifier;
use crate::parts::peer_state::Health;
use crate::platform::Memory;
use crate::protocol::attachment::Attachment;
use crate::protocol::topology::EndpointState;
use crate::{Error, Port, Rank};

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    /// Starts a new incarnation, answers the ranks that seem to be there, and runs.
    pub(crate) fn join(&mut self) {
        self.begin_attach();
        for rank in Rank::all(self.node.layout.ranks()) {
            let before = *self.peer(rank);
            if self.node.membership.is_absent(&self.node.memory, &self.node.layout, rank, &before) {
                for lane in self.node.layout.lanes() {
                    self.channel(Route { peer: rank, lane }).peer.state.set_health(Health::Absent);
                }
            }
            self.watch_peer(rank);
        }
        self.node.membership.enter_alone(&self.node.memory, Phase::Running);
        self.wake_all();
    }
}

impl<M: Memory, P: Port, T: Table> Attachment for Local<M, P, T> {
    fn leave(&mut self) -> Result<(), Error> {
        self.check_attached()?;
        self.publish_last_positions();
        self.node.membership.leave(&self.node.memory);
        self.wake_all();
        self.wake_halves();
        Ok(())
    }

    fn rejoin(&mut self) -> Result<(), Error> {
        let Local { node, table: _, halves: _, chunks, state, last_sent } = self;
        (node.notifier, *chunks) = (Notifier::AWAKE, ChunkPool::ALL_FREE);
        (*state, *last_sent) = (EndpointState::NEW, LastSent::NOWHERE);
        // Its last ring wakes the former halves too, as this rank is then running.
        self.halves = 0;
        self.join();
        Ok(())
    }

    #[inline]
    fn check_attached(&self) -> Result<(), Error> {
        self.node.check_current().map_err(|_| Error::Detached)
    }

    fn incarnation(&mut self, rank: Rank) -> Incarnation {
        self.peer(rank).incarnation()
    }

    #[inline]
    fn mismatch(&self, rank: Rank) -> Option<Error> {
        let ours = Description::new(self.node.layout.geometry_words());
        ours.mismatch(rank, &Description::of(&self.node.memory, rank))
    }
}
