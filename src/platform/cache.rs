//! What stands between a core and the MPBs.

use core::sync::atomic::AtomicU32;

/// The cache maintenance that a core needs so that others see its writes and it sees theirs.
///
/// Each call covers every cache line that `words` touch. The geometry's line must be no smaller
/// than the cache's.
pub trait Cache {
    /// Whether the MPBs are device memory, which takes only aligned 32-bit accesses.
    const DEVICE: bool = false;

    /// Writes the lines back, and returns once other cores can see them.
    fn flush(&self, words: &[AtomicU32]);

    /// Drops the lines, after all earlier loads and before all later ones.
    ///
    /// They are never dirty, so an instruction that also writes back will do.
    fn invalidate(&self, words: &[AtomicU32]);
}

/// Caches that the hardware keeps coherent, or normal memory with no cache at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coherent;

impl Cache for Coherent {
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
    fn flush(&self, _: &[AtomicU32]) {}

    #[inline]
    fn invalidate(&self, _: &[AtomicU32]) {}
}
