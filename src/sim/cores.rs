//! A simulated core: the memory and the port that an endpoint runs on.

use core::cell::{RefCell, RefMut};
use core::num::NonZeroU64;
use core::ops::{Range, RangeBounds};
use core::sync::atomic::Ordering;
use core::task::Waker;
use core::time::Duration;
use core::{fmt, mem};
use std::boxed::Box;
use std::rc::Rc;
use std::{panic, thread};

use super::caches::SharedMemory;
use super::confined::Confined;
use super::machine::{Activity, CoreState, Machine, NEVER};
use super::{Access, Cause, Counts, Event, Recording, fiber};
use crate::HeapChannels;
use crate::memory::layout::WORD;
use crate::memory::{Address, CacheLine, Location, Memory};
use crate::{Endpoint, Error, Geometry, Instant, Interruptible, Local, Port, Rank, Wait, trace};

/// What an [`Endpoint`] in the simulator runs on. Its [`port`](Endpoint::port) is its [`Core`].
pub type Simulated = Local<Core, Core, HeapChannels>;

/// An interrupt that is pending is taken at one step in this many.
const LATENCY: u64 = 8;

/// What a rank unwinds with when it is stopped from outside.
pub(super) struct Stopped;

/// One rank's core: its [`Memory`], its [`Port`], and its hold on the simulator.
///
/// Each clone hears every ring, in a sleep or by its waker.
#[derive(Clone)]
pub struct Core {
    pub(super) machine: Confined<Rc<RefCell<Machine>>>,
    pub(super) rank: Rank,
    pub(super) recording: Recording,
    /// The count of rings when its last sleep ended.
    rings_at_sleep: u64,
    /// The count of rings when it last took a waker.
    rings_at_waker: u64,
}

impl Core {
    pub(super) fn new(machine: Rc<RefCell<Machine>>, rank: Rank, recording: Recording) -> Self {
        Core {
            machine: Confined::new(machine),
            rank,
            recording,
            rings_at_sleep: 0,
            rings_at_waker: 0,
        }
    }

    /// The rank that runs on it.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// How many times this rank has been [restarted](Event::Restart) after it had started.
    pub fn restarts(&self) -> u32 {
        self.state().starts - 1
    }

    /// What this rank has done so far.
    pub fn counts(&self) -> Counts {
        self.machine.borrow().memory.counts[self.rank.index()]
    }

    /// A number in `range` that the seed decides.
    pub fn random(&self, range: impl RangeBounds<u64>) -> u64 {
        self.machine.borrow_mut().rng.u64(range)
    }

    /// Has `event` strike after `delay`. With no delay, it strikes before this returns.
    ///
    /// # Panics
    /// If the event names a rank or bytes that do not exist.
    #[track_caller]
    pub fn after(&self, delay: Duration, event: Event) {
        self.machine.borrow_mut().schedule(delay, event);
        self.step();
    }

    /// Does nothing for `time`, as if it computed. That is how a program is charged for its
    /// computation under a [model](super::Sim::with_model). Its [handlers](Interruptible::with_handler) run
    /// meanwhile, unless it is masked.
    pub fn pause(&self, time: Duration) {
        if self.state().handlers.is_empty() || !self.may_sleep() {
            return self.after(Duration::ZERO, Event::Stall(self.rank, time));
        }
        let (end, mut core) = (self.now() + time, self.clone());
        while self.now() < end {
            core.sleep(&Wait::new("pause", self.rank.into()).ending_by(end));
        }
    }

    /// Has a deadlock report and a timeline say `call`, if there is one, for this rank's calls from now
    /// on. A library on top of mpb uses this to speak of the call that its own user made.
    #[doc(hidden)]
    pub fn name_calls(&self, call: Option<&'static str>) {
        self.state().outer_call = call;
    }

    /// Joins the job as this core's rank. See [`Endpoint::attach`].
    pub fn attach(
        &self,
        geometry: Geometry,
        timeout: Duration,
    ) -> Result<Endpoint<Simulated>, Error> {
        geometry.check()?;
        let table = HeapChannels::new(geometry);
        Endpoint::attach(self.clone(), table, geometry, self.rank, self.clone(), timeout)
    }

    /// As [`attach`](Self::attach), but waits for nobody. See [`Endpoint::join`].
    pub fn join(&self, geometry: Geometry) -> Result<Endpoint<Simulated>, Error> {
        geometry.check()?;
        let table = HeapChannels::new(geometry);
        Endpoint::join(self.clone(), table, geometry, self.rank, self.clone())
    }

