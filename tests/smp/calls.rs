//! Calls and their deadlines.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use mpb::smp::{Error, Kernel, Targets};
use mpb::{Rank, RankSet};

use crate::*;

/// It prints nothing.
fn unwind() {
    panic::resume_unwind(Box::new("planted"));
}

fn each_target_runs_it_once<const CORES: usize>(seeds: u64) {
    let (some, migrations) = (RankSet::from([Rank(0), Rank(CORES as u8 - 1)]), AtomicU32::new(0));
    for (sim, smp) in machines::<CORES>(seeds) {
        sim.run_smp(&smp, CORES + 2, no_kicks, |_| {
            let first = here();
            for targets in [Targets::All, Targets::Others, Rank(1).into(), some.into()] {
                let runs = counters::<CORES>();
                let closure = || (assert!(is_masked()), count(&runs[K::core()])).1;
                let me = smp.call_while(targets, closure, here).unwrap();
                let is_target = |core| match targets {
                    Targets::Others => core != me,
                    Targets::Rank(only) => core == only,
                    Targets::Ranks(set) => set.contains(core),
                    _ => true,
                };
                assert!(Rank::all(CORES).map(|it| u32::from(is_target(it))).eq(counts(&runs)));
                assert!(!is_masked());
            }
            (here() != first).then(|| count(&migrations))
        });
    }
    assert!(migrations.into_inner() > 0);
}

#[test]
fn a_closure_runs_once_on_each_target_while_its_callers_migrate() {
    each_target_runs_it_once::<2>(100);
    each_target_runs_it_once::<4>(100);
    each_target_runs_it_once::<MANY>(10);
}

#[test]
fn a_call_on_one_core_moves_a_value_there_and_one_back() {
    for (sim, smp) in machines::<3>(50) {
        let results = sim.run_smp(&smp, 4, no_kicks, |thread| {
            let text = format!("thread {thread}");
            smp.call_on(Rank(2), move || text + &format!(" on core {}", here()))
        });
        assert!(
            results.into_iter().eq((0..4).map(|it| Some(Ok(format!("thread {it} on core 2")))))
        );
    }
}

#[test]
fn results_are_collected_from_the_targets_alone() {
    for (sim, smp) in machines::<4>(50) {
        sim.run_smp(&smp, 3, no_kicks, |_| {
            let mut results = [const { None }; 4].map(|_: Option<()>| Some(vec![Rank(9)]));
            smp.collect(RankSet::from([Rank(1), Rank(3)]), &mut results, || vec![here()]).unwrap();
            assert_eq!(results, [None, Some(vec![Rank(1)]), None, Some(vec![Rank(3)])]);
        });
    }
}

#[test]
fn the_callers_own_part_runs_beside_the_closures() {
    for (sim, smp) in machines::<3>(20) {
        sim.run_smp(&smp, 1, no_kicks, |_| {
            let (begun, is_released) = (AtomicU32::new(0), AtomicBool::new(false));
            let closure = || (count(&begun), wait_until(|| is_released.load(Relaxed))).1;
            let own_part =
                || (wait_until(|| begun.load(Relaxed) == 2), is_released.store(true, Relaxed));
            smp.call_while(Targets::Others, closure, own_part).unwrap();
        });
    }
}

/// Threads shoot down under a lock, which default closures take too.
fn share_a_lock<const CORES: usize>(seeds: u64) {
    for (sim, smp) in machines::<CORES>(seeds) {
        let (lock, is_in_section) = (Lock::default(), counters::<CORES>());
        let section = || {
            let is_in_section = &is_in_section[K::core()];
            assert_eq!(is_in_section.swap(1, Relaxed), 0, "a default closure ran in masked code");
            lock.with(&smp, || {
                let runs = AtomicU32::new(0);
                smp.call_anywhere(Targets::All, || count(&runs)).map(|()| runs.into_inner())
            })
            .map(|runs| assert_eq!(runs, CORES as u32))
            .unwrap_or_else(|error| assert_eq!(error, Error::InClosure));
            is_in_section.store(0, Relaxed);
        };
        sim.run_smp(&smp, CORES + 1, no_kicks, |thread| {
            for round in thread..thread + 3 {
                K::masked(|_| section());
                smp.call(Rank((round % CORES) as u8), section).unwrap();
            }
        });
    }
}

