//! The shipped code under loom: every schedule up to a bound, and every value that a load may return.
//!
//! Loom reports an access to a `Plain` that nothing orders, and a core that waits for an IPI which never comes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::time::Duration;

use loom::sync::atomic::{self, AtomicBool, AtomicU32};
use loom::sync::{Condvar, Mutex};
use mpb::smp::{Error, Kernel, Kick, Kicks, Smp, Targets};
use mpb::{Instant, Rank};

const B: Rank = Rank(1);

/// Loom's threads are coroutines on one real thread, so they share all of this.
struct Machine {
    /// The words that stand in for those at these addresses. They are made first, as making one is a write.
    words: RefCell<HashMap<usize, usize>>,
    pool: Vec<AtomicU32>,
    ipis: [(Mutex<bool>, Condvar); 3],
    now: std::cell::Cell<u64>,
    free_pauses: std::cell::Cell<u32>,
}

std::thread_local!(static MACHINE: RefCell<Option<Rc<Machine>>> = const { RefCell::new(None) });
loom::thread_local!(static CORE: std::cell::Cell<usize> = 0.into());
loom::thread_local!(static PAUSES: std::cell::Cell<u32> = 0.into());

const QUICK_POLLS: u32 = 8;

fn machine() -> Rc<Machine> {
    MACHINE.with_borrow(Option::clone).unwrap()
}

impl Machine {
    fn word(&self, real: &std::sync::atomic::AtomicU32) -> &AtomicU32 {
        let mut words = self.words.borrow_mut();
        let unused = words.len();
        &self.pool[*words.entry(real.as_ptr().addr()).or_insert(unused)]
    }
}

/// A core takes its interrupts between its calls. Each reading of its clock is a nanosecond later.
enum Model {}

#[expect(unsafe_code)]
// SAFETY: each core has one thread, which nothing interrupts.
unsafe impl Kernel for Model {
    fn core() -> usize {
        CORE.with(|core| core.get())
    }

    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        section(true)
    }

    fn send_ipi(core: Rank) {
        let (is_pending, handler) = &machine().ipis[core.index()];
        *is_pending.lock().unwrap() = true;
        handler.notify_one();
    }

    fn now() -> Option<Instant> {
        Some(Instant::from_nanos(machine().now.replace(machine().now.get() + 1)))
    }

    fn relax() {
        // After a yield loom gives no stale value again, so the first polls of a wait must not yield.
        if PAUSES.with(|it| it.replace(it.get() + 1)) >= machine().free_pauses.get() {
            loom::thread::yield_now();
        }
    }

    fn halt() -> ! {
        std::panic::resume_unwind(Box::new("halted"))
    }

    fn load(word: &std::sync::atomic::AtomicU32, order: Ordering) -> u32 {
        machine().word(word).load(order)
    }

    fn store(word: &std::sync::atomic::AtomicU32, value: u32, order: Ordering) {
        machine().word(word).store(value, order);
    }

    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}

fn await_ipi() {
    let (is_pending, handler) = &machine().ipis[Model::core()];
    let mut is_pending = is_pending.lock().unwrap();
    while !std::mem::take(&mut *is_pending) {
        is_pending = handler.wait(is_pending).unwrap();
    }
}

struct Plain(loom::cell::Cell<u32>);

#[expect(unsafe_code)]
// SAFETY: there is one real thread.
unsafe impl Sync for Plain {}

impl Plain {
    fn add(&self, amount: u32) -> u32 {
        self.0.set(self.0.get() + amount);
        self.0.get()
    }
}

struct Shared<const CORES: usize> {
    smp: Smp<Model, CORES>,
    plain: Plain,
    flag: AtomicBool,
}

/// Runs each of `programs` on a core of its own, of which those in `online` have come online before.
fn check<const CORES: usize>(
    preemptions: usize,
    online: &'static [usize],
    programs: &'static [fn(&Shared<CORES>)],
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 20_000;
    builder.check(move || {
        let pool = (0..128).map(|_| AtomicU32::new(0)).collect();
        let (words, ipis, now, free_pauses) = Default::default();
        MACHINE.set(Some(Rc::new(Machine { words, pool, ipis, now, free_pauses })));
        let shared = Rc::new(Shared {
            smp: Smp::new(),
            plain: Plain(loom::cell::Cell::new(0)),
            flag: AtomicBool::new(false),
        });
        loom::stop_exploring();
        for &core in online {
            CORE.with(|it| it.set(core));
            shared.smp.online().unwrap();
            await_ipi();
        }
        loom::explore();
        let start = |core: usize| {
            let shared = shared.clone();
            move || (CORE.with(|it| it.set(core)), programs[core](&shared)).1
        };
        let others: Vec<_> =
            (1..programs.len()).map(|core| loom::thread::spawn(start(core))).collect();
        start(0)();
        others.into_iter().for_each(|it| it.join().unwrap());
        MACHINE.take();
    });
}

