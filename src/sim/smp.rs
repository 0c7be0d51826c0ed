//! A simulated kernel for [`Smp`], whose threads are preempted and migrate as the seed says.

use core::cell::{Cell, RefCell};
use core::sync::atomic::{AtomicU32, Ordering};
use std::boxed::Box;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::vec::Vec;

use super::cores::Stopped;
use super::fiber::{self, Fiber};
use super::machine::Machine;
use super::program::message_of;
use super::{Cause, Sim};
use crate::on_drop::OnDrop;
use crate::smp::{Kernel, Kicks, Smp};
use crate::{Instant, Rank};

/// The [`Kernel`] of [`Sim::run_smp`]. It has a clock and an NMI.
#[derive(Debug)]
pub enum SimKernel {}

#[derive(Default)]
struct CoreState {
    is_masked: Cell<bool>,
    has_halted: Cell<bool>,
    /// For the IPI and for the NMI: whether it is pending, and whether its handler is running.
    is_pending: [Cell<bool>; 2],
    is_handling: [Cell<bool>; 2],
}

const IPI: usize = 0;
const NMI: usize = 1;

struct World {
    machine: RefCell<Machine>,
    cores: Vec<CoreState>,
    /// Whether the fiber that is running unwinds at its next step, as the run is over.
    must_unwind: Cell<bool>,
}

std::thread_local! {
    static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) };
}

impl World {
    fn get() -> Rc<World> {
        WORLD.with_borrow(Option::clone).expect("only `run_smp` has simulated cores")
    }

    fn core(&self) -> &CoreState {
        &self.cores[self.machine.borrow().running.index()]
    }

    fn is_drawn(&self, one_in: u32) -> bool {
        self.machine.borrow_mut().rng.u32(..one_in) == 0
    }

    /// Comes before all that other cores could notice. Most code is masked, so the rest often ends its turn.
    fn step(&self) {
        let is_turn_over = self.machine.borrow_mut().step();
        if is_turn_over || !self.core().is_masked.get() && self.is_drawn(2) {
            self.suspend();
        }
    }

    fn suspend(&self) {
        fiber::suspend();
        if self.must_unwind.take() {
            panic::resume_unwind(Box::new(Stopped));
        }
    }

    /// A fiber that runs `body`, and fails the run if that panics.
    fn spawn<'a>(&'a self, body: impl FnOnce() + 'a) -> Fiber<'a> {
        Fiber::new(move || {
            let body = AssertUnwindSafe(|| (!self.must_unwind.take()).then(body));
            if let Err(payload) = panic::catch_unwind(body)
                && !payload.is::<Stopped>()
            {
                let mut machine = self.machine.borrow_mut();
                let cause = Cause::Panic { rank: machine.running, message: message_of(&*payload) };
                machine.fail(cause);
            }
        })
    }

    /// A fiber that runs `handler`, masked, each time that `core` takes the interrupt.
    fn handler<'a>(
        &'a self,
        core: &'a CoreState,
        interrupt: usize,
        handler: impl Fn() + 'a,
    ) -> Fiber<'a> {
        self.spawn(move || {
            loop {
                let was_masked = core.is_masked.replace(true);
                handler();
                core.is_masked.set(was_masked);
                core.is_handling[interrupt].set(false);
                self.suspend();
            }
        })
    }

    /// The interrupt whose handler `core` is in, or now enters.
    fn take_interrupt(&self, core: &CoreState) -> Option<usize> {
        [NMI, IPI].into_iter().find(|&it| {
            let may_enter = !core.is_handling[it].get() && (it == NMI || !core.is_masked.get());
            if may_enter && core.is_pending[it].get() && self.is_drawn(2) {
                core.is_handling[it].set(core.is_pending[it].take());
            }
            core.is_handling[it].get()
        })
    }
}

#[expect(unsafe_code)]
// SAFETY: a core that is masked keeps its fiber, and takes only NMIs.
unsafe impl Kernel for SimKernel {
    fn core() -> usize {
        World::get().machine.borrow().running.index()
    }

    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        let world = World::get();
        world.step();
        let (core, was_masked) = (world.core(), world.core().is_masked.replace(true));
        let _restore = OnDrop(|| core.is_masked.set(was_masked));
        section(!was_masked)
    }

    fn send_ipi(core: Rank) {
        Self::relax();
        World::get().cores[core.index()].is_pending[IPI].set(true);
    }

    fn send_nmi(core: Rank) {
        Self::relax();
        World::get().cores[core.index()].is_pending[NMI].set(true);
    }

    fn now() -> Option<Instant> {
        Some(World::get().machine.borrow().now)
    }

    fn relax() {
        World::get().step();
    }

    fn halt() -> ! {
        let world = World::get();
        world.core().has_halted.set(true);
        loop {
            world.suspend();
        }
    }

    fn load(word: &AtomicU32, order: Ordering) -> u32 {
        Self::relax();
        word.load(order)
    }

    fn store(word: &AtomicU32, value: u32, order: Ordering) {
        Self::relax();
        word.store(value, order);
    }
}