    pub(super) fn state(&self) -> RefMut<'_, CoreState> {
        RefMut::map(self.machine.borrow_mut(), |machine| &mut machine.cores[self.rank.index()])
    }

    /// Comes before all that other ranks could notice, and lets them run now and then, or an
    /// interrupt that is pending. Says whether this rank is still alive.
    fn step(&self) -> bool {
        let is_pending = {
            let state = self.state();
            state.has_pending_interrupt() && !state.is_masked
        };
        if is_pending && self.random(..LATENCY) == 0 {
            self.take_interrupts();
        }
        self.answer_alarm();
        self.step_uninterrupted()
    }

    fn answer_alarm(&self) {
        let now = self.machine.borrow().now;
        let mut state = self.state();
        if state.alarm <= now {
            state.alarm = NEVER;
            let wakers = mem::take(&mut state.wakers);
            drop(state);
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Runs the handlers until no ring is left that came before they began, unless the core is masked.
    fn take_interrupts(&self) {
        if self.state().is_masked {
            return;
        }
        while self.state().has_pending_interrupt() && self.is_running() && !thread::panicking() {
            let handlers = {
                let mut state = self.state();
                state.rings_handled = state.rings;
                state.handlers.clone()
            };
            self.masked_at_once(|| handlers.run());
        }
    }

    /// A program can hand a core to another rank. Its handlers must not run there, or be listed from
    /// there, as one could then be suspended while its stack frame ends.
    fn is_running(&self) -> bool {
        self.machine.borrow().running == self.rank
    }

    fn masked_at_once<R>(&self, section: impl FnOnce() -> R) -> R {
        struct Restore<'c>(&'c Core, bool);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.state().is_masked = self.1;
            }
        }
        let _restore = Restore(self, mem::replace(&mut self.state().is_masked, true));
        section()
    }

    fn step_uninterrupted(&self) -> bool {
        let is_turn_over = self.machine.borrow_mut().step();
        if is_turn_over {
            self.end_turn();
        }
        self.is_alive()
    }

    /// The ranks share a thread, so one that unwinds keeps its turn, lest the others seem to panic.
    fn end_turn(&self) {
        if !thread::panicking() {
            fiber::suspend();
        }
    }

    /// Unwinds a rank that has been stopped, and so returns `false` only to its destructors.
    fn is_alive(&self) -> bool {
        let is_alive = self.state().activity != Activity::Dying;
        if !is_alive && !thread::panicking() {
            panic::resume_unwind(Box::new(Stopped));
        }
        is_alive
    }

    fn fail(&self, cause: Cause) {
        self.machine.borrow_mut().fail(cause);
        self.machine.borrow_mut().stop(self.rank, None);
        self.is_alive();
    }

    /// Takes a step for each line that these bytes lie in, and gives `access` their range in it.
    /// If `tear` does a part of the work first, the rest takes another step.
    fn each_line(
        &self,
        (kind, at, len): (Access, Address, usize),
        tear: Option<fn(&mut SharedMemory, Rank, Address) -> bool>,
        mut access: impl FnMut(&mut SharedMemory, Address, Range<usize>) -> Result<(), Cause>,
    ) {
        if !self.machine.borrow().memory.contains(at, len) {
            return self.fail(Cause::OutOfBounds { rank: self.rank, at, len });
        }
        let (line_size, mut done) = (self.machine.borrow().memory.line_size, 0);
        while done < len && self.step() {
            let here = at.plus(done);
            let end = len.min(done + line_size - (here.offset as usize & (line_size - 1)));
            let is_torn = tear
                .is_some_and(|tear| tear(&mut self.machine.borrow_mut().memory, self.rank, here));
            // A turn would seldom end just here by itself.
            if is_torn && self.random(..4) == 0 {
                self.end_turn();
            }
            if is_torn && !self.step_uninterrupted() {
                return;
            }
            let outcome = access(&mut self.machine.borrow_mut().memory, here, done..end);
            outcome.unwrap_or_else(|cause| self.fail(cause));
            self.machine.borrow_mut().charge(self.rank, kind);
            done = end;
        }
    }

    fn check_alignment(&self, at: Address) {
        if !(at.offset as usize).is_multiple_of(WORD) {
            self.fail(Cause::Misaligned { rank: self.rank, at });
        }
    }
}

/// A core's accesses reach its cache in program order, so orderings and fences change nothing.
impl Memory for Core {
    type Location = Address;

    #[expect(unsafe_code)]
    unsafe fn mpb(&self, rank: Rank) -> Address {
        Address { rank, offset: 0 }
    }

    fn mpb_len(&self, rank: Rank) -> usize {
        let geometry = self.machine.borrow().geometry;
        if rank.index() < geometry.ranks() { geometry.mpb_size() } else { 0 }
    }

    fn is_supervised(&self) -> bool {
        self.machine.borrow().is_supervised
    }

    fn identity(&self) -> usize {
        Rc::as_ptr(&self.machine).addr()
    }

    fn cache_line(&self) -> CacheLine {
        self.machine.borrow().memory.cache_line()
    }

