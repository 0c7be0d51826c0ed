//! Windows on any node, and the locks and counters of this one.

use super::{Linked, Seat};
use crate::link::remote::{Remote, StreamId};
use crate::link::{Datagrams, Storage};
use crate::memory::layout::LaneId;
use crate::protocol::windows::{Access, Lock, Windows};
use crate::protocol::{Route, Step, Wire};
use crate::{Error, Port, Rank};

/// The way to a window.
enum Way<'l, W, D, S> {
    /// With the access in this node's own ranks. It is done in one step, so its progress is not kept.
    Here(&'l mut W, Access),
    Elsewhere(&'l mut Remote<D, S>, usize),
}

impl<W: Wire, D: Datagrams, S: Storage> Linked<W, D, S> {
    #[inline]
    fn way(&mut self, access: &Access) -> Way<'_, W, D, S> {
        let route = Route { peer: access.rank, lane: LaneId::FIRST };
        by_seat!(self, route => Way::Here(&mut self.local, Access { rank: route.peer, ..*access }), (remote, id) => {
            (self.until_step, remote.now) = (0, self.local.port().now());
            Way::Elsewhere(remote, id.peer)
        })
    }

    fn in_node(&self, lock: Lock) -> Result<Lock, Error> {
        match (self.seats[lock.owner().index()], lock) {
            (Seat::Here(owner), Lock::User(_)) => Ok(Lock::User(owner)),
            (Seat::Here(owner), Lock::Counter(_)) => Ok(Lock::Counter(owner)),
            (Seat::Elsewhere(_), _) => Err(Error::NotLocal(lock.owner())),
        }
    }
}

impl<W: Wire, D: Datagrams, S: Storage> Windows for Linked<W, D, S> {
    fn step_put(&mut self, access: &mut Access, bytes: &[u8]) -> Step<()> {
        match self.way(access) {
            Way::Here(local, mut access) => local.step_put(&mut access, bytes),
            Way::Elsewhere(remote, peer) => remote.step_write(peer, access, None, bytes),
        }
    }

    fn step_get(&mut self, access: &mut Access, into: &mut [u8]) -> Step<()> {
        match self.way(access) {
            Way::Here(local, mut access) => local.step_get(&mut access, into),
            Way::Elsewhere(remote, peer) => {
                Ok(remote.step_read(peer, access, false, into)?.map(drop))
            }
        }
    }

    fn step_write_flag(&mut self, access: &mut Access, value: u32, bytes: &[u8]) -> Step<()> {
        match self.way(access) {
            Way::Here(local, mut access) => local.step_write_flag(&mut access, value, bytes),
            Way::Elsewhere(remote, peer) => remote.step_write(peer, access, Some(value), bytes),
        }
    }

    fn step_read_flag(&mut self, access: &mut Access, into: &mut [u8]) -> Step<u32> {
        match self.way(access) {
            Way::Here(local, mut access) => local.step_read_flag(&mut access, into),
            Way::Elsewhere(remote, peer) => remote.step_read(peer, access, true, into),
        }
    }

    fn has_claim(&mut self, lock: Lock) -> Result<bool, Error> {
        self.local.has_claim(self.in_node(lock)?)
    }

    fn ahead(&mut self, lock: Lock) -> Option<Rank> {
        self.local.ahead(self.in_node(lock).ok()?).map(|rank| self.in_job(rank))
    }

    fn step_lock(&mut self, lock: Lock) -> Step<()> {
        let step = self.local.step_lock(self.in_node(lock)?);
        step.map_err(|error| match error {
            Error::Gone(rank) => Error::Gone(self.in_job(rank)),
            other => other,
        })
    }

    fn unlock(&mut self, lock: Lock) {
        self.in_node(lock).into_iter().for_each(|lock| self.local.unlock(lock));
    }

    fn update_counter(&mut self, owner: Rank, update: impl FnOnce(u32) -> u32) -> Option<u32> {
        self.local.update_counter(self.in_node(Lock::Counter(owner)).ok()?.owner(), update)
    }
}
