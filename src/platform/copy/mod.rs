//! Copies between private and shared memory.
//!
//! A peer may write shared bytes at any moment, so no copy here is a plain `memcpy`: each is made
//! of `AtomicU32` accesses, of volatile ones, or of assembly that the compiler cannot see into.
#![expect(unsafe_code)]

pub(super) mod device;
#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable;
#[cfg(any(test, not(target_arch = "x86_64")))]
mod scalar;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use core::sync::atomic::{AtomicU8, AtomicU32};

#[cfg(not(target_arch = "x86_64"))]
pub(super) use portable::Copier;
#[cfg(target_arch = "x86_64")]
pub(super) use x86_64::Copier;

/// Bytes of shared memory. They are only pointed to, and never accessed as `AtomicU8`.
#[derive(Clone, Copy)]
pub(super) struct Span<'a>(&'a [AtomicU8]);

impl<'a> Span<'a> {
    /// The `len` bytes at `offset` in `mpb`. Panics if they are not all inside it.
    #[inline]
    pub(super) fn new(mpb: &'a [AtomicU32], offset: usize, len: usize) -> Self {
        // SAFETY: an `AtomicU32` is four initialised bytes of interior-mutable memory.
        let bytes = unsafe { core::slice::from_raw_parts(mpb.as_ptr().cast(), size_of_val(mpb)) };
        Span(&bytes[offset..offset.wrapping_add(len)])
    }

    #[inline(always)]
    fn start(self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }
}
