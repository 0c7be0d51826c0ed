//! What a holder of a whole lane keeps for all its peers.
#![expect(unsafe_code)]

use core::mem::{ManuallyDrop, MaybeUninit, needs_drop};
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

/// An array of `RANKS` values or, where that is 0, a slice that is lent for good. The C library learns the
/// number of ranks at run time, and so has one copy of the code for all.
#[repr(C)]
pub(crate) union Peers<T, const RANKS: usize> {
    array: ManuallyDrop<[T; RANKS]>,
    lent: NonNull<[T]>,
}

// SAFETY: it owns its values either way.
unsafe impl<T: Send, const RANKS: usize> Send for Peers<T, RANKS> {}

impl<T, const RANKS: usize> Peers<T, RANKS> {
    /// The room for the values. Once all are written, and if `RANKS` is not 0, `place` is initialised.
    #[inline]
    pub fn room(place: &mut MaybeUninit<Self>) -> &mut [MaybeUninit<T>; RANKS] {
        const { assert!(!needs_drop::<T>()) };
        // SAFETY: each field of a `repr(C)` union lies at its start.
        unsafe { &mut *place.as_mut_ptr().cast() }
    }
}

impl<T> Peers<T, 0> {
    /// # Safety
    ///
    /// The memory of `values` is never used for anything else.
    pub unsafe fn lent(values: &mut [T]) -> Self {
        Peers { lent: values.into() }
    }
}

impl<T, const RANKS: usize> Deref for Peers<T, RANKS> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `RANKS` says which field was written.
        unsafe { if RANKS == 0 { self.lent.as_ref() } else { &*self.array } }
    }
}

impl<T, const RANKS: usize> DerefMut for Peers<T, RANKS> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { if RANKS == 0 { self.lent.as_mut() } else { &mut *self.array } }
    }
}
