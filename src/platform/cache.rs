//! What stands between a core and the MPBs.

use core::sync::atomic::AtomicU32;

/// How long a cache's lines are, and how they move between the cache and the MPBs.
///
/// Attaching refuses a length that does not divide the geometry's line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CacheLine {
    /// No line needs maintenance: the hardware keeps the caches coherent, or there are none.
    Coherent,
    /// Lines of so many bytes. Each write-back and each fill is one indivisible transfer, so a
    /// flag can share one flush and one invalidation with the payload in its line.
    Whole(usize),
    /// Lines of so many bytes, which may move a word at a time, in any order. Once another core has seen part of a
    /// write-back, the rest must land before that core writes the line back.
    Torn(usize),
    /// As `Torn`, with a length that mpb cannot check.
    Unknown,
}

impl CacheLine {
    /// Its length, if two ranks could write one such line in a geometry with lines of `line_size`.
    #[inline]
    pub(crate) fn misfit(self, line_size: usize) -> Option<usize> {
        match self {
            Self::Whole(bytes) | Self::Torn(bytes) => {
                (!bytes.is_power_of_two() || bytes > line_size).then_some(bytes)
            }
            Self::Coherent | Self::Unknown => None,
        }
    }
}

/// The cache maintenance that a core needs so that others see its writes and it sees theirs.
///
/// Each call covers every cache line that `words` touch. The geometry's line must be no smaller
/// than the cache's.
pub trait Cache {
    /// Whether the MPBs are device memory, which takes only aligned 32-bit accesses. Flags
    /// there are ordered by the architecture's barrier for devices.
    const DEVICE: bool = false;

    /// What this cache's lines are like. The default promises nothing.
    #[inline]
    fn line(&self) -> CacheLine {
        CacheLine::Unknown
    }

    /// Writes the lines back, and returns once other cores can see them.
    fn flush(&self, words: &[AtomicU32]);

    /// Drops the lines, after all earlier loads and before all later ones.
    ///
    /// An instruction that also writes back will do. Use one if threads that preempt each other share a rank
    /// through its [halves](crate::halves). Only in that case can a line be dirty here.
    fn invalidate(&self, words: &[AtomicU32]);
}

/// Caches that the hardware keeps coherent, or normal memory with no cache at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coherent;

impl Cache for Coherent {
    #[inline]
    fn line(&self) -> CacheLine {
        CacheLine::Coherent
    }

    #[inline]
    fn flush(&self, _: &[AtomicU32]) {}

    #[inline]
    fn invalidate(&self, _: &[AtomicU32]) {}
}

/// An uncached window onto a device, such as on-chip SRAM behind a 32-bit bus.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncached;

impl Cache for Uncached {
    const DEVICE: bool = true;

    #[inline]
    fn line(&self) -> CacheLine {
        CacheLine::Coherent
    }

    #[inline]
    fn flush(&self, _: &[AtomicU32]) {}

    #[inline]
    fn invalidate(&self, _: &[AtomicU32]) {}
}
