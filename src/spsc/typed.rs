//! The ring whose slots are a stamp and an item each.
#![expect(unsafe_code)]

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;

use super::doorbell::Doorbell;
use crate::memory::lines::Lines;
use crate::platform::{Direct, RawLocation};
use crate::ring::{Position, Ring};

#[repr(C)]
pub(super) struct Storage<T, const N: usize> {
    /// The sender reads the flag for each item, so it lies apart from the credit, which often changes.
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

/// On those architectures, the alignment keeps most small slots within one cache line.
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"),
    repr(align(16))
)]
#[repr(C)]
pub(super) struct Slot<T> {
    pub stamp: AtomicU32,
    pub item: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: an item is reached only through the one end whose turn it is, so items move and are not shared.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T, const N: usize> Storage<T, N> {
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
        (*self.flag.0.get_mut(), *self.credit.0.get_mut()) = (0, 0);
        self.slots.iter_mut().for_each(|slot| *slot.stamp.get_mut() = 0);
    }
}

/// One end's way to its queue and to the other end.
pub(super) struct Typed<'q, T, const N: usize, D> {
    pub storage: &'q Storage<T, N>,
    pub doorbell: D,
}

impl<'q, T, const N: usize, D: Doorbell> Typed<'q, T, N, D> {
    const LAP: u32 = Position::lap_of(N);

    #[inline(always)]
    pub fn typed_slot(&self, position: Position) -> &'q Slot<T> {
        // SAFETY: each position of this ring follows from 0, so its index is under `N`.
        unsafe {
            &*(&raw const self.storage.slots).cast::<Slot<T>>().add(position.index(Self::LAP))
        }
    }

    /// # Safety
    ///
    /// The slots from `first` until `end` are full, and nothing uses them again.
    pub unsafe fn drop_items(&self, mut first: Position, end: Position) {
        while first != end {
            // SAFETY: the caller's promise.
            unsafe { (*self.typed_slot(first).item.get()).assume_init_drop() };
            first = self.after(first);
        }
    }
}

impl<T> Slot<T> {
    #[inline]
    pub fn location(&self) -> RawLocation {
        locate(&self.stamp)
    }
}

#[inline]
pub(super) fn locate(word: &AtomicU32) -> RawLocation {
    // SAFETY: the ends only load and store such a word, and only while they borrow the queue.
    unsafe { RawLocation::of(word) }
}

impl<T, const N: usize, D: Doorbell> Ring for &Typed<'_, T, N, D> {
    type Memory = Direct<[&'static [AtomicU32]; 0]>;

    const SLOT: u32 = Position::SLOT;
    const SLEEPS: bool = D::SLEEPS;

    #[inline]
    fn lines(&self) -> Lines<'_, Self::Memory> {
        Lines(&Direct::UNMAPPED)
    }

    #[inline]
    fn lap(self) -> u32 {
        Typed::<T, N, D>::LAP
    }

    #[inline(always)]
    fn after(self, position: Position) -> Position {
        position.after_among(N, Typed::<T, N, D>::LAP)
    }

    #[inline(always)]
    fn slot(self, position: Position) -> RawLocation {
        self.typed_slot(position).location()
    }

    #[inline]
    fn flag(self) -> RawLocation {
        locate(&self.storage.flag.0)
    }

    #[inline]
    fn credit(self) -> RawLocation {
        locate(&self.storage.credit.0)
    }

    #[inline]
    fn notify(self) {
        self.doorbell.notify();
    }
}
