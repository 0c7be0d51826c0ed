//! RemoteMemory on any node, and the locks and counters of this one.

use super::job::{Linked, Via};
use crate::link::Datagrams;
use crate::link::pools::PoolStorage;
use crate::protocol::remote_memory::{Access, Lock, RemoteMemory};
use crate::protocol::{Events, Platform, Step, Topology};
use crate::{Error, Port, Rank};

impl<P: Platform, D: Datagrams, S: PoolStorage> Linked<P, D, S> {
    /// An access within the node is done in one step, so it keeps no progress.
    #[inline]
    fn window_of(&mut self, rank: Rank) -> Via<'_, P::Transport, D, S> {
        if self.in_node(rank).is_none() {
            let now = self.port().now();
            self.remote.iter_mut().for_each(|remote| (remote.until_step, remote.now) = (0, now));
        }
        self.via(rank)
    }

    fn lock_in_node(&self, lock: Lock) -> Result<Lock, Error> {
        let owner = self.in_node(lock.owner()).ok_or(Error::NotLocal(lock.owner()))?;
        Ok(if let Lock::User(_) = lock { Lock::User(owner) } else { Lock::Counter(owner) })
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> RemoteMemory for Linked<P, D, S> {
    fn step_put(&mut self, access: &mut Access, bytes: &[u8]) -> Step<()> {
        match self.window_of(access.rank) {
            Via::Mpbs(local, rank) => local.step_put(&mut Access { rank, ..*access }, bytes),
            Via::Link(remote, peer) => remote.step_write(peer.index(), access, None, bytes),
        }
    }

    fn step_get(&mut self, access: &mut Access, into: &mut [u8]) -> Step<()> {
        match self.window_of(access.rank) {
            Via::Mpbs(local, rank) => local.step_get(&mut Access { rank, ..*access }, into),
            Via::Link(remote, peer) => {
                Ok(remote.step_read(peer.index(), access, false, into)?.map(drop))
            }
        }
    }

    fn step_write_flag(&mut self, access: &mut Access, value: u32, bytes: &[u8]) -> Step<()> {
        match self.window_of(access.rank) {
            Via::Mpbs(local, rank) => {
                local.step_write_flag(&mut Access { rank, ..*access }, value, bytes)
            }
            Via::Link(remote, peer) => remote.step_write(peer.index(), access, Some(value), bytes),
        }
    }

    fn step_read_flag(&mut self, access: &mut Access, into: &mut [u8]) -> Step<u32> {
        match self.window_of(access.rank) {
            Via::Mpbs(local, rank) => local.step_read_flag(&mut Access { rank, ..*access }, into),
            Via::Link(remote, peer) => remote.step_read(peer.index(), access, true, into),
        }
    }

    fn has_claim(&mut self, lock: Lock) -> Result<bool, Error> {
        let lock = self.lock_in_node(lock)?;
        self.local.transport_mut().has_claim(lock)
    }

    fn ahead(&mut self, lock: Lock) -> Option<Rank> {
        let lock = self.lock_in_node(lock).ok()?;
        self.local.transport_mut().ahead(lock).map(|rank| self.in_job(rank))
    }

    fn step_lock(&mut self, lock: Lock) -> Step<()> {
        let lock = self.lock_in_node(lock)?;
        self.local.transport_mut().step_lock(lock).map_err(|error| match error {
            Error::Gone(rank) => Error::Gone(self.in_job(rank)),
            other => other,
        })
    }

    fn unlock(&mut self, lock: Lock) {
        if let Ok(lock) = self.lock_in_node(lock) {
            self.local.transport_mut().unlock(lock);
        }
    }

    fn update_counter(&mut self, owner: Rank, update: impl FnOnce(u32) -> u32) -> Option<u32> {
        let owner = self.in_node(owner)?;
        self.local.transport_mut().update_counter(owner, update)
    }
}
