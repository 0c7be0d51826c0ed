//! A kernel's port, with a ring.

use core::num::NonZeroU64;
use core::task::Waker;

use super::ring::Ring;
use crate::platform::event::Event;
use crate::{Instant, Interruptible, Port, Rank, Wait};

/// A [`Port`] that keeps its rank's events in a [`Ring`]. Attach with it in the port's place.
///
/// Its clones share the ring, so halves, inboxes and calls are traced too. It takes no lock.
#[derive(Clone, Debug)]
pub struct Traced<'r, P> {
    port: P,
    ring: Ring<'r>,
    masked: fn(&P, &dyn Fn()),
}

impl<'r, P: Port> Traced<'r, P> {
    /// Masks interrupts for each event, so that handlers may use mpb too.
    pub fn new(port: P, ring: Ring<'r>) -> Self
    where
        P: Interruptible,
    {
        Traced { port, ring, masked: |port, section| port.masked(section) }
    }

    /// For a port that cannot mask. An interrupt handler that uses a clone may garble the trace.
    pub fn unmasked(port: P, ring: Ring<'r>) -> Self {
        Traced { port, ring, masked: |_, section| section() }
    }
}

impl<P: Port> Port for Traced<'_, P> {
    #[inline]
    fn now(&self) -> Instant {
        self.port.now()
    }

    fn ring(&self, rank: Rank) {
        self.trace(Event::Doorbell(rank));
        self.port.ring(rank);
    }

    fn sleep(&mut self, wait: &Wait) {
        self.trace(Event::Sleep);
        self.trace(Event::Wait(wait.peer));
        self.port.sleep(wait);
        self.trace(Event::End);
    }

    #[inline]
    fn linger(&mut self, idle_polls: u32) -> bool {
        self.port.linger(idle_polls)
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        self.port.wake_on_ring(waker);
    }

    fn wake_at(&mut self, deadline: Instant) -> bool {
        self.port.wake_at(deadline)
    }

    #[inline]
    fn is_home(&self) -> bool {
        self.port.is_home()
    }

    #[inline]
    fn light_fence(&self) -> bool {
        self.port.light_fence()
    }

    fn heavy_fence(&self) {
        self.port.heavy_fence();
    }

    #[inline]
    fn is_traced(&self) -> bool {
        true
    }

    #[inline(never)]
    fn trace(&self, event: Event<'_>) {
        // The ring has one writer at a time, which only its own core's mask sees to.
        let record = || self.port.is_home().then(|| self.ring.record(event, || self.port.now()));
        (self.masked)(&self.port, &|| _ = record());
    }
}

#[expect(unsafe_code)]
// SAFETY: it and its clones mask as the port inside does.
unsafe impl<P: Interruptible> Interruptible for Traced<'_, P> {
    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        self.port.masked(section)
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        self.port.with_handler(handler, body)
    }

    #[inline]
    fn may_sleep(&self) -> bool {
        self.port.may_sleep()
    }

    fn address_space(&self) -> Option<NonZeroU64> {
        self.port.address_space()
    }
}
