//! Lets a simulated core pass for `Send` and `Sync`, as a program that takes interrupts needs.
#![expect(unsafe_code)]

use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr;

std::thread_local! {
    /// Its address names the thread.
    static THREAD: u8 = const { 0 };
}

#[inline]
fn this_thread() -> usize {
    THREAD.with(|name| ptr::from_ref(name).addr())
}

/// A value that panics if any thread but the one that made it uses it, and leaks if one drops it.
pub(super) struct Confined<T> {
    value: ManuallyDrop<T>,
    thread: usize,
}

// SAFETY: only one thread ever reaches the value.
unsafe impl<T> Send for Confined<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Confined<T> {}

impl<T> Confined<T> {
    pub fn new(value: T) -> Self {
        Confined { value: ManuallyDrop::new(value), thread: this_thread() }
    }
}

impl<T> Deref for Confined<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        assert!(self.thread == this_thread(), "a simulated core was used on another thread");
        &self.value
    }
}

impl<T: Clone> Clone for Confined<T> {
    fn clone(&self) -> Self {
        Confined::new(T::clone(self))
    }
}

impl<T> Drop for Confined<T> {
    fn drop(&mut self) {
        if self.thread == this_thread() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
