//! What one-sided access needs from whatever reaches the ranks' windows.

use super::Step;
use crate::{Error, Rank};

/// One access to a window. The rank exists, and the bytes lie inside the window.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub rank: Rank,
    /// Bytes from the start of the window. For a flag, that is the start of a line.
    pub offset: u32,
    /// Zero at the first step, and from then on the transport's own, to note how far it has got.
    pub progress: u64,
}

/// One of the two locks that each rank has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// The program's.
    User(Rank),
    /// The one that guards the rank's counter.
    Counter(Rank),
}

impl Lock {
    pub fn owner(self) -> Rank {
        let (Lock::User(owner) | Lock::Counter(owner)) = self;
        owner
    }
}

/// Reaches the windows, locks and counters. No method waits.
///
/// Each step of an access is given the same arguments again, and a write is done only once it has
/// landed. An access to this rank's own window is done in its first step.
pub trait RemoteMemory {
    fn step_put(&mut self, access: &mut Access, bytes: &[u8]) -> Step<()>;

    fn step_get(&mut self, access: &mut Access, into: &mut [u8]) -> Step<()>;

    /// Writes `bytes` after the flag's word, then the word, and wakes the window's owner.
    fn step_write_flag(&mut self, access: &mut Access, value: u32, bytes: &[u8]) -> Step<()>;

    /// Reads the flag's word, then the bytes after it.
    fn step_read_flag(&mut self, access: &mut Access, into: &mut [u8]) -> Step<u32>;

    /// Whether this rank holds `lock` or is queueing for it.
    fn has_claim(&mut self, lock: Lock) -> Result<bool, Error>;

    /// Another rank that holds `lock` or comes before this one in its queue. One that is gone, if
    /// there is such a one.
    fn ahead(&mut self, lock: Lock) -> Option<Rank>;

    /// Joins the queue if this rank is not in it, and is done once it holds the lock.
    fn step_lock(&mut self, lock: Lock) -> Step<()>;

    /// Lets go of the lock, or leaves its queue.
    fn unlock(&mut self, lock: Lock);

    /// Replaces the counter of `owner`, whose lock this rank holds, and returns what it was.
    /// `None`, and no change, to tell that the count was lost with the owner.
    fn update_counter(&mut self, owner: Rank, update: impl FnOnce(u32) -> u32) -> Option<u32>;
}
