//! Where the MPBs are in one rank's address space.
#![expect(unsafe_code)]

use core::sync::atomic::AtomicU32;

use crate::{Exit, Rank};

/// Finds each rank's MPB. Each must start on a line.
///
/// [`Adjacent`] serves MPBs that follow one another, and an array of slices those that do not.
///
/// # Safety
///
/// A rank's MPB is the same each time and for each clone. It stays where it is when the map moves, for
/// as long as the map or a clone lives.
pub unsafe trait Map {
    /// The MPB of `rank`; empty if there is none.
    fn mpb(&self, rank: Rank) -> &[AtomicU32];

    /// Where the MPB of `rank` starts, if there is one.
    #[inline]
    fn start(&self, rank: Rank) -> *const AtomicU32 {
        self.mpb(rank).as_ptr()
    }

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
    /// A whole number of words.
    bytes_each: usize,
}

impl<'a> Adjacent<'a> {
    /// Divides `region` into MPBs of `mpb_size` bytes.
    pub const fn new(region: &'a [AtomicU32], mpb_size: usize) -> Self {
        Adjacent { region, bytes_each: mpb_size - mpb_size % size_of::<u32>() }
    }

    /// The MPB of `rank`, for as long as the region lives.
    #[inline]
    pub(crate) fn get(self, rank: Rank) -> &'a [AtomicU32] {
        let len = self.bytes_each / size_of::<u32>();
        let rest = self.region.get(rank.index().wrapping_mul(len)..).unwrap_or_default();
        rest.get(..len).unwrap_or_default()
    }
}

// SAFETY: the region is borrowed.
unsafe impl Map for Adjacent<'_> {
    #[inline]
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        self.get(rank)
    }

    #[inline]
    fn start(&self, rank: Rank) -> *const AtomicU32 {
        self.region.as_ptr().wrapping_byte_add(rank.index().wrapping_mul(self.bytes_each))
    }
}

impl core::fmt::Debug for Adjacent<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Adjacent").field("region", &self.region.as_ptr_range()).finish()
    }
}

// SAFETY: the MPBs are borrowed.
unsafe impl<const RANKS: usize> Map for [&[AtomicU32]; RANKS] {
    #[inline]
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        self.get(rank.index()).copied().unwrap_or_default()
    }
}