fn serve_until<const CORES: usize>(it: &Shared<CORES>, is_over: impl Fn() -> bool) {
    while !is_over() {
        await_ipi();
        it.smp.interrupt();
    }
}

/// The closure sees what its caller wrote, who then sees what it wrote, even where no IPI orders them.
#[test]
fn a_closure_is_ordered_between_its_call_and_its_answer() {
    check::<2>(
        3,
        &[0, 1],
        &[
            |it| {
                it.plain.add(1);
                it.smp
                    .call_anywhere(B, || (it.plain.add(10), it.flag.store(true, Relaxed)).1)
                    .unwrap();
                assert_eq!(it.plain.add(0), 11);
            },
            |it| {
                while !it.flag.load(Relaxed) {
                    it.smp.poll();
                    Model::relax();
                }
            },
        ],
    );
}

#[test]
fn a_call_that_is_withdrawn_has_either_finished_or_never_begins() {
    check::<2>(
        3,
        &[0, 1],
        &[
            |it| {
                let mut runs = 0;
                machine().free_pauses.set(QUICK_POLLS);
                for _ in 0..2 {
                    runs += u32::from(
                        it.smp
                            .anywhere()
                            .within(Duration::ZERO)
                            .call(B, || _ = it.plain.add(1))
                            .is_ok(),
                    );
                    assert_eq!(it.plain.add(0), runs);
                }
            },
            |it| (0..2).for_each(|_| it.smp.poll()),
        ],
    );
}

/// The target has gone on to another's closure by the time that the first caller looks.
#[test]
fn a_caller_that_withdraws_sees_its_closure_end_behind_another() {
    // The IPIs bring the cores to that point with one preemption, just after the withdrawal.
    fn first(it: &Shared<3>) {
        machine().free_pauses.set(QUICK_POLLS);
        let closure = || (Model::send_ipi(Rank(0)), await_ipi(), _ = it.plain.add(1)).2;
        let meanwhile = || (Model::send_ipi(Rank(2)), await_ipi(), Model::send_ipi(B));
        let result = it.smp.anywhere().within(Duration::ZERO).call_while(B, closure, meanwhile);
        assert_eq!(it.plain.add(0), result.is_ok().into());
        Model::send_ipi(B);
    }
    fn target(it: &Shared<3>) {
        while !it.flag.load(Ordering::Acquire) {
            await_ipi();
        }
        it.smp.poll();
        Model::send_ipi(Rank(2));
    }
    fn second(it: &Shared<3>) {
        await_ipi();
        let meanwhile =
            || (it.flag.store(true, Ordering::Release), Model::send_ipi(B), await_ipi());
        it.smp.anywhere().call_while(B, await_ipi, meanwhile).unwrap();
    }
    check::<3>(1, &[0, 1, 2], &[first, target, second]);
}

#[test]
fn a_call_to_a_core_that_goes_offline_knows_whether_it_has_run() {
    check::<2>(
        2,
        &[0, 1],
        &[
            |it| {
                let result = it.smp.call(B, || _ = it.plain.add(1));
                assert!(matches!(result, Ok(()) | Err(Error::Incomplete { .. })));
                assert_eq!(it.plain.add(0), result.is_ok().into());
            },
            |it| {
                it.smp.interrupt();
                it.smp.offline().unwrap();
                it.smp.interrupt();
            },
        ],
    );
}

#[test]
fn a_core_that_comes_online_is_called_or_sees_what_came_before_the_call() {
    check::<2>(
        2,
        &[0],
        &[
            |it| {
                it.flag.store(true, Relaxed);
                it.smp.call(Targets::Others, || _ = it.plain.add(1)).unwrap();
            },
            |it| {
                it.smp.online().unwrap();
                let is_stale = !it.flag.load(Relaxed);
                serve_until(it, || !is_stale || it.plain.add(0) == 1);
                it.smp.offline().unwrap();
            },
        ],
    );
}

