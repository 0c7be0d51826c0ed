//! The seam through which a doorbell interrupts a core that is busy.

#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;
use core::num::NonZeroU64;
use core::ops::{Deref, DerefMut};

use super::port::Port;
use crate::Error;
use crate::on_drop::OnDrop;

/// A [`Port`] whose doorbell interrupts its rank, as [calls](crate::calls) and
/// [delivery](crate::delivery) need. [`Halting`](crate::ports::Halting), the hosted port and the
/// simulator's are such ports.
///
/// # Safety
///
/// While a `masked` section of this port or of a clone runs, no other one starts, unless that
/// section itself starts it. Each section sees all that the earlier ones wrote. A section in which the
/// port is not [at home](Port::is_home) does not count. What [`address_space`](Self::address_space) says is true.
pub unsafe trait Interruptible: Port + Clone + Send + Sync {
    /// Runs `section` with the doorbell's interrupt masked, then puts the mask back as it was.
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R;

    /// Runs `body`. Meanwhile each ring of this rank's doorbell has `handler` run, masked, as soon
    /// as the mask allows. Several rings may share one run.
    ///
    /// Only `serving` needs it. With the default, a program that calls `serving` does not compile:
    ///
    /// ```compile_fail,E0080
    /// # #[derive(Clone)]
    /// # struct Polled;
    /// # impl mpb::Port for Polled { fn now(&self) -> mpb::Instant { todo!() } }
    /// unsafe impl mpb::Interruptible for Polled {
    ///     fn masked<R>(&self, section: impl FnOnce() -> R) -> R { section() }
    /// }
    /// mpb::Interruptible::with_handler(&Polled, &|| (), || ());
    /// ```
    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        let _ = (handler, body);
        const { panic!("`serving` needs a port that implements `Interruptible::with_handler`") }
    }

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

/// That a port is not [at home](Port::is_home).
pub(crate) struct WrongCore;

impl WrongCore {
    #[cold]
    pub fn panic(self) -> ! {
        panic!(
            "this handle belongs to another core, so the thread that uses it must be pinned there"
        )
    }

    /// Panics twice, where unwinding would free what the other core still uses.
    #[cold]
    pub fn abort(self) -> ! {
        let _again = OnDrop(|| WrongCore.panic());
        self.panic()
    }

    #[inline]
    pub fn rule_out(port: &impl Port) {
        if !port.is_home() {
            WrongCore.panic();
        }
    }
}

impl From<WrongCore> for Error {
    fn from(_: WrongCore) -> Self {
        Error::WrongCore
    }
}

/// What a rank shares with its own interrupt handler. It is reached only with interrupts masked,
/// so the handler never finds it in use, and nothing needs compare-and-swap.
#[repr(C)]
pub(crate) struct Masked<P, T> {
    usage: Cell<Usage>,
    port: P,
    value: UnsafeCell<T>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Free,
    /// A holder is running the user's code, which may hold the value in turn.
    Lent,
    Held,
}

// SAFETY: the value and its usage are reached only inside `masked`, whose sections never overlap.
unsafe impl<P: Interruptible, T: Send> Sync for Masked<P, T> {}

impl<P: Interruptible, T> Masked<P, T> {
    #[cfg_attr(any(for_size, for_speed), inline(always))]
    pub fn new(port: P, value: T) -> Self {
        Masked { usage: Cell::new(Usage::Free), port, value: UnsafeCell::new(value) }
    }

    pub fn port(&self) -> &P {
        &self.port
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// `access` runs the user's code only through [`Held::lend`], as that might come here again. It does not
    /// run on another core, where the mask keeps nobody out.
    #[cfg_attr(for_speed, inline(always))]
    pub fn try_with<R>(
        &self,
        access: impl FnOnce(&mut Held<'_, P, T>) -> R,
    ) -> Result<R, WrongCore> {
        self.port.masked(
            #[cfg_attr(for_speed, inline(always))]
            || {
                self.port.is_home().then_some(()).ok_or(WrongCore)?;
                let before = self.usage.replace(Usage::Held);
                assert!(before != Usage::Held, "a handler ran while masked");
                Ok(access(&mut Held { masked: self, before, stays_on_its_thread: PhantomData }))
            },
        )
    }

    /// As `try_with`, for a caller that has no way to report an error.
    #[inline]
    pub fn with<R>(&self, access: impl FnOnce(&mut Held<'_, P, T>) -> R) -> R {
        self.try_with(access).unwrap_or_else(|error| error.panic())
    }

    /// As `with`, but `access` gets nothing if this call is nested or on another core, and may let go of the
    /// value early.
    #[inline]
    pub fn with_if_free<R>(&self, access: impl FnOnce(Option<Held<'_, P, T>>) -> R) -> R {
        self.port.masked(move || {
            access((self.port.is_home() && self.usage.get() == Usage::Free).then(|| {
                self.usage.set(Usage::Held);
                Held { masked: self, before: Usage::Free, stays_on_its_thread: PhantomData }
            }))
        })
    }
}

/// The value of a [`Masked`], inside a masked section.
pub(crate) struct Held<'m, P, T> {
    masked: &'m Masked<P, T>,
    before: Usage,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl<P, T> Held<'_, P, T> {
    /// Whether the user's code has come here from inside [`lend`](Self::lend).
    pub fn is_nested(&self) -> bool {
        self.before == Usage::Lent
    }

    /// Runs the user's `code`, and `on_panic` if that unwinds.
    #[cfg_attr(for_speed, inline(always))]
    pub fn lend<R>(&mut self, code: impl FnOnce() -> R, on_panic: impl Fn(&mut T)) -> R {
        let usage = &self.masked.usage;
        usage.set(Usage::Lent);
        let unwinding = OnDrop(|| (usage.set(Usage::Held), on_panic(self)).1);
        let result = code();
        core::mem::forget(unwinding);
        usage.set(Usage::Held);
        result
    }
}

impl<P, T> Deref for Held<'_, P, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: as in `deref_mut`.
        unsafe { &*self.masked.value.get() }
    }
}

impl<P, T> DerefMut for Held<'_, P, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: only this section's thread gets here, and any other holder on it is inside `lend`.
        unsafe { &mut *self.masked.value.get() }
    }
}

impl<P, T> Drop for Held<'_, P, T> {
    fn drop(&mut self) {
        self.masked.usage.set(self.before);
    }
}
