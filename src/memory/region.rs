//! Memory as a static, and memory that is lent at run time.
#![expect(unsafe_code)]

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;

/// Bytes for a static, which start on the largest line.
#[repr(C, align(128))]
#[derive(Debug)]
pub struct Region<const BYTES: usize>(UnsafeCell<[u8; BYTES]>);

// SAFETY: the bytes are only ever handed out as atomics.
unsafe impl<const BYTES: usize> Sync for Region<BYTES> {}

impl<const BYTES: usize> Region<BYTES> {
    /// One that is all zeros, unless its section is not loaded.
    #[expect(clippy::new_without_default, reason = "it is made only as a static")]
    pub const fn new() -> Self {
        Region(UnsafeCell::new([0; BYTES]))
    }

    pub(crate) const fn words(&self) -> &[AtomicU32] {
        // SAFETY: the bytes are aligned, initialised and interior-mutable, and live as long as `self`.
        unsafe { core::slice::from_raw_parts(self.0.get().cast(), BYTES / size_of::<u32>()) }
    }
}

/// Puts `count` values in the start of `room`, at their alignment, and leaves the rest of it. They are never dropped.
pub(crate) fn fill<'r, T>(
    room: &mut &'r mut [MaybeUninit<u8>],
    count: usize,
    mut value: impl FnMut() -> T,
) -> Option<&'r mut [T]> {
    let padding = room.as_ptr().addr().wrapping_neg() % align_of::<T>();
    let bytes = room.split_off_mut(..padding.checked_add(count.checked_mul(size_of::<T>())?)?)?;
    // SAFETY: the bytes are aligned and long enough, any will do for what is uninitialised, and each value is
    // written before it is taken for one.
    unsafe {
        let start = bytes.as_mut_ptr().add(padding).cast::<MaybeUninit<T>>();
        let places = core::slice::from_raw_parts_mut(start, count);
        places.iter_mut().for_each(|place| _ = place.write(value()));
        Some(places.assume_init_mut())
    }
}
