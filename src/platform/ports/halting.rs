//! The port of a core that halts until an interrupt.

#![allow(unsafe_code)]

use core::cell::Cell;
use core::fmt;
use core::num::NonZeroU64;
use core::task::Waker;

use super::Clock;
use crate::platform::WrongCore;
use crate::platform::handlers::Handlers;
use crate::{Instant, Interruptible, Port, Rank, Wait};

/// How a core interrupts another, and waits to be interrupted.
///
/// # Safety
///
/// No handler that calls [`Doorbell::answer`] may run on this core during `masked`, except inside `halt`; nor may a
/// handler or a task that uses [calls](crate::calls), an [inbox](crate::delivery::Inbox) or a router. `masked` and
/// `halt` must keep the compiler from moving memory accesses across them. `is_masked` is true wherever `halt` would
/// unmask an interrupt that the caller has masked.
pub unsafe trait Interrupts {
    /// Raises the doorbell interrupt on the core of `rank`, once it can see all earlier stores.
    /// [`doorbell_barrier`](super::doorbell_barrier) sees to that.
    fn raise(&self, rank: Rank);

    /// Runs `section` with this core's interrupts masked, then puts the mask back as it was.
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R;

    /// Whether this core's interrupts are masked, as in a handler or inside `masked`. A wait then
    /// spins, and `halt` is not called.
    fn is_masked(&self) -> bool;

    /// Halts until an interrupt is pending, lets its handler run, and masks interrupts again.
    ///
    /// # Safety
    ///
    /// Interrupts are masked, and it does no harm to take one here.
    unsafe fn halt(&self);
}

/// The wakers that a doorbell holds at once.
const WAKERS: usize = 8;

/// Where one core's interrupt handler leaves word for that core's [`Halting`] port.
///
/// Only that core touches it, so masking interrupts is lock enough and no compare-and-swap is needed.
#[derive(Default)]
pub struct Doorbell {
    /// Counts the rings, and wraps.
    rings: Cell<u32>,
    wakers: [Cell<Option<Waker>>; WAKERS],
    /// The slot that was filled the longest ago.
    oldest: Cell<usize>,
    /// When the wakers are woken even with no ring.
    alarm: Cell<Option<Instant>>,
    handlers: Handlers,
}

// SAFETY: the cells are reached only through unsafe functions, whose callers promise
// that all accesses are on one core and never interrupt each other.
unsafe impl Sync for Doorbell {}

impl Doorbell {
    /// A doorbell that has not rung.
    pub const fn new() -> Self {
        Doorbell {
            rings: Cell::new(0),
            wakers: [const { Cell::new(None) }; WAKERS],
            oldest: Cell::new(0),
            alarm: Cell::new(None),
            handlers: Handlers::new(),
        }
    }

    /// Runs the [handlers](Interruptible::with_handler), ends the current or next sleep of each clone
    /// of the port, and wakes their wakers. Call it from the doorbell's interrupt handler, after
    /// acknowledging the interrupt.
    ///
    /// # Safety
    ///
    /// It runs on the doorbell's own core, and nothing that uses this doorbell interrupts it.
    pub unsafe fn answer(&self) {
        self.handlers.run();
        self.rings.set(self.rings.get().wrapping_add(1));
        self.wake();
    }

    /// Wakes the futures whose deadline has come. Call it from the timer's interrupt handler, after
    /// acknowledging the interrupt. An executor that idles in [`Port::sleep`] can do without.
    ///
    /// # Safety
    ///
    /// As for [`answer`](Self::answer).
    pub unsafe fn answer_alarm(&self, clock: &impl Clock) {
        match self.alarm.get() {
            Some(alarm) if clock.now() < alarm => clock.set_alarm(alarm),
            Some(_) => {
                self.alarm.set(None);
                self.rings.set(self.rings.get().wrapping_add(1));
                self.wake();
            }
            None => {}
        }
    }

    fn wake(&self) {
        self.wakers.iter().filter_map(Cell::take).for_each(Waker::wake);
    }

    /// The earlier of the alarm and `deadline`.
    fn alarm_by(&self, deadline: Instant) -> Instant {
        self.alarm.get().map_or(deadline, |alarm| alarm.min(deadline))
    }

    fn holds(&self, waker: &Waker) -> bool {
        self.wakers.iter().any(|slot| {
            let held = slot.take();
            let is_same = held.as_ref().is_some_and(|held| held.will_wake(waker));
            slot.set(held);
            is_same
        })
    }

    /// Keeps `waker` for the next ring, and returns the one that had to make room.
    fn keep(&self, waker: Waker) -> Option<Waker> {
        let slot = self.oldest.get() % WAKERS;
        self.oldest.set(slot + 1);
        self.wakers[slot].replace(Some(waker))
    }
}

impl fmt::Debug for Doorbell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Doorbell").finish_non_exhaustive()
    }
}