    fn load(&self, at: Address, _: Ordering) -> u32 {
        self.check_alignment(at);
        let mut word = [0; WORD];
        self.read(at, &mut word);
        u32::from_ne_bytes(word)
    }

    fn store(&self, at: Address, value: u32, _: Ordering) {
        self.check_alignment(at);
        self.write(at, &value.to_ne_bytes());
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        self.each_line(
            (Access::Touch, at, into.len()),
            Some(SharedMemory::begin_fill),
            |memory, at, range| {
                memory.read(self.rank, at, &mut into[range]);
                Ok(())
            },
        );
    }

    fn write(&self, at: Address, bytes: &[u8]) {
        self.each_line((Access::Touch, at, bytes.len()), None, |memory, at, range| {
            memory.write(self.rank, at, &bytes[range])
        });
    }

    fn fence(&self, _: Ordering) {}

    fn flush(&self, at: Address, len: usize) {
        self.each_line(
            (Access::Maintain, at, len),
            Some(SharedMemory::begin_flush),
            |memory, at, _| {
                memory.flush(self.rank, at);
                Ok(())
            },
        );
    }

    fn invalidate(&self, at: Address, len: usize) {
        self.each_line((Access::Maintain, at, len), None, |memory, at, _| {
            memory.invalidate(self.rank, at)
        });
    }
}

/// A sleeper never wakes for no reason, so a lost wake-up shows as a deadlock.
impl Port for Core {
    fn now(&self) -> Instant {
        self.step();
        self.machine.borrow_mut().charge(self.rank, Access::Touch);
        self.machine.borrow().now
    }

    fn ring(&self, rank: Rank) {
        if !self.step() {
            return;
        }
        self.machine.borrow_mut().memory.counts[self.rank.index()].doorbells += 1;
        self.trace(trace::Event::Doorbell(rank));
        self.machine.borrow_mut().charge(self.rank, Access::Doorbell(rank));
        let wakers = self.machine.borrow_mut().ring(rank);
        wakers.into_iter().for_each(Waker::wake);
    }

    fn sleep(&mut self, wait: &Wait) {
        assert!(!thread::panicking(), "the simulator cannot wait while a rank unwinds");
        let alarm = self.state().alarm;
        self.step();
        self.take_interrupts();
        if self.state().alarm != alarm {
            return;
        }
        self.state().rings_seen = self.rings_at_sleep;
        let call = self.state().outer_call.unwrap_or(wait.call);
        self.state().activity = Activity::Asleep(Wait { call, ..*wait });
        self.trace(trace::Event::Sleep);
        self.trace(trace::Event::Wait(wait.peer));
        fiber::suspend();
        self.trace(trace::Event::End);
        self.is_alive();
        self.state().activity = Activity::Running;
        let rings = self.state().rings;
        self.rings_at_sleep = rings;
        self.answer_alarm();
        self.take_interrupts();
    }

    fn linger(&mut self, idle_polls: u32) -> bool {
        idle_polls < self.state().patience
    }

    fn light_fence(&self) -> bool {
        true
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        let (rings, waker) = (self.state().rings, waker.clone());
        if mem::replace(&mut self.rings_at_waker, rings) != rings {
            waker.wake();
        } else if !self.state().wakers.iter().any(|held| held.will_wake(&waker)) {
            self.state().wakers.push(waker);
        }
    }

    fn wake_at(&mut self, deadline: Instant) -> bool {
        let mut state = self.state();
        state.alarm = state.alarm.min(deadline);
        true
    }

    /// It takes no step, so a seed gives the same run with a trace as without.
    fn trace(&self, event: trace::Event<'_>) {
        if let Some(ring) = self.recording.of(self.rank) {
            ring.record(event.within(|| self.state().outer_call), || self.machine.borrow().now);
        }
    }

    fn is_traced(&self) -> bool {
        self.recording.of(self.rank).is_some()
    }
}

/// The seed decides at which access after a ring the handlers run. They never run without one, so a
/// lost interrupt shows too.
#[expect(unsafe_code)]
// SAFETY: a core stays on one thread, where only its own handlers run between its steps.
unsafe impl Interruptible for Core {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        // Code that makes all its accesses masked is interrupted between its sections.
        if self.may_sleep() {
            self.step();
        }
        self.masked_at_once(section)
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        assert!(self.is_running(), "a rank can have handlers only on its own core");
        let handlers = {
            let mut state = self.state();
            if state.handlers.is_empty() {
                state.rings_handled = state.rings;
            }
            state.handlers.clone()
        };
        handlers.with(|change| change(), handler, body)
    }

    fn may_sleep(&self) -> bool {
        !self.state().is_masked
    }

    /// Only the MPBs are behind the simulated caches.
    fn address_space(&self) -> Option<NonZeroU64> {
        Some(NonZeroU64::MIN)
    }
}

impl fmt::Debug for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Core").field("rank", &self.rank).finish_non_exhaustive()
    }
}
