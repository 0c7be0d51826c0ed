//! Only a job of one node has hotplug: the link's handshake waits for all its ranks.

use super::job::{Linked, Via};
use crate::link::Datagrams;
use crate::link::pools::PoolStorage;
use crate::memory::header::Incarnation;
use crate::memory::layout::LaneId;
use crate::protocol::{Attachment, Peers, Platform, Route, Topology};
use crate::{Error, Rank};

impl<P: Platform, D: Datagrams, S: PoolStorage> Linked<P, D, S> {
    fn only_node(&mut self) -> Result<&mut P::Transport, Error> {
        match Rank::all(self.ranks()).find(|&rank| self.in_node(rank).is_none()) {
            Some(remote) => Err(Error::NotLocal(remote)),
            None => Ok(self.local.transport_mut()),
        }
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> Attachment for Linked<P, D, S> {
    fn leave(&mut self) -> Result<(), Error> {
        self.only_node()?.leave()
    }

    fn rejoin(&mut self) -> Result<(), Error> {
        self.only_node()?.rejoin()
    }

    fn check_attached(&self) -> Result<(), Error> {
        self.local.transport().check_attached()
    }

    fn incarnation(&mut self, rank: Rank) -> Incarnation {
        match self.via(rank) {
            Via::Mpbs(local, rank) => local.incarnation(rank),
            Via::Link(remote, peer) => {
                Incarnation(remote.peer_state(Route { peer, lane: LaneId::FIRST }).session.0)
            }
        }
    }

    fn mismatch(&self, rank: Rank) -> Option<Error> {
        match self.local.transport().mismatch(self.in_node(rank)?)? {
            Error::Mismatch { field, ours, theirs, .. } => {
                Some(Error::Mismatch { rank, field, ours, theirs })
            }
            other => Some(other),
        }
    }
}