#[test]
fn a_default_closure_leaves_masked_code_alone_and_any_other_ends_a_wait_for_a_lock() {
    share_a_lock::<3>(200);
    share_a_lock::<MANY>(20);
}

#[test]
fn calls_that_cross_with_interrupts_masked_finish() {
    for (sim, smp) in machines::<4>(100) {
        let runs = AtomicU32::new(0);
        sim.run_smp(&smp, 4, no_kicks, |_| {
            K::masked(|_| smp.call_anywhere(Targets::Others, || count(&runs))).unwrap();
        });
        assert_eq!(runs.into_inner(), 12);
    }
}

#[test]
fn a_call_that_could_deadlock_is_a_named_error() {
    for (sim, smp) in machines::<2>(10) {
        sim.run_smp(&smp, 1, no_kicks, |_| {
            let never = || panic!("it ran");
            assert_eq!(K::masked(|_| smp.call(Targets::All, never)), Err(Error::Masked));
            assert_eq!(K::masked(|_| smp.anywhere().stop_the_world(never)), Err(Error::Masked));
            let nested = || {
                assert_eq!(smp.call(Targets::All, never), Err(Error::InClosure));
                assert_eq!(smp.call_anywhere(Targets::All, never), Err(Error::InClosure));
            };
            smp.call_while(Targets::All, nested, nested).unwrap();
            smp.call_anywhere(Targets::All, nested).unwrap();
            smp.stop_the_world(nested).unwrap();
        });
    }
}

#[test]
fn a_closure_that_serves_does_not_run_itself_again() {
    for (sim, smp) in machines::<3>(50) {
        sim.run_smp(&smp, 3, no_kicks, |_| {
            for caller in [smp.anywhere(), smp.within(steps(u32::MAX))] {
                let runs = AtomicU32::new(0);
                caller
                    .call(Targets::Others, || (count(&runs), smp.poll(), _ = smp.interrupt()).0)
                    .unwrap();
                assert_eq!(runs.into_inner(), 2);
            }
        });
    }
}

fn time_out<const CORES: usize>(seeds: u64) {
    let outcomes = counters::<2>();
    for (sim, smp) in machines::<CORES>(seeds) {
        // They outlast the calls, so that a closure which ran late would show.
        let (runs, expected) = ([(); 40].map(|()| counters::<CORES>()), Mutex::new(Vec::new()));
        let mut random = fastrand::Rng::with_seed(sim.seed());
        let timeouts = [(); 40].map(|()| steps(random.u32(..40 * CORES as u32)));
        sim.run_smp(&smp, 4, no_kicks, |thread| {
            for index in 10 * thread..10 * thread + 10 {
                let caller = smp.within(timeouts[index]);
                let caller = if index % 2 == 0 { caller.anywhere() } else { caller };
                let late = match caller
                    .call(Targets::All, || (work(20), count(&runs[index][K::core()])).1)
                {
                    Ok(()) => RankSet::EMPTY,
                    Err(Error::Incomplete { late, .. }) => late,
                    Err(error) => panic!("{error}"),
                };
                let has_run: [u32; CORES] =
                    std::array::from_fn(|it| (!late.contains(Rank(it as u8))).into());
                assert_eq!(counts(&runs[index]), has_run);
                has_run.iter().for_each(|&it| count(&outcomes[it as usize]));
                expected.lock().unwrap().push((index, has_run));
            }
        });
        for (index, has_run) in expected.into_inner().unwrap() {
            assert_eq!(counts(&runs[index]), has_run);
        }
    }
    assert!(counts(&outcomes).iter().all(|&it| it > 100), "{outcomes:?}");
}

