//! The ring whose slots are a stamp and an item each.
#![expect(unsafe_code)]

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::doorbell::Doorbell;
use crate::platform::{Direct, RawLocation};
use crate::ring::{Position, Ring};

#[repr(C)]
pub(super) struct Storage<T, const N: usize> {
    /// The receiver's signals. The sender reads them for each item, so they are apart from the credit.
    flag: Padded,
    credit: Padded,
    slots: [Slot<T>; N],
}

/// A word with cache lines of its own, on the architectures that have coherent caches.
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"),
    repr(align(128))
)]
struct Padded(AtomicU32);

#[repr(C)]
struct Slot<T> {
    stamp: AtomicU32,
    item: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: an item is reached only through the one end whose turn it is, so items move and are not shared.
unsafe impl<T: Send, const N: usize> Sync for Storage<T, N> {}

impl<T, const N: usize> Storage<T, N> {
    /// Positions skip the indices from `N` to the next power of two, so that a mask finds a slot.
    const LAP: u32 = N.next_power_of_two() as u32 * Position::SLOT;

    pub const fn new() -> Self {
        Storage {
            flag: Padded(AtomicU32::new(0)),
            credit: Padded(AtomicU32::new(0)),
            slots: [const {
                Slot { stamp: AtomicU32::new(0), item: UnsafeCell::new(MaybeUninit::uninit()) }
            }; N],
        }
    }

    pub fn clear(&mut self) {
        *self.flag.0.get_mut() = 0;
        self.slots.iter_mut().for_each(|slot| *slot.stamp.get_mut() = 0);
    }

    /// Gives credit for all slots, and says where both ends start.
    pub fn open(&self) -> Position {
        // The second lap, as a stamp of 0 says "full" in the first.
        let start = Position::ZERO.plus(Self::LAP);
        self.credit.0.store(start.word(), Relaxed);
        start
    }
}

/// One end's way to its queue and to the other end.
pub(super) struct Typed<'q, T, const N: usize, D> {
    pub storage: &'q Storage<T, N>,
    pub doorbell: D,
}

impl<T, const N: usize, D: Doorbell> Typed<'_, T, N, D> {
    #[inline(always)]
    fn index(position: Position) -> usize {
        (position.word() % Storage::<T, N>::LAP / Position::SLOT) as usize
    }

    /// Where the item lies in a slot that this ring has located.
    #[inline(always)]
    pub fn item(slot: RawLocation) -> *mut MaybeUninit<T> {
        // SAFETY: the location is that of a whole slot.
        UnsafeCell::raw_get(unsafe { &raw const (*slot.as_ptr().cast::<Slot<T>>()).item })
    }

    /// # Safety
    ///
    /// The slots from `first` until `end` are full, and nothing uses them again.
    pub unsafe fn drop_items(&self, mut first: Position, end: Position) {
        while first != end {
            // SAFETY: the caller's promise.
            unsafe { (*Self::item(self.slot(first))).assume_init_drop() };
            first = self.after(first, 1);
        }
    }
}

impl<T, const N: usize, D: Doorbell> Ring for &Typed<'_, T, N, D> {
    type Memory = Direct<[&'static [AtomicU32]; 0]>;

    const SLOT: u32 = Position::SLOT;
    const SLEEPS: bool = D::SLEEPS;

    #[inline(always)]
    fn memory(&self) -> &Self::Memory {
        &Direct::UNMAPPED
    }

    #[inline(always)]
    fn lap(self) -> u32 {
        Storage::<T, N>::LAP
    }

    #[inline(always)]
    fn after(self, position: Position, _: u32) -> Position {
        let is_last = Typed::<T, N, D>::index(position) == N - 1;
        let skipped = if is_last { N.next_power_of_two() - N } else { 0 };
        position.plus((1 + skipped as u32) * Self::SLOT)
    }

    #[inline(always)]
    fn slot(self, position: Position) -> RawLocation {
        let index = Typed::<T, N, D>::index(position);
        // SAFETY: `after` skips each index from `N` on. The ends use it while they borrow the queue.
        unsafe { RawLocation::of(self.storage.slots.as_ptr().add(index).cast()) }
    }

    #[inline(always)]
    fn flag(self) -> RawLocation {
        // SAFETY: the ends use it while they borrow the queue.
        unsafe { RawLocation::of(&self.storage.flag.0) }
    }

    #[inline(always)]
    fn credit(self) -> Option<RawLocation> {
        // SAFETY: as in `flag`.
        Some(unsafe { RawLocation::of(&self.storage.credit.0) })
    }

    #[inline]
    fn light_fence(self) -> bool {
        false
    }

    #[inline]
    fn notify_consumer(self, has_asked: bool) {
        self.notify_producer(has_asked);
    }

    #[inline]
    fn notify_producer(self, has_asked: bool) {
        if has_asked {
            self.doorbell.notify();
        }
    }
}
