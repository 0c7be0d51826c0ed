//! The port of a core that halts until an interrupt.

#![allow(unsafe_code)]

use core::cell::Cell;
use core::fmt;
use core::task::Waker;

use super::Clock;
use crate::{Instant, Port, Rank, Wait};

/// How a core interrupts another, and waits to be interrupted.
///
/// # Safety
///
/// No handler that calls [`Doorbell::answer`] may run on this core during `masked`, except inside
/// `halt`. Both must keep the compiler from moving memory accesses across them.
pub unsafe trait Interrupts {
    /// Raises the doorbell interrupt on the core of `rank`, once it can see all earlier stores.
    fn raise(&self, rank: Rank);

    /// Runs `section` with this core's interrupts masked, then puts the mask back as it was.
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R;

    /// Halts until an interrupt is pending, lets its handler run, and masks interrupts again.
    ///
    /// # Safety
    ///
    /// Interrupts are masked, and it does no harm to take one here.
    unsafe fn halt(&self);
}

/// Where one core's interrupt handler leaves word for that core's [`Halting`] port.
///
/// Only that core touches it, so masking interrupts is lock enough and no compare-and-swap is needed.
#[derive(Default)]
pub struct Doorbell {
    has_rung: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

// SAFETY: the cells are reached only through `answer` and `Halting::new`, whose callers promise
// that all accesses are on one core and never interrupt each other.
unsafe impl Sync for Doorbell {}

impl Doorbell {
    /// A doorbell that has not rung.
    pub const fn new() -> Self {
        Doorbell { has_rung: Cell::new(false), waker: Cell::new(None) }
    }

    /// Ends the port's current or next sleep, and wakes its waker. Call it from the doorbell's
    /// interrupt handler, after acknowledging the interrupt.
    ///
    /// # Safety
    ///
    /// It runs on the doorbell's own core, and nothing that uses this doorbell interrupts it.
    pub unsafe fn answer(&self) {
        self.has_rung.set(true);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl fmt::Debug for Doorbell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Doorbell").finish_non_exhaustive()
    }
}

/// A [`Port`] that spins briefly, then halts the core until its doorbell or its alarm interrupts.
///
/// Clones share the doorbell.
#[derive(Clone, Debug)]
pub struct Halting<I, C> {
    doorbell: &'static Doorbell,
    interrupts: I,
    clock: C,
    spins: u32,
}

impl<I: Interrupts, C: Clock> Halting<I, C> {
    /// The port of the core that owns `doorbell`.
    ///
    /// # Safety
    ///
    /// The port and its clones sleep and take wakers only on that core. A sleep lets interrupts in,
    /// so no call may block where the kernel relies on their being masked.
    pub const unsafe fn new(doorbell: &'static Doorbell, interrupts: I, clock: C) -> Self {
        Halting { doorbell, interrupts, clock, spins: 256 }
    }

    /// Sets how many polls find nothing before the core halts; the default is 256. Use next to none
    /// where virtual cores outnumber real ones.
    #[must_use]
    pub const fn with_spins(mut self, spins: u32) -> Self {
        self.spins = spins;
        self
    }
}

impl<I: Interrupts, C: Clock> Port for Halting<I, C> {
    #[inline]
    fn now(&self) -> Instant {
        self.clock.now()
    }

    #[inline]
    fn ring(&self, rank: Rank) {
        self.interrupts.raise(rank);
    }

    fn sleep(&mut self, wait: &Wait) {
        self.interrupts.masked(|| {
            if !self.doorbell.has_rung.get() {
                if let Some(deadline) = wait.deadline {
                    self.clock.set_alarm(deadline);
                }
                // SAFETY: interrupts are masked, and the caller of `new` lets a sleep take them.
                unsafe { self.interrupts.halt() };
            }
            self.doorbell.has_rung.set(false);
        });
    }

    #[inline]
    fn linger(&mut self, idle_polls: u32) -> bool {
        core::hint::spin_loop();
        idle_polls < self.spins
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        // The executor's clone and drop run outside the masked section.
        let waker = Some(waker.clone());
        drop(self.interrupts.masked(|| self.doorbell.waker.replace(waker)));
    }
}
