//! MPBs that a core reaches with its own loads and stores.

use core::sync::atomic::{self, AtomicU32, Ordering};

use super::copy::{Copier, Span, device};
use super::{Address, Cache, CacheLine, Coherent, Map, Memory};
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
    pub fn with_widest_copies(self) -> Self {
        Direct { copier: Copier::widest(), ..self }
    }
}

impl<M: Map, C: Cache> Direct<M, C> {
    #[inline]
    fn word(&self, at: Address) -> &AtomicU32 {
        &self.map.mpb(at.rank)[at.offset as usize / size_of::<u32>()]
    }

    /// For a hint, which needs no check of bounds.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn pointer(&self, at: Address) -> *const AtomicU32 {
        self.map.mpb(at.rank).as_ptr().wrapping_byte_add(at.offset as usize)
    }

    /// Extends an ordering to device memory: after a load, before a store, or with a fence.
    #[inline(always)]
    fn order_device(order: Ordering) {
        if C::DEVICE && !matches!(order, Ordering::Relaxed) {
            device::barrier();
        }
    }

    #[inline]
    fn span(&self, at: Address, len: usize) -> Span<'_> {
        Span::new(self.map.mpb(at.rank), at.offset as usize, len)
    }

    /// The words that hold these bytes. It cannot panic, so it vanishes when the cache ignores it.
    #[inline]
    fn words(&self, at: Address, len: usize) -> &[AtomicU32] {
        let start = at.offset as usize;
        let range = start / size_of::<u32>()..start.wrapping_add(len).div_ceil(size_of::<u32>());
        self.map.mpb(at.rank).get(range).unwrap_or_default()
    }
}

impl<M: Map, C: Cache> Memory for Direct<M, C> {
    fn mpb_len(&self, rank: Rank) -> usize {
        size_of_val(self.map.mpb(rank))
    }

    fn is_supervised(&self) -> bool {
        self.map.is_supervised()
    }

    fn exit(&self, rank: Rank) -> Option<Exit> {
        self.map.exit(rank)
    }

    fn identity(&self) -> usize {
        self.map.mpb(Rank(0)).as_ptr().addr()
    }

    #[inline(always)]
    fn cache_line(&self) -> CacheLine {
        self.cache.line()
    }

    #[inline]
    fn load(&self, at: Address, order: Ordering) -> u32 {
        let value = self.word(at).load(order);
        Self::order_device(order);
        value
    }

    #[inline]
    fn store(&self, at: Address, value: u32, order: Ordering) {
        Self::order_device(order);
        self.word(at).store(value, order);
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn read(&self, at: Address, into: &mut [u8]) {
        if C::DEVICE {
            device::read(self.map.mpb(at.rank), at.offset as usize, into);
        } else {
            self.copier.read(self.span(at, into.len()), into);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn write(&self, at: Address, bytes: &[u8]) {
        if C::DEVICE {
            device::write(self.map.mpb(at.rank), at.offset as usize, bytes);
        } else {
            self.copier.write(self.span(at, bytes.len()), bytes);
        }
    }

    #[inline]
    fn fence(&self, order: Ordering) {
        atomic::fence(order);
        Self::order_device(order);
    }

    #[inline]
    fn flush(&self, at: Address, len: usize) {
        self.cache.flush(self.words(at, len));
    }

    #[inline]
    fn invalidate(&self, at: Address, len: usize) {
        self.cache.invalidate(self.words(at, len));
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn prefetch(&self, at: Address, intent: super::Intent) {
        // Only a coherent cache has a line to take from another core.
        if self.cache.line() == CacheLine::Coherent && !C::DEVICE {
            match intent {
                super::Intent::Read => self.copier.prepare_to_read(self.pointer(at)),
                super::Intent::Write => self.copier.prepare_to_write(self.pointer(at)),
            }
        }
    }

    #[cfg(target_pointer_width = "64")]
    #[inline(always)]
    fn focus(&self, rank: Rank) -> impl Memory {
        use super::focus::{Lent, OneMpb};
        Direct { map: OneMpb(self.map.mpb(rank)), cache: Lent(&self.cache), copier: self.copier }
    }

    #[cfg(target_pointer_width = "64")]
    #[inline(always)]
    fn focus_line(&self, at: Address, len: usize) -> (impl Memory, Address) {
        use super::focus::{Lent, OneMpb};
        let start = at.offset as usize / size_of::<u32>();
        let map = OneMpb(
            &self.map.mpb(at.rank)[start..start.wrapping_add(len.div_ceil(size_of::<u32>()))],
        );
        (Direct { map, cache: Lent(&self.cache), copier: self.copier }, Address { offset: 0, ..at })
    }
}
