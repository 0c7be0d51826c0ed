//! One-sided access to the windows at the ends of the MPBs.
//!
//! Unlike the protocol's own lines, those of a window may pass from one writer to the next. So each
//! write first drops whatever copy of its lines this rank may have cached.

use crate::memory::layout::WORD;
use crate::platform::{Location, Memory};
use crate::protocol::remote_memory::{Access, Lock, RemoteMemory};
use crate::protocol::{Attachment, ChannelTable, Local, Progress, Step};
use crate::{Error, Port, Rank};

impl<M: Memory, P: Port, T: ChannelTable> Local<M, P, T> {
    #[inline]
    fn address(&self, access: &Access, len: usize) -> Result<M::Location, Error> {
        self.check_attached()?;
        let at = self.node.layout.window(access.rank).plus(access.offset as usize);
        Ok(self.node.lines().locate(at, len))
    }
}

impl<M: Memory, P: Port, T: ChannelTable> RemoteMemory for Local<M, P, T> {
    #[inline]
    fn step_put(&mut self, access: &mut Access, bytes: &[u8]) -> Step<()> {
        let at = self.address(access, bytes.len())?;
        self.node.lines().take_over(at, bytes.len());
        self.node.lines().put(at, bytes);
        Ok(Progress::Done(()))
    }

    #[inline]
    fn step_get(&mut self, access: &mut Access, into: &mut [u8]) -> Step<()> {
        self.node.lines().get(self.address(access, into.len())?, into);
        Ok(Progress::Done(()))
    }

    #[inline]
    fn step_write_flag(&mut self, access: &mut Access, value: u32, bytes: &[u8]) -> Step<()> {
        let at = self.address(access, WORD + bytes.len())?;
        self.node.lines().take_over(at, WORD + bytes.len());
        if !bytes.is_empty() {
            self.node.lines().stage(at, WORD, bytes);
        }
        self.node.lines().signal(at, value);
        self.node.notify_endpoint(access.rank);
        Ok(Progress::Done(()))
    }

    #[inline]
    fn step_read_flag(&mut self, access: &mut Access, into: &mut [u8]) -> Step<u32> {
        let at = self.address(access, WORD + into.len())?;
        let value = self.node.lines().poll(at);
        if !into.is_empty() {
            self.node.lines().staged(at, WORD, into);
        }
        Ok(Progress::Done(value))
    }

    fn has_claim(&mut self, lock: Lock) -> Result<bool, Error> {
        self.check_attached().map(|()| self.is_in_queue(lock))
    }

    fn ahead(&mut self, lock: Lock) -> Option<Rank> {
        self.rank_ahead(lock)
    }

    fn step_lock(&mut self, lock: Lock) -> Step<()> {
        self.check_attached()?;
        self.queue_for(lock)
    }

    fn unlock(&mut self, lock: Lock) {
        if self.check_attached().is_ok() {
            self.leave_queue(lock);
        }
    }

    fn update_counter(&mut self, owner: Rank, update: impl FnOnce(u32) -> u32) -> Option<u32> {
        self.update_share(owner, update)
    }
}