impl Sim {
    /// Brings a core of `smp` online for each rank, and runs `program` on so many `threads`, each of which is told
    /// its number. The result of one whose core is [stopped](Smp::stop_others) is `None`.
    ///
    /// The cores switch at any access to `smp`. Wherever a thread is not masked, an IPI may interrupt it, and it
    /// may be preempted and go on on another core. `on_kicks` gets any kicks, with interrupts masked. A thread
    /// that spins must [`relax`](Kernel::relax). Of the events, only [`Stall`](super::Event::Stall) applies.
    /// Runs in one process take turns, and each starts with `smp` as new.
    ///
    /// # Panics
    /// With the [`Failure`](super::Failure), if there is one. A deadlock shows as a livelock, as all waits spin.
    #[track_caller]
    pub fn run_smp<T, const CORES: usize>(
        &self,
        smp: &Smp<SimKernel, CORES>,
        threads: usize,
        on_kicks: impl Fn(Kicks),
        program: impl Fn(usize) -> T,
    ) -> Vec<Option<T>> {
        assert!(WORLD.with_borrow(Option::is_none), "a simulated core cannot start another run");
        // No two fibers may be one core, whichever `Smp` they use.
        static ONE_RUN: Mutex<()> = Mutex::new(());
        let _turn = ONE_RUN.lock().unwrap_or_else(PoisonError::into_inner);
        smp.reset();
        let machine = self.machine();
        let cores = machine.cores.iter().map(|_| CoreState::default()).collect();
        let world = Rc::new(World { machine: machine.into(), cores, must_unwind: false.into() });
        WORLD.set(Some(world.clone()));
        let _end = OnDrop(|| WORLD.set(None));

        let mut results: Vec<Option<T>> = (0..threads).map(|_| None).collect();
        let (program, on_kicks, booted) = (&program, &on_kicks, &Cell::new(0));
        let start = |(thread, result): (usize, &mut Option<T>)| *result = Some(program(thread));
        let mut fibers: Vec<_> =
            results.iter_mut().enumerate().map(|it| world.spawn(move || start(it))).collect();
        for core in &world.cores {
            let has_booted = Cell::new(false);
            core.is_pending[IPI].set(true);
            fibers.push(world.handler(core, IPI, move || {
                if !has_booted.replace(true) {
                    smp.online().unwrap_or_else(|error| panic!("{error}"));
                    booted.update(|count| count + 1);
                }
                Some(smp.interrupt()).filter(|it| *it != Kicks::NONE).map(on_kicks);
            }));
            fibers.push(world.handler(core, NMI, || smp.nmi()));
        }
        schedule(&world, &mut fibers, threads, booted);
        drop(fibers);
        match world.machine.borrow_mut().failure.take() {
            Some(cause) => panic!("{}", self.failure(cause)),
            None => results,
        }
    }
}

/// Runs the fibers to the end: first those of the `threads`, then each core's two handlers.
fn schedule(world: &World, fibers: &mut [Fiber<'_>], threads: usize, booted: &Cell<usize>) {
    let (mut ready, mut running): (_, Vec<Option<usize>>) =
        (Vec::from_iter(0..threads), std::vec![None; world.cores.len()]);
    // The fibers share a thread, so this is the only way to tell which of them unwinds.
    let mut unwinding = Vec::new();
    let has_work = |core: &CoreState, has_thread: bool| {
        let has_interrupt = core.is_pending.iter().chain(&core.is_handling).any(Cell::get);
        !core.has_halted.get() && (has_interrupt || has_thread)
    };
    let next_turn = || world.machine.borrow_mut().next_turn();
    while (world.cores.iter().zip(&running))
        .any(|(core, thread)| has_work(core, thread.is_some() || !ready.is_empty()))
        && let Some(rank) = next_turn()
    {
        let (core, thread) = (&world.cores[rank.index()], &mut running[rank.index()]);
        let handler = world.take_interrupt(core).map(|it| threads + 2 * rank.index() + it);
        let may_switch =
            !core.is_masked.get() && handler.is_none() && booted.get() == world.cores.len();
        if may_switch && (thread.is_none() || world.is_drawn(4)) {
            ready.extend(thread.take());
            // Sometimes the core idles, so that even a lone thread migrates.
            let place = world.machine.borrow_mut().rng.usize(..=ready.len());
            *thread = (place < ready.len()).then(|| ready.swap_remove(place));
        }
        match handler.or(*thread).filter(|_| !core.has_halted.get()) {
            Some(fiber) => {
                fibers[fiber].resume();
                thread.take_if(|it| fibers[*it].has_returned());
                unwinding.extend(unwinding.is_empty().then_some(fiber));
                unwinding.retain(|_| thread::panicking());
            }
            None => _ = world.machine.borrow_mut().step(),
        }
    }
    // A caller that unwinds waits for the closures that others have begun, so all unwind side by side.
    while fibers.iter().any(|it| !it.has_returned()) {
        for (index, fiber) in fibers.iter_mut().enumerate().filter(|it| !it.1.has_returned()) {
            world.must_unwind.set(!unwinding.contains(&index));
            fiber.resume();
            unwinding.push(index);
            unwinding.retain(|_| thread::panicking());
        }
    }
}