#[test]
fn a_kick_reaches_a_core_that_comes_online() {
    check::<2>(
        3,
        &[0],
        &[
            |it| it.smp.kick(B, Kick::new(0)).unwrap(),
            |it| {
                it.smp.online().unwrap();
                while (await_ipi(), it.smp.interrupt()).1 == Kicks::NONE {}
            },
        ],
    );
}

#[test]
fn a_kick_that_coalesces_is_still_seen_with_all_that_came_before_it() {
    check::<2>(
        3,
        &[0, 1],
        &[
            |it| {
                it.smp.kick(B, Kick::new(0)).unwrap();
                it.flag.store(true, Relaxed);
                it.smp.kick(B, Kick::new(0)).unwrap();
            },
            |it| {
                while (await_ipi(), it.smp.interrupt()).1 == Kicks::NONE || !it.flag.load(Relaxed) {
                }
            },
        ],
    );
}

#[test]
fn a_call_is_found_though_its_groups_word_was_being_cleared() {
    // The third core's call has set the word that the two callers share.
    check::<17>(
        2,
        &[0, 1, 2],
        &[
            |it| it.smp.call(B, || _ = it.plain.add(1)).unwrap(),
            |it| {
                it.smp.poll();
                serve_until(it, || it.plain.add(0) == 1);
            },
            |it| _ = it.smp.within(Duration::ZERO).call(B, || ()),
        ],
    );
}

#[test]
fn a_stop_of_the_world_is_ordered_with_what_the_parked_core_does() {
    check::<2>(
        2,
        &[0, 1],
        &[
            |it| _ = it.smp.stop_the_world(|| it.plain.add(10)).unwrap(),
            |it| serve_until(it, || it.plain.add(1) > 10),
        ],
    );
}

#[test]
fn two_cores_that_stop_the_world_take_turns() {
    fn stop(it: &Shared<2>) {
        it.smp.stop_the_world(|| it.plain.add(1)).unwrap();
    }
    // Offline, neither waits for the other to park, so only the lock keeps them apart.
    check::<2>(3, &[], &[stop, stop]);
}

#[test]
fn a_core_that_comes_online_is_stopped_or_named() {
    check::<2>(
        2,
        &[0],
        &[
            |it| {
                if it.smp.stop_others(Duration::ZERO).is_ok() {
                    it.plain.add(1);
                }
            },
            |it| {
                let run = || (it.smp.online(), it.plain.add(1), it.smp.poll());
                _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
            },
        ],
    );
}

/// A grace period, or a stop, that passes a core over must still come after that core's last reads.
#[test]
fn a_core_that_is_passed_over_has_finished_what_it_did_while_online() {
    fn leave(it: &Shared<2>) {
        it.plain.add(1);
        it.smp.offline().unwrap();
    }
    check::<2>(
        2,
        &[0, 1],
        &[|it| _ = it.smp.call(Targets::All, || ()).map(|()| it.plain.add(1)), leave],
    );
    check::<2>(2, &[0, 1], &[|it| _ = it.smp.stop_the_world(|| it.plain.add(1)).unwrap(), leave]);
}

#[test]
fn a_stop_of_the_world_is_ordered_with_both_ends_of_a_park_function() {
    fn stop(it: &Shared<2>) {
        let park = |parked: &mpb::smp::Parked<Model>| {
            it.plain.add(1);
            parked.wait();
            assert_eq!(it.plain.add(100), 111);
        };
        it.smp.stop_the_world_in(park, || it.plain.add(10)).unwrap();
    }
    check::<2>(2, &[0, 1], &[stop, |it| serve_until(it, || it.plain.add(0) > 0)]);
}

#[test]
fn a_parked_core_that_is_taken_for_stopped_never_goes_on() {
    fn until_halted<R>(program: impl FnOnce() -> R) {
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(program));
    }
    fn leader(it: &Shared<3>) {
        until_halted(|| it.smp.stop_the_world(|| Model::send_ipi(Rank(2))));
    }
    fn parked(it: &Shared<3>) {
        until_halted(|| (await_ipi(), it.smp.interrupt(), it.plain.add(1)));
    }
    fn stopper(it: &Shared<3>) {
        await_ipi();
        _ = it.smp.stop_others(Duration::ZERO).map(|()| it.plain.add(1));
    }
    check::<3>(1, &[1], &[leader, parked, stopper]);
}
