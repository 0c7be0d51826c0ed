//! Memory as a static, and memory that is lent at run time.
#![expect(unsafe_code)]

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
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
