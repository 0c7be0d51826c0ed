//! The seam through which shared memory is read and written.

use core::sync::atomic::Ordering;

use super::CacheLine;
use crate::{Exit, Rank};

/// A byte in an MPB. It holds no pointer, so it means the same to every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Whose MPB.
    pub rank: Rank,
    /// Bytes from the start of that MPB.
    pub offset: u32,
}

impl Address {
    /// The address `bytes` further on.
    #[inline]
    pub(crate) const fn plus(self, bytes: usize) -> Address {
        Address { rank: self.rank, offset: self.offset + bytes as u32 }
    }
}

/// What a line is [prefetched](Memory::prefetch) for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// It is only a hint, and changes nothing that code can see.
    Read,
    /// It claims the line, and counts as a write: it may store anything in the word. So mpb asks for it
    /// only in a word that it owns, and that nobody will read.
    Write,
}

/// One rank's view of all the MPBs.
///
/// [`Direct`](super::Direct) is the one for real hardware. A simulator or a model checker puts
/// its own in that place and runs the same protocol. An access past
/// [`mpb_len`](Memory::mpb_len) is a bug in mpb, and may panic.
pub trait Memory {
    /// The bytes in the MPB of `rank`; 0 if there is none.
    fn mpb_len(&self, rank: Rank) -> usize;

    /// Whether a launcher zeroed the memory before the job and marks each rank that ends.
    fn is_supervised(&self) -> bool;

    /// Called as the endpoint of `rank` is dropped, for what its peers are told. `None` writes nothing,
    /// as suits a copy that a forked process has inherited.
    fn exit(&self, rank: Rank) -> Option<Exit> {
        let _ = rank;
        Some(Exit::Left)
    }

    /// Tells this job's memory from any other that a program has at the same time. Clones give the
    /// same number. With the default, [`give_back`](crate::Endpoint::give_back) cannot tell jobs apart.
    fn identity(&self) -> usize {
        0
    }

    /// What the lines of this rank's cache are like. The default promises nothing.
    #[inline(always)]
    fn cache_line(&self) -> CacheLine {
        CacheLine::Unknown
    }

    /// Loads an aligned word.
    fn load(&self, at: Address, order: Ordering) -> u32;

    /// Stores an aligned word.
    fn store(&self, at: Address, value: u32, order: Ordering);

    /// Copies bytes out, at any alignment, in no particular order.
    fn read(&self, at: Address, into: &mut [u8]);

    /// Copies bytes in, at any alignment, in no particular order.
    fn write(&self, at: Address, bytes: &[u8]);

    /// Orders accesses as [`core::sync::atomic::fence`] does.
    fn fence(&self, order: Ordering);

    /// Makes this rank's writes to the lines that these bytes lie in visible to all.
    fn flush(&self, at: Address, len: usize);

    /// Drops this rank's cached copies of the lines that these bytes lie in.
    fn invalidate(&self, at: Address, len: usize);

    /// Starts to fetch the cache line of this aligned word, which will soon be used.
    #[inline(always)]
    fn prefetch(&self, at: Address, intent: Intent) {
        let _ = (at, intent);
    }

    /// The same memory, for a run of accesses that all go to the MPB of `rank`. It may find that
    /// MPB once for all of them.
    #[inline(always)]
    fn focus(&self, rank: Rank) -> impl Memory {
        let _ = rank;
        self
    }

    /// The same memory, for a run of accesses that all go to the `len` bytes of the line at `at`, and
    /// the address that the line has in it. It may check their bounds once for all of them.
    #[inline(always)]
    fn focus_line(&self, at: Address, len: usize) -> (impl Memory, Address) {
        let _ = len;
        (self, at)
    }
}

impl<M: Memory + ?Sized> Memory for &M {
    fn mpb_len(&self, rank: Rank) -> usize {
        M::mpb_len(self, rank)
    }

    fn is_supervised(&self) -> bool {
        M::is_supervised(self)
    }

    fn exit(&self, rank: Rank) -> Option<Exit> {
        M::exit(self, rank)
    }

    fn identity(&self) -> usize {
        M::identity(self)
    }

    #[inline(always)]
    fn cache_line(&self) -> CacheLine {
        M::cache_line(self)
    }

    fn load(&self, at: Address, order: Ordering) -> u32 {
        M::load(self, at, order)
    }

    fn store(&self, at: Address, value: u32, order: Ordering) {
        M::store(self, at, value, order);
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        M::read(self, at, into);
    }

    fn write(&self, at: Address, bytes: &[u8]) {
        M::write(self, at, bytes);
    }

    fn fence(&self, order: Ordering) {
        M::fence(self, order);
    }

    fn flush(&self, at: Address, len: usize) {
        M::flush(self, at, len);
    }

    fn invalidate(&self, at: Address, len: usize) {
        M::invalidate(self, at, len);
    }

    fn prefetch(&self, at: Address, intent: Intent) {
        M::prefetch(self, at, intent);
    }
}
