//! MPBs that a core reaches with its own loads and stores.
#![expect(unsafe_code)]

use core::slice;
use core::sync::atomic::{self, AtomicU32, Ordering};

use super::copy::{Copier, Span, device};
use super::{Cache, CacheLine, Coherent, Location, Map, Memory};
use crate::{Exit, Rank};

/// The [`Memory`] of real hardware: a [`Map`] of the MPBs, and the [`Cache`] in front of them.
#[derive(Clone, Copy, Debug)]
pub struct Direct<M, C = Coherent> {
    map: M,
    cache: C,
    copier: Copier,
}

impl<M: Map> Direct<M> {
    /// Coherent MPBs, copied to and from with general-purpose registers only.
    pub fn new(map: M) -> Self {
        Direct { map, cache: Coherent, copier: Copier::without_vectors() }
    }

    /// Puts a cache that is not coherent in front of the MPBs.
    pub fn with_cache<C: Cache>(self, cache: C) -> Direct<M, C> {
        Direct { map: self.map, cache, copier: self.copier }
    }

    /// Copies with the widest vector registers that pay. Only a process may assume that it has any.
    #[cfg(feature = "hosted")]
    #[doc(hidden)]
    pub fn with_widest_copies(self) -> Self {
        Direct { copier: Copier::widest(), ..self }
    }
}

impl Direct<[&'static [AtomicU32]; 0]> {
    /// Coherent memory that has no MPBs, for a ring that lies elsewhere.
    pub(crate) const UNMAPPED: Self = Direct { map: [], cache: Coherent, copier: Copier::PLAIN };
}

/// The [`Location`] of a [`Direct`] memory. Whoever makes one vouches for each access through it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawLocation(*const AtomicU32);

// SAFETY: what it points to is shared memory, which is made for several threads.
unsafe impl Send for RawLocation {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawLocation {}

impl RawLocation {
    /// # Safety
    ///
    /// The result is used only for accesses to `word`, and only while that lives.
    #[inline]
    pub(crate) unsafe fn of(word: *const AtomicU32) -> RawLocation {
        RawLocation(word)
    }

    #[inline]
    pub(crate) fn word<'m>(self) -> &'m AtomicU32 {
        // SAFETY: the maker of the location has vouched for it.
        unsafe { &*self.0 }
    }

    /// The words that hold `len` bytes from here, and the offset of this byte in the first.
    #[inline]
    fn words<'m>(self, len: usize) -> (&'m [AtomicU32], usize) {
        let offset = self.0.addr() % size_of::<u32>();
        let count = offset.wrapping_add(len).div_ceil(size_of::<u32>());
        // SAFETY: the bytes lie in an MPB, which is made of whole words.
        (unsafe { slice::from_raw_parts(self.0.byte_sub(offset), count) }, offset)
    }
}

impl Location for RawLocation {
    #[inline]
    fn plus(self, bytes: usize) -> Self {
        RawLocation(self.0.wrapping_byte_add(bytes))
    }
}

impl<M: Map, C: Cache> Direct<M, C> {
    /// Extends an ordering to device memory: after a load, before a store, or with a fence.
    #[inline]
    fn order_device(order: Ordering) {
        if C::DEVICE && !matches!(order, Ordering::Relaxed) {
            device::barrier();
        }
    }
}

impl<M: Map, C: Cache> Memory for Direct<M, C> {
    type Location = RawLocation;

    #[inline]
    unsafe fn mpb(&self, rank: Rank) -> RawLocation {
        RawLocation(self.map.start(rank))
    }

    fn mpb_len(&self, rank: Rank) -> usize {
        size_of_val(self.map.mpb(rank))
    }

    fn is_supervised(&self) -> bool {
        self.map.is_supervised()
    }

    fn exit(&self, rank: Rank) -> Option<Exit> {
        self.map.exit(rank)
    }

    #[inline]
    fn cache_line(&self) -> CacheLine {
        self.cache.line()
    }

    #[inline]
    fn load(&self, at: RawLocation, order: Ordering) -> u32 {
        // SAFETY: the maker of the location has vouched for it.
        let value = unsafe { &*at.0 }.load(order);
        Self::order_device(order);
        value
    }

    #[inline]
    fn store(&self, at: RawLocation, value: u32, order: Ordering) {
        Self::order_device(order);
        // SAFETY: as in `load`.
        unsafe { &*at.0 }.store(value, order);
    }

    #[inline]
    fn read(&self, at: RawLocation, into: &mut [u8]) {
        if C::DEVICE {
            let (words, offset) = at.words(into.len());
            device::read(words, offset, into);
        } else {
            // SAFETY: as in `load`.
            self.copier.read(unsafe { Span::new(at.0.cast(), into.len()) }, into);
        }
    }

    #[inline]
    fn write(&self, at: RawLocation, bytes: &[u8]) {
        if C::DEVICE {
            let (words, offset) = at.words(bytes.len());
            device::write(words, offset, bytes);
        } else {
            // SAFETY: as in `load`.
            self.copier.write(unsafe { Span::new(at.0.cast(), bytes.len()) }, bytes);
        }
    }

    #[inline]
    fn fence(&self, order: Ordering) {
        atomic::fence(order);
        Self::order_device(order);
    }

    #[inline]
    fn flush(&self, at: RawLocation, len: usize) {
        self.cache.flush(at.words(len).0);
    }

    #[inline]
    fn invalidate(&self, at: RawLocation, len: usize) {
        self.cache.invalidate(at.words(len).0);
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    fn prefetch(&self, at: RawLocation, intent: super::Intent) {
        // Only a coherent cache has a line to take from another core.
        if self.cache.line() == CacheLine::Coherent && !C::DEVICE {
            match intent {
                super::Intent::Read => self.copier.prepare_to_read(at.0),
                super::Intent::Write => self.copier.prepare_to_write(at.0),
            }
        }
    }
}