/// A [`Port`] that spins briefly, then halts the core until its doorbell or its alarm interrupts.
/// Where the caller has masked interrupts, it goes on spinning and leaves them masked.
///
/// Clones share the doorbell, and each hears every ring, in a sleep or by its waker. The doorbell holds eight
/// wakers. A ninth wakes the oldest early, so with more than eight waiting tasks they poll.
#[derive(Clone, Debug)]
pub struct Halting<I, C> {
    doorbell: &'static Doorbell,
    rings_seen: u32,
    interrupts: I,
    clock: C,
    spins: u32,
    is_in_one_address_space: bool,
    home: Rank,
    core: Option<fn(&I) -> usize>,
}

impl<I: Interrupts, C: Clock> Halting<I, C> {
    /// The port of the core that owns `doorbell`.
    ///
    /// # Safety
    ///
    /// Unless it [can tell](Self::on_core) where it is, the port and its clones sleep, take wakers and
    /// [mask](Interruptible::masked) only on that core, so calls, inboxes and routers stay there too.
    pub const unsafe fn new(doorbell: &'static Doorbell, interrupts: I, clock: C) -> Self {
        Halting {
            doorbell,
            rings_seen: 0,
            interrupts,
            clock,
            spins: 256,
            is_in_one_address_space: false,
            home: Rank(0),
            core: None,
        }
    }

    /// Lets the port tell where it is: its own core is the one on which `core` gives `home`. On any other, a wait
    /// spins, and calls, inboxes and routers give [`Error::WrongCore`](crate::Error::WrongCore). A kernel whose
    /// threads migrate should always say this.
    ///
    /// # Safety
    ///
    /// `core` gives `home` on no other core.
    #[must_use]
    pub const unsafe fn on_core(mut self, home: Rank, core: fn(&I) -> usize) -> Self {
        (self.home, self.core) = (home, Some(core));
        self
    }

    /// Sets how many polls find nothing before the core halts; the default is 256. Use next to none
    /// where virtual cores outnumber real ones.
    #[must_use]
    pub const fn with_spins(mut self, spins: u32) -> Self {
        self.spins = spins;
        self
    }

    /// Lets tasks hand buffers over to the other ranks that say this.
    ///
    /// # Safety
    ///
    /// All those ranks run one kernel, at the same addresses, behind coherent caches.
    #[must_use]
    pub const unsafe fn in_one_address_space(mut self) -> Self {
        self.is_in_one_address_space = true;
        self
    }

    /// Runs `section`, which may touch the doorbell, masked. It does not run on another core.
    #[inline]
    fn at_home<R>(&self, section: impl FnOnce() -> R) -> Option<R> {
        self.interrupts.masked(|| self.is_home().then(section))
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
        if self.interrupts.is_masked() {
            // A waker is the kernel's own code, and may take the very lock that masks interrupts.
            // So only a sleeper that cannot do without has the wakers woken.
            if wait.needs_waker {
                self.at_home(|| self.doorbell.wake());
            }
            return core::hint::spin_loop();
        }
        let rings = self.at_home(|| {
            if self.doorbell.rings.get() == self.rings_seen {
                if let Some(deadline) = wait.deadline {
                    self.clock.set_alarm(self.doorbell.alarm_by(deadline));
                }
                // SAFETY: interrupts are masked, and they were not when the sleep began.
                unsafe { self.interrupts.halt() };
                // A handler may have switched threads, and this one have come back on another core.
                self.is_home().then_some(())?;
                // SAFETY: interrupts are masked again, on the doorbell's core.
                unsafe { self.doorbell.answer_alarm(&self.clock) };
            }
            Some(self.doorbell.rings.get())
        });
        self.rings_seen = rings.flatten().unwrap_or(self.rings_seen);
    }

    #[inline]
    fn linger(&mut self, idle_polls: u32) -> bool {
        core::hint::spin_loop();
        idle_polls < self.spins
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        // The executor's clone, wake and drop run outside the masked section.
        let mut waker = Some(waker.clone());
        let evicted = self.at_home(|| {
            let new = waker.take_if(|waker| !self.doorbell.holds(waker))?;
            self.doorbell.keep(new)
        });
        // On another core it is woken at once, so that its future polls.
        evicted.unwrap_or(waker).into_iter().for_each(Waker::wake);
    }

    fn wake_at(&mut self, deadline: Instant) -> bool {
        let set = || {
            let alarm = self.doorbell.alarm_by(deadline);
            self.doorbell.alarm.set(Some(alarm));
            self.clock.set_alarm(alarm);
        };
        self.at_home(set).is_some()
    }

    #[inline]
    fn is_home(&self) -> bool {
        self.core.is_none_or(|core| core(&self.interrupts) == self.home.index())
    }
}

