//! Shared memory as a static.
#![expect(unsafe_code)]

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU32;

/// Zeroed bytes that start on the largest line.
#[repr(C, align(128))]
pub(crate) struct Region<const BYTES: usize>(UnsafeCell<[u8; BYTES]>);

// SAFETY: the bytes are only ever handed out as atomics.
unsafe impl<const BYTES: usize> Sync for Region<BYTES> {}

impl<const BYTES: usize> Region<BYTES> {
    pub const fn new() -> Self {
        Region(UnsafeCell::new([0; BYTES]))
    }

    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the bytes are aligned, initialised and interior-mutable, and live as long as `self`.
        unsafe { core::slice::from_raw_parts(self.0.get().cast(), BYTES / size_of::<u32>()) }
    }
}