#[test]
fn a_call_that_times_out_has_run_on_just_the_cores_that_it_does_not_name() {
    time_out::<3>(100);
    time_out::<MANY>(10);
}

#[test]
fn only_a_deadline_ends_a_wait_for_a_masked_core_and_its_ring_stays_usable() {
    for (sim, smp) in machines::<3>(20) {
        let (silent, is_over) = (Mutex::new(None), AtomicBool::new(false));
        sim.run_smp(&smp, 2, no_kicks, |thread| {
            if thread == 0 {
                return K::masked(|_| {
                    *silent.lock().unwrap() = Some(here());
                    wait_until(|| is_over.load(Relaxed));
                });
            }
            wait_until(|| silent.lock().unwrap().is_some());
            let (silent, runs) = (silent.lock().unwrap().unwrap(), counters::<3>());
            let closure = || count(&runs[K::core()]);
            for _ in 0..3 {
                let result = smp.anywhere().within(steps(20_000)).call(Targets::All, closure);
                assert_eq!(
                    result,
                    Err(Error::Incomplete { late: silent.into(), offline: RankSet::EMPTY })
                );
                assert_eq!(
                    result.unwrap_err().to_string(),
                    format!("core {silent} did not answer in time")
                );
            }
            is_over.store(true, Relaxed);
            smp.call(silent, closure).unwrap();
            assert_eq!(runs[silent.index()].load(Relaxed), 1);
        });
    }
}

#[test]
fn a_caller_that_panics_outlives_each_closure_that_has_begun_and_no_other_begins() {
    let all_runs = AtomicU32::new(0);
    for (sim, smp) in machines::<4>(200) {
        let (is_alive, delay) = (AtomicBool::new(true), sim.seed() as u32 % 50);
        sim.run_smp(&smp, 1, no_kicks, |_| {
            let closure = || (work(30), assert!(is_alive.load(Relaxed)), count(&all_runs)).1;
            let call = || smp.call_while(Targets::Others, closure, || (work(delay), unwind()));
            panic::catch_unwind(AssertUnwindSafe(call)).unwrap_err();
            is_alive.store(false, Relaxed);
            assert!(!is_masked());
            smp.call(Targets::All, || ()).unwrap();
        });
    }
    assert!((1..600).contains(&all_runs.into_inner()));
}

#[test]
fn a_closure_that_panics_is_named_and_holds_up_no_other_call() {
    for (sim, smp) in machines::<MANY>(30) {
        let (target, has_caught, done) =
            (Mutex::new(None), AtomicBool::new(false), AtomicU32::new(0));
        sim.run_smp(&smp, MANY, no_kicks, |thread| {
            if thread == 0 {
                return K::masked(|_| {
                    *target.lock().unwrap() = Some(here());
                    work(500);
                    wait_until(|| panic::catch_unwind(AssertUnwindSafe(|| smp.poll())).is_err());
                    has_caught.store(true, Relaxed);
                });
            }
            wait_until(|| target.lock().unwrap().is_some());
            let target = target.lock().unwrap().unwrap();
            if thread == 1 {
                assert_eq!(smp.call_anywhere(target, unwind), Err(Error::Panicked(target.into())));
            }
            smp.call_anywhere(target, || count(&done)).unwrap();
        });
        assert!(has_caught.into_inner() && done.into_inner() == MANY as u32 - 1);
    }
}

#[test]
#[should_panic = "panicked: planted"]
fn the_simulator_reports_a_panic_while_closures_are_under_way() {
    let (sim, smp) = machines::<3>(1).next().unwrap();
    sim.run_smp(&smp, 3, no_kicks, |thread| {
        let endless = || wait_until(|| false);
        if thread == 0 {
            work(1000);
            panic!("planted");
        }
        smp.within(steps(100)).call(Rank(thread as u8), || work(2000)).map(|()| endless())
    });
}