// SAFETY: all clones are at home on one core, where `Interrupts::masked` keeps handlers, and so any other
// task, out.
unsafe impl<I, C> Interruptible for Halting<I, C>
where
    I: Interrupts + Clone + Send + Sync,
    C: Clock + Clone + Send + Sync,
{
    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        self.interrupts.masked(section)
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        let masked = |change: &dyn Fn()| self.at_home(change).unwrap_or_else(|| WrongCore.abort());
        self.doorbell.handlers.with(masked, &|| self.masked(handler), body)
    }

    fn address_space(&self) -> Option<NonZeroU64> {
        self.is_in_one_address_space.then_some(NonZeroU64::MIN)
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use std::boxed::Box;
    use std::sync::Arc;
    use std::task::Wake;

    use super::*;
    use crate::Source;

    /// A core that takes its own doorbell's interrupt at once, and counts its halts.
    #[derive(Default)]
    struct Core {
        doorbell: Doorbell,
        is_masked: Cell<bool>,
        halts: Cell<u32>,
        nanos: Cell<u64>,
        alarm: Cell<Option<Instant>>,
    }

    // SAFETY: nothing interrupts a test.
    unsafe impl Interrupts for &Core {
        fn raise(&self, _: Rank) {
            // SAFETY: one thread uses the doorbell.
            unsafe { self.doorbell.answer() };
        }

        fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
            let before = self.is_masked.replace(true);
            (section(), self.is_masked.set(before)).0
        }

        fn is_masked(&self) -> bool {
            self.is_masked.get()
        }

        unsafe fn halt(&self) {
            self.halts.update(|halts| halts + 1);
        }
    }

    impl Clock for &Core {
        fn now(&self) -> Instant {
            Instant::from_nanos(self.nanos.get())
        }

        fn set_alarm(&self, deadline: Instant) {
            self.alarm.set(Some(deadline));
        }
    }

    fn port() -> Halting<&'static Core, &'static Core> {
        let core: &Core = Box::leak(Box::default());
        // SAFETY: one thread uses the port.
        unsafe { Halting::new(&core.doorbell, core, core) }
    }

    #[derive(Default)]
    struct Task(AtomicU32);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    /// How often each task is woken before a ring, and in all, if each gives its waker `times`.
    fn wakes<const TASKS: usize>(times: usize) -> [[u32; TASKS]; 2] {
        let (port, tasks) = (port(), [(); TASKS].map(|()| Arc::<Task>::default()));
        for waker in tasks.clone().map(Waker::from) {
            let mut clone = port.clone();
            (0..times).for_each(|_| clone.wake_on_ring(&waker));
        }
        let count = || tasks.each_ref().map(|task| task.0.load(Relaxed));
        let before = count();
        port.ring(Rank(0));
        [before, count()]
    }

    #[test]
    fn a_ring_ends_one_sleep_of_each_clone() {
        let (port, wait) = (port(), Wait::new("a test", Source::Any));
        let mut clones = [port.clone(), port.clone()];
        port.ring(Rank(0));
        for halts in [0, 2] {
            clones.iter_mut().for_each(|clone| clone.sleep(&wait));
            assert_eq!(port.interrupts.halts.get(), halts);
        }
    }

    #[test]
    fn a_masked_sleep_never_halts_and_wakes_wakers_only_for_an_executor() {
        let (mut port, task) = (port(), Arc::<Task>::default());
        let (core, wait) = (port.clock, Wait::new("a test", Source::Any));
        port.wake_on_ring(&task.clone().into());
        for (needs_waker, wakes) in [(false, 0), (true, 1)] {
            let wait = Wait { needs_waker, ..wait }.ending_by(Instant::from_nanos(10));
            core.masked(|| port.sleep(&wait));
            assert_eq!((core.halts.get(), core.alarm.get()), (0, None));
            assert_eq!(task.0.load(Relaxed), wakes);
        }
        port.sleep(&wait);
        assert_eq!(core.halts.get(), 1);
    }

    #[test]
    fn a_ring_wakes_the_waker_of_each_clone() {
        assert_eq!(wakes::<WAKERS>(3), [[0; WAKERS], [1; WAKERS]]);
    }

    #[test]
    fn the_earliest_deadline_wakes_a_waker_whatever_sleeps_meanwhile() {
        let (mut port, task, at) = (port(), Arc::<Task>::default(), Instant::from_nanos);
        let core = port.clock;
        port.wake_on_ring(&task.clone().into());
        assert!(port.wake_at(at(20)) && port.wake_at(at(30)));
        for (now, end, wakes) in [(10, 10, 0), (19, 40, 0), (20, 40, 1)] {
            core.nanos.set(now);
            port.sleep(&Wait::new("a test", Source::Any).ending_by(at(end)));
            assert_eq!((core.alarm.get(), task.0.load(Relaxed)), (Some(at(20)), wakes));
        }
    }

    #[test]
    fn a_waker_that_has_to_make_room_is_woken() {
        assert_eq!(wakes::<10>(1), [[1, 1, 0, 0, 0, 0, 0, 0, 0, 0], [1; 10]]);
    }
}
