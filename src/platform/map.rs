//! Where the MPBs are in one rank's address space.

use core::sync::atomic::AtomicU32;

use crate::{Exit, Rank};

/// Finds each rank's MPB. Each must start on a line.
///
/// [`Adjacent`] serves MPBs that follow one another, and an array of slices those that do not.
pub trait Map {
    /// The MPB of `rank`; empty if there is none.
    fn mpb(&self, rank: Rank) -> &[AtomicU32];

    /// Whether a launcher zeroed the memory before the job and marks each rank that ends.
    ///
    /// If so, a mark found while attaching is believed.
    fn is_supervised(&self) -> bool {
        false
    }

    /// Called as the endpoint of `rank` is dropped, for what its peers are told. `None` writes nothing,
    /// as suits a copy that a forked process has inherited.
    fn exit(&self, rank: Rank) -> Option<Exit> {
        let _ = rank;
        Some(Exit::Left)
    }
}

/// MPBs of one size that follow one another in one region.
#[derive(Clone, Copy)]
pub struct Adjacent<'a> {
    region: &'a [AtomicU32],
    /// Narrow, so that on 64-bit targets no sum below can overflow and need a check.
    words_each: u32,
}

impl<'a> Adjacent<'a> {
    /// Divides `region` into MPBs of `mpb_size` bytes.
    pub const fn new(region: &'a [AtomicU32], mpb_size: usize) -> Self {
        let words = mpb_size / size_of::<u32>();
        Adjacent {
            region,
            words_each: if words as u32 as usize == words { words as u32 } else { u32::MAX },
        }
    }

    /// The MPB of `rank`, for as long as the region lives.
    #[inline]
    pub(crate) fn get(self, rank: Rank) -> &'a [AtomicU32] {
        let len = self.words_each as usize;
        let start = rank.index().wrapping_mul(len);
        if usize::BITS < 64 {
            // Less code, as it needs no check for overflow.
            let rest = &self.region[start.min(self.region.len())..];
            return rest.get(..len).unwrap_or(&rest[..0]);
        }
        self.region.get(start..start.wrapping_add(len)).unwrap_or_else(|| {
            // A branch, where a conditional move would delay every access.
            core::hint::cold_path();
            &[]
        })
    }
}

impl Map for Adjacent<'_> {
    #[inline]
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        self.get(rank)
    }
}

impl core::fmt::Debug for Adjacent<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Adjacent").field("region", &self.region.as_ptr_range()).finish()
    }
}

impl<const RANKS: usize> Map for [&[AtomicU32]; RANKS] {
    #[inline]
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        self.get(rank.index()).copied().unwrap_or_default()
    }
}
