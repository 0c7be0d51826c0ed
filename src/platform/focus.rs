//! The parts of a [`Direct`](super::Direct) that has found one MPB, for a run of accesses to it.

use core::sync::atomic::AtomicU32;

use super::{Cache, CacheLine, Map};
use crate::Rank;

pub(super) struct OneMpb<'a>(pub &'a [AtomicU32]);

impl Map for OneMpb<'_> {
    #[inline(always)]
    fn mpb(&self, _: Rank) -> &[AtomicU32] {
        self.0
    }
}

pub(super) struct Lent<'a, C>(pub &'a C);

impl<C: Cache> Cache for Lent<'_, C> {
    const DEVICE: bool = C::DEVICE;

    #[inline(always)]
    fn line(&self) -> CacheLine {
        self.0.line()
    }

    #[inline(always)]
    fn flush(&self, words: &[AtomicU32]) {
        self.0.flush(words);
    }

    #[inline(always)]
    fn invalidate(&self, words: &[AtomicU32]) {
        self.0.invalidate(words);
    }
}
