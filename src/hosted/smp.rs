//! Threads that stand in for the cores of a kernel which uses [`Smp`].

use core::cell::{Cell, OnceCell};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use std::boxed::Box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Barrier, Mutex, PoisonError};
use std::vec::Vec;
use std::{format, thread};

use super::os::system;
use super::threads::{DEFAULT_TIMEOUT, await_cancelled};
use crate::on_drop::OnDrop;
use crate::smp::{Kernel, Kicks, Smp};
use crate::{Instant, Rank, RankSet};

/// The [`Kernel`] of [`run_smp`].
///
/// A core is two threads and a lock. One thread runs the program, the other stands in for the IPI's handler,
/// and the lock for the mask. So a closure, or a stop of the world, holds up only the program's masked code.
#[derive(Debug)]
pub enum ThreadKernel {}

struct Machine {
    /// Each core's mask, and its IPI, which latches.
    cores: Vec<(Mutex<()>, SyncSender<()>)>,
    /// Whether all programs have ended, or one has failed.
    is_over: AtomicBool,
}

/// That a core's program has returned or its core has halted; or else a panic.
type Report = (Rank, thread::Result<()>);

/// What a thread unwinds with that still waits when the run is over.
struct Over;

std::thread_local! {
    static CORE: OnceCell<(Arc<Machine>, Rank, Sender<Report>)> = const { OnceCell::new() };
    static IS_MASKED: Cell<bool> = const { Cell::new(false) };
}

fn on_core<R>(access: impl FnOnce(&Machine, Rank, &Sender<Report>) -> R) -> R {
    CORE.with(|core| {
        let (machine, rank, reports) = core.get().expect("only `run_smp` makes a thread a core");
        access(machine, *rank, reports)
    })
}

#[expect(unsafe_code)]
// SAFETY: a thread never changes its core, and the two threads of a core share one lock.
unsafe impl Kernel for ThreadKernel {
    fn core() -> usize {
        on_core(|_, core, _| core.index())
    }

    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        if IS_MASKED.get() {
            return section(false);
        }
        on_core(|machine, core, _| {
            let _mask =
                machine.cores[core.index()].0.lock().unwrap_or_else(PoisonError::into_inner);
            IS_MASKED.set(true);
            let _unmask = OnDrop(|| IS_MASKED.set(false));
            section(true)
        })
    }

    fn send_ipi(core: Rank) {
        on_core(|machine, _, _| _ = machine.cores[core.index()].1.try_send(()));
    }

    fn now() -> Option<Instant> {
        Some(system::now())
    }

    fn relax() {
        if on_core(|machine, _, _| machine.is_over.load(Relaxed)) && !thread::panicking() {
            panic::resume_unwind(Box::new(Over));
        }
        thread::yield_now();
    }

    fn halt() -> ! {
        on_core(|_, core, reports| _ = reports.send((core, Ok(()))));
        loop {
            Self::relax();
        }
    }
}

/// Brings the first `cores` of `smp` online as threads, runs `program` on each, and returns the results in the
/// order of the cores. That of a core which is [stopped](Smp::stop_others) in a call is `None`.
///
/// Each core takes IPIs until all programs have ended, and gives `on_kicks` any kicks, with interrupts masked.
/// A program that spins should [`relax`](Kernel::relax), where it is unwound if another has failed.
///
/// Runs in one process take turns, and each starts with `smp` as new.
///
/// # Panics
/// With the first panic on any core; after two minutes; and if `smp` has no room for `cores`.
pub fn run_smp<T: Send, const CORES: usize>(
    smp: &Smp<ThreadKernel, CORES>,
    cores: usize,
    on_kicks: impl Fn(Kicks) + Sync,
    program: impl Fn(Rank) -> T + Sync,
) -> Vec<Option<T>> {
    assert!(cores <= smp.count(), "there is room for {} cores, and not for {cores}", smp.count());
    assert!(CORE.with(|it| it.get().is_none()), "a core cannot start another run");
    // No two threads may be one core, whichever `Smp` they use.
    static ONE_RUN: Mutex<()> = Mutex::new(());
    let _turn = ONE_RUN.lock().unwrap_or_else(PoisonError::into_inner);
    smp.reset();
    let (ipis, handlers): (Vec<_>, Vec<_>) = (0..cores).map(|_| mpsc::sync_channel(1)).unzip();
    let cores: Vec<_> = ipis.into_iter().map(|ipi| (Mutex::new(()), ipi)).collect();
    let (booted, (report, reports)) = (Barrier::new(cores.len()), mpsc::channel());
    let machine = Arc::new(Machine { cores, is_over: false.into() });
    let main = |core| {
        smp.online().expect("the core is in range");
        booted.wait();
        let result = program(core);
        on_core(|_, _, reports| _ = reports.send((core, Ok(()))));
        result
    };
    let handle = |ipis: Receiver<()>| {
        while ipis.recv().is_ok() {
            // Read first, so that the last interrupt finds every kick.
            let is_last = machine.is_over.load(Relaxed);
            ThreadKernel::masked(|_| {
                Some(smp.interrupt()).filter(|it| *it != Kicks::NONE).map(&on_kicks)
            });
            if is_last {
                break;
            }
        }
    };
    thread::scope(|scope| {
        let start = |(core, ipis)| {
            let [first, second] = [(); 2].map(|()| (machine.clone(), core, report.clone()));
            scope.spawn(move || as_core(first, || handle(ipis)));
            scope.spawn(move || as_core(second, || main(core)))
        };
        let programs: Vec<_> = Rank::all(handlers.len()).zip(handlers).map(start).collect();
        drop(report);
        supervise(&machine, &reports).unwrap_or_else(|payload| panic::resume_unwind(payload));
        programs.into_iter().map(|it| it.join().expect("its panic was caught")).collect()
    })
}

/// Runs `body` on this thread as a part of `core`, and reports its panic.
fn as_core<T>(core: (Arc<Machine>, Rank, Sender<Report>), body: impl FnOnce() -> T) -> Option<T> {
    CORE.with(|it| _ = it.set(core));
    let report = |payload| on_core(|_, core, reports| _ = reports.send((core, Err(payload))));
    panic::catch_unwind(AssertUnwindSafe(body))
        .map_err(|it| (!it.is::<Over>()).then(|| report(it)))
        .ok()
}

/// Returns once all threads have ended, with the first failure.
fn supervise(machine: &Machine, reports: &Receiver<Report>) -> thread::Result<()> {
    let (mut running, mut outcome) = (RankSet::all(machine.cores.len()), Ok(()));
    let deadline = system::now() + DEFAULT_TIMEOUT;
    let end = || {
        // The channel orders it.
        if !machine.is_over.swap(true, Relaxed) {
            machine.cores.iter().for_each(|(_, ipi)| _ = ipi.try_send(()));
        }
    };
    loop {
        match reports.recv_timeout(deadline.since(system::now())) {
            Ok((core, Ok(()))) => running.remove(core),
            Ok((_, panic)) => outcome = outcome.and(panic),
            Err(RecvTimeoutError::Disconnected) => return outcome,
            Err(RecvTimeoutError::Timeout) => {
                let why =
                    format!("timed out after {DEFAULT_TIMEOUT:?}; still running: cores {running}");
                end();
                await_cancelled(reports, &why);
                return outcome.map(|()| panic!("{why}"));
            }
        }
        (running.is_empty() || outcome.is_err()).then(end);
    }
}
