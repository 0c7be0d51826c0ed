//! The seam through which shared memory is read and written.

use core::fmt::Debug;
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

/// A byte in an MPB, in the form that one [`Memory`] reaches fastest.
pub trait Location: Copy + Debug + Eq + Send + Sync + Unpin + 'static {
    /// The byte that lies `bytes` further on.
    #[must_use]
    fn plus(self, bytes: usize) -> Self;
}

impl Location for Address {
    #[inline]
    fn plus(self, bytes: usize) -> Address {
        Address { rank: self.rank, offset: self.offset + bytes as u32 }
    }
}

/// What a line is [prefetched](Memory::prefetch) for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Other cores may keep their copies.
    Read,
    /// They give them up.
    Write,
}

/// One rank's view of all the MPBs.
///
/// [`Direct`](super::Direct) is the one for real hardware: give that your own [`Map`](super::Map) or [`Cache`](super::Cache).
/// The simulator and the model checks put theirs in its place, and run the same protocol.
pub trait Memory {
    /// A pointer for real memory, and an [`Address`] for one that checks each access.
    #[doc(hidden)]
    type Location: Location;

    /// Where the MPB of `rank` starts.
    ///
    /// # Safety
    ///
    /// The result, and what is made from it, is given only to this memory and its clones, and only for
    /// accesses within [`mpb_len`](Memory::mpb_len) bytes of it.
    #[expect(unsafe_code)]
    #[doc(hidden)]
    unsafe fn mpb(&self, rank: Rank) -> Self::Location;

    /// Tells two memories apart whose locations may be equal.
    #[doc(hidden)]
    fn identity(&self) -> usize {
        0
    }

    /// The bytes in the MPB of `rank`; 0 if there is none.
    #[doc(hidden)]
    fn mpb_len(&self, rank: Rank) -> usize;

    /// Whether a launcher zeroed the memory before the job and marks each rank that ends.
    #[doc(hidden)]
    fn is_supervised(&self) -> bool;

    /// Called as the endpoint of `rank` is dropped, for what its peers are told. `None` writes nothing,
    /// as suits a copy that a forked process has inherited.
    #[doc(hidden)]
    fn exit(&self, rank: Rank) -> Option<Exit> {
        let _ = rank;
        Some(Exit::Left)
    }

    /// What the lines of this rank's cache are like. The default promises nothing.
    #[doc(hidden)]
    fn cache_line(&self) -> CacheLine {
        CacheLine::Unknown
    }

    /// Loads an aligned word.
    #[doc(hidden)]
    fn load(&self, at: Self::Location, order: Ordering) -> u32;

    /// Stores an aligned word.
    #[doc(hidden)]
    fn store(&self, at: Self::Location, value: u32, order: Ordering);

    /// Copies bytes out, at any alignment, in no particular order.
    #[doc(hidden)]
    fn read(&self, at: Self::Location, into: &mut [u8]);

    /// Copies bytes in, at any alignment, in no particular order.
    #[doc(hidden)]
    fn write(&self, at: Self::Location, bytes: &[u8]);

    /// Orders accesses as [`core::sync::atomic::fence`] does.
    #[doc(hidden)]
    fn fence(&self, order: Ordering);

    /// Makes this rank's writes to the lines that these bytes lie in visible to all.
    #[doc(hidden)]
    fn flush(&self, at: Self::Location, len: usize);

    /// Drops this rank's cached copies of the lines that these bytes lie in.
    #[doc(hidden)]
    fn invalidate(&self, at: Self::Location, len: usize);

    /// Starts to fetch a line that will soon be used. It is only a hint, and changes nothing that code
    /// can see.
    #[inline]
    #[doc(hidden)]
    fn prefetch(&self, at: Self::Location, intent: Intent) {
        let _ = (at, intent);
    }
}
