//! What a holder of a whole lane keeps for all its peers.
#![expect(unsafe_code)]

use core::mem::{ManuallyDrop, needs_drop};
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
    /// # Safety
    ///
    /// `RANKS` is not 0, and `array` is valid for reads.
    #[inline]
    pub unsafe fn read(array: *const [T; RANKS]) -> Self {
        const { assert!(!needs_drop::<T>() && size_of::<T>() >= size_of::<NonNull<[T]>>()) };
        // SAFETY: the caller's promise. Read as the whole, an unoptimised build makes no copy on the stack.
        unsafe { array.cast::<Self>().read() }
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
