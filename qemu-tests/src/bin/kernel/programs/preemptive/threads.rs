//! What the threads do, all at once. Each goes on until all have had their rounds.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use mpb::Rank;
use mpb::smp::{Kernel, Targets};
use qemu_tests::{Machine, hardware_ids, option};

use super::lock::{Lock, SMP};
use super::scheduler::{self, RETURNS, ThreadId};
use crate::paging::{self, PAGE_SIZE};

pub const FIRST_PAGE: u64 = 4 << 30;
const ROUNDS: u32 = 8;

pub const ALL: &[fn()] = &[
    || take_turns(0),
    || take_turns(1),
    || remap_own_page(FIRST_PAGE + PAGE_SIZE),
    || remap_own_page(FIRST_PAGE + 2 * PAGE_SIZE),
    remap_under_a_lock,
    remap_under_a_lock,
    read_copies,
    replace_copies,
    stop_the_world,
    unplug_cores,
];

/// The threads that have yet to have their rounds.
static BUSY: AtomicUsize = AtomicUsize::new(ALL.len());
/// It grows whenever a thread runs.
static STEPS: AtomicU32 = AtomicU32::new(0);

/// `round` gets its number, from 1 up.
fn repeat(mut round: impl FnMut(u32)) {
    for number in (1..).take_while(|_| BUSY.load(Relaxed) > 0) {
        round(number);
        BUSY.fetch_sub((number == ROUNDS).into(), Relaxed);
    }
}

/// Calls `step` until this thread has been on two other cores.
fn while_migrating(mut step: impl FnMut()) {
    for _ in 0..2 {
        let core = Machine::masked(|_| Machine::core());
        while Machine::masked(|_| Machine::core()) == core && BUSY.load(Relaxed) > 0 {
            STEPS.fetch_add(1, Relaxed);
            step();
        }
    }
}

fn shoot_down(page: u64) {
    if option("fault") == Some("no-shootdown") {
        return paging::invalidate(page);
    }
    SMP.call_anywhere(Targets::All, || paging::invalidate(page)).expect("it has no deadline");
}

/// Arm wants the old translation gone before there is a new one, and RISC-V may remember that there was none.
fn remap(page: u64, frame: u8) {
    for frame in [None, Some(frame)] {
        paging::map(page, frame);
        shoot_down(page);
    }
}

fn check(page: u64, frame: u8) {
    // SAFETY: each caller has mapped it, and keeps it so.
    let found = unsafe { paging::touch(page) };
    assert!(found == frame, "read frame {found}, and not {frame}, through a stale translation");
}

fn remap_own_page(page: u64) {
    repeat(|round| {
        remap(page, round as u8);
        while_migrating(|| check(page, round as u8));
    });
}

fn remap_under_a_lock() {
    static FRAME: Lock<u8> = Lock::new(0);
    repeat(|_| {
        FRAME.with(|frame| {
            *frame = frame.wrapping_add(1);
            remap(FIRST_PAGE, *frame);
        });
        while_migrating(|| FRAME.with(|&mut frame| check(FIRST_PAGE, frame)));
    });
}

/// Threads 0 and 1 wake each other. One that is not kicked never runs again.
fn take_turns(me: usize) {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    repeat(|_| {
        while TURN.load(Acquire) != me && BUSY.load(Relaxed) > 0 {
            scheduler::park();
        }
        while_migrating(|| ());
        TURN.store(1 - me, Release);
        scheduler::unpark(ThreadId(1 - me));
    });
    scheduler::unpark(ThreadId(1 - me));
}

static CURRENT_COPY: AtomicUsize = AtomicUsize::new(0);
static IS_FREED: [AtomicBool; 2] = [AtomicBool::new(false), AtomicBool::new(true)];

/// As in RCU, a reader only masks interrupts. Even its polls must not end a grace period.
fn read_copies() {
    let read = |_| {
        let copy = CURRENT_COPY.load(Acquire);
        for _ in 0..200 {
            SMP.poll();
            assert!(!IS_FREED[copy].load(Relaxed), "a grace period ended under a reader");
        }
    };
    repeat(|_| while_migrating(|| Machine::masked(read)));
}

fn replace_copies() {
    repeat(|round| {
        let new = round as usize % 2;
        IS_FREED[new].store(false, Relaxed);
        CURRENT_COPY.store(new, Release);
        SMP.call(Targets::All, || ()).expect("interrupts are on");
        IS_FREED[1 - new].store(true, Relaxed);
        while_migrating(|| ());
    });
}

fn stop_the_world() {
    let is_still = || {
        let steps = STEPS.load(Relaxed);
        (0..20_000).all(|_| STEPS.load(Relaxed) == steps)
    };
    repeat(|_| {
        assert_eq!(SMP.stop_the_world(is_still), Ok(true), "a thread ran in a stopped world");
        while_migrating(|| ());
    });
}

fn unplug_cores() {
    repeat(|round| {
        let returns = RETURNS.load(Relaxed);
        scheduler::unplug(Rank(1 + (round as usize % (hardware_ids().len() - 1)) as u8));
        while RETURNS.load(Relaxed) == returns {}
        while_migrating(|| ());
    });
}
