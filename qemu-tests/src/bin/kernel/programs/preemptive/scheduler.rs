//! Threads that a tick preempts, and that then go on on the next core.
//!
//! Each core has a run queue. An idle core has no tick, and looks at its queue only after a kick.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use heapless::Deque;
use mpb::ports::Interrupts;
use mpb::smp::{Kernel, Kick};
use mpb::{Rank, RankSet};
use qemu_tests::{Machine, arch, hooks, rank, tick};

use super::context::{self, Context};
use super::lock::{Lock, MAX_CORES, SMP};
use crate::paging;

const MAX_THREADS: usize = 12;
const STACK_WORDS: usize = 4096;
const RESCHEDULE: Kick = Kick::new(0);
const UNPLUG: Kick = Kick::new(1);

pub static MIGRATIONS: AtomicU32 = AtomicU32::new(0);
pub static RETURNS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, PartialEq)]
pub struct ThreadId(pub usize);

/// Why a thread has left its core.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Preempted,
    Parked,
    Ended,
}

#[derive(Clone, Copy)]
struct Thread {
    body: fn(),
    reason: Reason,
    is_asleep: bool,
    /// Whether an `unpark` has come that no `park` has used.
    has_token: bool,
}

struct State {
    threads: heapless::Vec<Thread, MAX_THREADS>,
    queues: [Deque<ThreadId, MAX_THREADS>; MAX_CORES],
    /// The cores that take threads.
    plugged: RankSet,
    ended: usize,
}

/// What only one core uses, with interrupts masked.
struct Core {
    scheduler: AtomicUsize,
    /// One more than the id of its thread, or 0.
    current: AtomicUsize,
    is_kicked: AtomicBool,
    is_slice_over: AtomicBool,
    must_unplug: AtomicBool,
}

static STATE: Lock<State> = Lock::new(State {
    threads: heapless::Vec::new(),
    queues: [const { Deque::new() }; _],
    plugged: RankSet::EMPTY,
    ended: 0,
});
/// The lock orders these, as a thread is queued only after it has left its core.
static CONTEXTS: [AtomicUsize; MAX_THREADS] = [const { AtomicUsize::new(0) }; _];
static CORES: [Core; MAX_CORES] = [const {
    Core {
        scheduler: AtomicUsize::new(0),
        current: AtomicUsize::new(0),
        is_kicked: AtomicBool::new(false),
        is_slice_over: AtomicBool::new(false),
        must_unplug: AtomicBool::new(false),
    }
}; _];

fn here() -> &'static Core {
    &CORES[Machine::core()]
}

fn current() -> Option<ThreadId> {
    here().current.load(Relaxed).checked_sub(1).map(ThreadId)
}

impl State {
    /// Gives `thread` to the next core after this one, and says whether that is another.
    fn enqueue(&mut self, thread: ThreadId) -> bool {
        let next = self.plugged.iter().find(|&core| core > rank()).unwrap_or(Rank(0));
        assert!(self.queues[next.index()].push_back(thread).is_ok());
        SMP.kick(next, RESCHEDULE).expect("the core is in range");
        next != rank()
    }
}

/// Brings this core online.
pub fn start_core() {
    hooks::IPI.set(|| {
        let kicks = SMP.interrupt();
        here().is_kicked.fetch_or(kicks.contains(RESCHEDULE), Relaxed);
        here().must_unplug.fetch_or(kicks.contains(UNPLUG), Relaxed);
    });
    hooks::HANDLER_END.set(|| {
        if here().is_slice_over.swap(false, Relaxed) && current().is_some() {
            context::keeping_trap_state(|| leave(Reason::Preempted));
        }
    });
    plug_in();
}

fn plug_in() {
    SMP.online().expect("the core is in range");
    // No shootdown has reached it while it was offline.
    paging::invalidate_all();
    STATE.with(|state| state.plugged.insert(rank()));
}

