//! What stands in for a core's interrupt mask, where a thread stands in for the interrupt.

use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

std::thread_local! {
    /// Its address names the thread.
    static THREAD: u8 = const { 0 };
}

/// A lock that its holder can take again.
#[derive(Debug, Default)]
pub(super) struct Mask {
    lock: Mutex<()>,
    /// A thread only asks whether this is its own name, which it alone writes, so it needs no order.
    holder: AtomicUsize,
}

impl Mask {
    #[inline]
    pub fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        struct Leave<'m>(&'m AtomicUsize);
        impl Drop for Leave<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.store(0, Relaxed);
            }
        }
        let thread = THREAD.with(|name| ptr::from_ref(name).addr());
        let _held = (self.holder.load(Relaxed) != thread).then(|| {
            let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
            self.holder.store(thread, Relaxed);
            (Leave(&self.holder), guard)
        });
        section()
    }
}
