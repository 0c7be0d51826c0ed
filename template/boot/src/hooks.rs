//! Functions of the kernel's that the interrupt handlers call, on any core and with interrupts masked.

use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use core::{mem, ptr};

/// Comes once an IPI has been acknowledged.
pub static IPI: Hook = Hook::new();
/// Comes for an NMI, which only x86_64 has.
pub static NMI: Hook = Hook::new();
/// Comes last in each handler but an NMI's, so it may switch to another thread. Cortex-M does not have it.
pub static HANDLER_END: Hook = Hook::new();

/// Null, or a `fn()`.
pub struct Hook(AtomicPtr<()>);

impl Hook {
    const fn new() -> Self {
        Hook(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn set(&self, function: fn()) {
        self.0.store(function as *mut (), SeqCst);
    }

    pub(crate) fn run(&self) {
        let function = self.0.load(SeqCst);
        // SAFETY: it is null, which is `None`, or what `set` was given.
        if let Some(function) = unsafe { mem::transmute::<*mut (), Option<fn()>>(function) } {
            function();
        }
    }
}