/// Core 0 calls it once, before any core runs threads. Their ids are their places.
pub fn spawn(bodies: &[fn()]) {
    static mut STACKS: [[usize; STACK_WORDS]; MAX_THREADS] = [[0; _]; _];
    extern "C" fn entry() -> ! {
        let body = STATE.with(|state| state.threads[current().expect("this is one").0].body);
        // SAFETY: the thread holds no lock.
        unsafe { context::unmask() };
        body();
        arch::interrupts().masked(|| leave(Reason::Ended));
        unreachable!()
    }
    for (id, &body) in bodies.iter().enumerate() {
        // SAFETY: each stack is handed out once.
        CONTEXTS[id].store(context::prepare(unsafe { &mut STACKS[id] }, entry), Relaxed);
        let thread = Thread { body, reason: Reason::Preempted, is_asleep: false, has_token: false };
        STATE.with(|state| assert!(state.threads.push(thread).is_ok()));
        STATE.with(|state| state.enqueue(ThreadId(id)));
    }
}

/// Goes back to this core's scheduler. Interrupts are masked.
fn leave(reason: Reason) {
    let ThreadId(id) = current().expect("only a thread leaves");
    STATE.with(|state| state.threads[id].reason = reason);
    // SAFETY: the scheduler is waiting in `run_thread`.
    unsafe { context::switch(CONTEXTS[id].as_ptr(), here().scheduler.load(Relaxed)) };
}

/// Sleeps until this thread is unparked, unless it has been.
pub fn park() {
    arch::interrupts().masked(|| leave(Reason::Parked));
}

pub fn unpark(id: ThreadId) {
    STATE.with(|state| {
        let thread = &mut state.threads[id.0];
        thread.has_token = !core::mem::take(&mut thread.is_asleep);
        if !thread.has_token {
            state.enqueue(id);
        }
    });
}

/// Has `core`, which is not 0, go offline for a while.
pub fn unplug(core: Rank) {
    SMP.kick(core, UNPLUG).expect("the core is in range");
}

/// Runs threads on this core until all have ended.
pub fn run() {
    arch::interrupts().masked(|| {
        loop {
            if here().must_unplug.swap(false, Relaxed) {
                stay_offline();
            }
            let (next, is_over) = STATE.with(|state| {
                (state.queues[Machine::core()].pop_front(), state.ended == state.threads.len())
            });
            match next {
                Some(thread) => run_thread(thread),
                None if is_over => return,
                None => halt_until(|| {
                    here().is_kicked.swap(false, Relaxed) || here().must_unplug.load(Relaxed)
                }),
            }
        }
    });
}

fn halt_until(mut is_over: impl FnMut() -> bool) {
    while !is_over() {
        // SAFETY: the scheduler is masked, and holds no lock.
        unsafe { arch::interrupts().halt() };
    }
}

fn start_tick() {
    here().is_slice_over.store(false, Relaxed);
    tick::start(|_| here().is_slice_over.store(true, Relaxed));
}

fn run_thread(id: ThreadId) {
    here().current.store(id.0 + 1, Relaxed);
    start_tick();
    let to: Context = CONTEXTS[id.0].load(Relaxed);
    // SAFETY: the thread has left its last core, and only this one has taken it from a queue.
    unsafe { context::switch(here().scheduler.as_ptr(), to) };
    tick::stop();
    here().current.store(0, Relaxed);
    STATE.with(|state| {
        let thread = &mut state.threads[id.0];
        match thread.reason {
            Reason::Preempted => _ = MIGRATIONS.fetch_add(state.enqueue(id).into(), Relaxed),
            Reason::Parked if core::mem::take(&mut thread.has_token) => _ = state.enqueue(id),
            Reason::Parked => thread.is_asleep = true,
            Reason::Ended => {
                state.ended += 1;
                state.plugged.iter().for_each(|core| _ = SMP.kick(core, RESCHEDULE));
            }
        }
    });
}

fn stay_offline() {
    static TICKS: [AtomicU32; MAX_CORES] = [const { AtomicU32::new(0) }; _];
    STATE.with(|state| {
        state.plugged.remove(rank());
        while let Some(thread) = state.queues[Machine::core()].pop_front() {
            state.enqueue(thread);
        }
    });
    SMP.offline().expect("the core is in range");
    tick::start(|core| _ = TICKS[core.index()].fetch_add(1, Relaxed));
    let end = TICKS[Machine::core()].load(Relaxed) + 20;
    halt_until(|| TICKS[Machine::core()].load(Relaxed) >= end);
    tick::stop();
    plug_in();
    RETURNS.fetch_add(1, Relaxed);
}
