//! The seam through which a doorbell interrupts a core that is busy.

#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;
use core::num::NonZeroU64;

use super::port::Port;
use crate::on_drop::OnDrop;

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
#[repr(C)]
pub(crate) struct Masked<P, T> {
    is_borrowed: Cell<bool>,
    port: P,
    value: UnsafeCell<T>,
}

// SAFETY: the value and its flag are reached only inside `masked`, whose sections never overlap.
unsafe impl<P: Interruptible, T: Send> Sync for Masked<P, T> {}

impl<P: Interruptible, T> Masked<P, T> {
    #[inline]
    pub fn new(port: P, value: T) -> Self {
        Masked { is_borrowed: Cell::new(false), port, value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn port(&self) -> &P {
        &self.port
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// Masks interrupts for a `section` that uses the value several times, with other code between.
    #[cfg_attr(for_speed, inline(always))]
    pub fn section<R>(&self, section: impl FnOnce(Section<'_, P, T>) -> R) -> R {
        self.port.masked(|| section(Section(self, PhantomData)))
    }

    #[cfg_attr(for_speed, inline(always))]
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        self.section(|section| section.with(access))
    }
}

/// Shows that interrupts are masked, and so stays on its thread.
pub(crate) struct Section<'s, P, T>(&'s Masked<P, T>, PhantomData<*const ()>);

impl<P, T> Section<'_, P, T> {
    /// `access` runs none of the user's code, which might come here again.
    #[cfg_attr(for_speed, inline(always))]
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        let Masked { is_borrowed, value, .. } = self.0;
        assert!(!is_borrowed.get(), "a handler ran while masked");
        is_borrowed.set(true);
        let _end = OnDrop(|| is_borrowed.set(false));
        // SAFETY: only this section's thread gets here, and the flag shows that it is not here already.
        access(unsafe { &mut *value.get() })
    }
}
