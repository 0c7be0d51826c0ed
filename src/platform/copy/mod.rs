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

use core::sync::atomic::AtomicU8;

#[cfg(not(target_arch = "x86_64"))]
pub(super) use portable::Copier;
#[cfg(target_arch = "x86_64")]
pub(super) use x86_64::Copier;

/// Bytes of shared memory. They are only pointed to, and never accessed as `AtomicU8`.
#[derive(Clone, Copy)]
pub(super) struct Span<'a>(&'a [AtomicU8]);

impl Span<'_> {
    /// # Safety
    /// The `len` bytes at `start` lie in words of shared memory that outlive the span.
    #[inline]
    pub(super) unsafe fn new(start: *const AtomicU8, len: usize) -> Self {
        // SAFETY: such words are initialised and interior-mutable.
        Span(unsafe { core::slice::from_raw_parts(start, len) })
    }

    #[inline]
    fn start(self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }
}
