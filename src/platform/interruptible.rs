//! The seam through which a doorbell interrupts a core that is busy.

#![allow(unsafe_code)]

use core::cell::RefCell;
use core::num::NonZeroU64;

use super::port::Port;

/// A [`Port`] whose doorbell interrupts its rank, as [calls](crate::calls) and
/// [delivery](crate::delivery) need. [`Halting`](crate::ports::Halting), the hosted port and the
/// simulator's are such ports.
///
/// # Safety
///
/// While a `masked` section of this port or of a clone runs, no other one starts, unless that
/// section itself starts it. Each section sees all that the earlier ones wrote. What
/// [`address_space`](Self::address_space) says is true.
pub unsafe trait Interruptible: Port + Clone + Send + Sync {
    /// Runs `section` with the doorbell's interrupt masked, then puts the mask back as it was.
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R;

    /// Runs `body`. Meanwhile each ring of this rank's doorbell has `handler` run, masked, as soon
    /// as the mask allows. Several rings may share one run.
    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R;

    /// Whether a [`sleep`](Port::sleep) now would let in no interrupt that is masked. A caller that
    /// waits for other cores spins unless this says so, which the default never does.
    #[inline]
    fn may_sleep(&self) -> bool {
        false
    }

    /// Names this rank's address space, if it may share that with other ranks. Two ranks may give the
    /// same name only if they run one program, at the same addresses, behind coherent caches.
    fn address_space(&self) -> Option<NonZeroU64> {
        None
    }
}

/// What a rank shares with its own interrupt handler. It is reached only with interrupts masked,
/// so the handler never finds it in use, and nothing needs compare-and-swap.
pub(crate) struct Masked<P, T> {
    port: P,
    value: RefCell<T>,
}

// SAFETY: the value is reached only inside `masked`, whose sections never overlap.
unsafe impl<P: Interruptible, T: Send> Sync for Masked<P, T> {}

impl<P: Interruptible, T> Masked<P, T> {
    pub fn new(port: P, value: T) -> Self {
        Masked { port, value: RefCell::new(value) }
    }

    #[inline]
    pub fn port(&self) -> &P {
        &self.port
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// Masks interrupts for a `section` that uses the value several times, with other code between.
    #[inline]
    pub fn section<R>(&self, section: impl FnOnce(Section<'_, T>) -> R) -> R {
        self.port.masked(|| section(Section(&self.value)))
    }

    #[inline]
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        self.section(|section| section.with(access))
    }
}

/// Shows that interrupts are masked.
pub(crate) struct Section<'s, T>(&'s RefCell<T>);

impl<T> Section<'_, T> {
    /// `access` runs none of the user's code, which might come here again.
    #[inline]
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        // `borrow_mut` would bring formatting code for its panic.
        let Ok(mut value) = self.0.try_borrow_mut() else { panic!("a handler ran while masked") };
        access(&mut value)
    }
}
