//! Stopping the world, and stopping the other cores for good.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use mpb::RankSet;
use mpb::smp::{Error, Kernel, Parked, Targets};

use crate::*;

fn take_turns<const CORES: usize>(seeds: u64) {
    for (sim, smp) in machines::<CORES>(seeds) {
        let (progress, parked, lock) = (AtomicU32::new(0), AtomicU32::new(0), Lock::default());
        sim.run_smp(&smp, CORES + 1, no_kicks, |_| {
            for _ in 0..2 {
                lock.with(&smp, || smp.call_anywhere(Targets::All, || count(&progress))).unwrap();
                (0..20).for_each(|_| (K::relax(), count(&progress)).1);
                let patched = AtomicBool::new(false);
                let park = |it: &Parked<K>| {
                    count(&parked);
                    it.wait();
                    assert!(is_masked() && patched.load(Relaxed));
                    parked.fetch_sub(1, Relaxed);
                };
                let patch = || {
                    let before = (progress.fetch_add(1, Relaxed), parked.load(Relaxed));
                    work(100);
                    assert_eq!((progress.load(Relaxed) - 1, CORES as u32 - 1), before);
                    patched.store(true, Relaxed);
                };
                smp.stop_the_world_in(park, patch).unwrap();
            }
        });
    }
}

#[test]
fn nothing_else_runs_while_the_world_is_stopped_and_cores_that_stop_it_take_turns() {
    take_turns::<1>(1);
    take_turns::<3>(200);
    take_turns::<MANY>(5);
}

#[test]
fn a_core_stays_parked_even_if_its_function_does_not_wait() {
    for (sim, smp) in machines::<3>(30) {
        let progress = AtomicU32::new(0);
        sim.run_smp(&smp, 3, no_kicks, |_| {
            let look = || [(); 2].map(|()| (work(50), progress.load(Relaxed)).1);
            let [before, after] = smp.stop_the_world_in(|_| (), look).unwrap();
            assert_eq!(before, after);
            (0..50).for_each(|_| (K::relax(), count(&progress)).1);
        });
    }
}

#[test]
fn the_world_goes_on_after_a_timeout_or_a_panic() {
    for (sim, smp) in machines::<3>(30) {
        let (silent, is_over) = (Mutex::new(None), AtomicBool::new(false));
        sim.run_smp(&smp, 2, no_kicks, |thread| {
            if thread == 0 {
                return K::masked(|_| {
                    *silent.lock().unwrap() = Some(here());
                    wait_until(|| (smp.poll(), is_over.load(Relaxed)).1);
                });
            }
            wait_until(|| silent.lock().unwrap().is_some());
            let (late, none) = (silent.lock().unwrap().unwrap().into(), RankSet::EMPTY);
            let result = smp.within(steps(20_000)).stop_the_world(|| panic!("it ran"));
            assert_eq!(result, Err(Error::Incomplete { late, offline: none }));
            is_over.store(true, Relaxed);
            let stop = || smp.stop_the_world(|| panic::resume_unwind(Box::new("planted")));
            panic::catch_unwind(AssertUnwindSafe(stop)).unwrap_err();
            assert_eq!(smp.stop_the_world(|| 7), Ok(7));
        });
    }
}

#[test]
fn of_cores_that_panic_at_once_one_goes_on_and_no_other_runs_again() {
    for (sim, smp) in machines::<4>(300) {
        let (progress, winners) = (AtomicU32::new(0), AtomicU32::new(0));
        let panic = || {
            assert_eq!(smp.stop_others(steps(200_000)), Ok(()));
            let before = progress.load(Relaxed);
            work(300);
            // A second panic finds all done.
            assert_eq!((smp.stop_others(steps(0)), progress.load(Relaxed)), (Ok(()), before));
            count(&winners);
            K::halt()
        };
        sim.run_smp(&smp, 4, no_kicks, |thread| {
            loop {
                work(sim.seed() as u32 % 7);
                match thread {
                    1 if sim.seed() % 2 == 0 => smp.stop_the_world(panic).unwrap(),
                    0 | 1 => K::masked(|_| panic()),
                    // Only an NMI reaches this.
                    2 => K::masked(|_| (0..100).for_each(|_| (K::relax(), count(&progress)).1)),
                    _ => smp.stop_the_world(|| count(&progress)).unwrap(),
                }
            }
        });
        assert_eq!(winners.into_inner(), 1, "seed {}", sim.seed());
    }
}

#[test]
fn a_core_comes_online_under_a_lock_for_which_a_stop_of_the_world_waits() {
    for (sim, smp) in machines::<3>(300) {
        let (lock, progress) = (Lock::default(), AtomicU32::new(0));
        sim.run_smp(&smp, 3, no_kicks, |thread| {
            for _ in 0..3 {
                if thread == 0 {
                    let look = || [(); 2].map(|()| (work(100), progress.load(Relaxed)).1);
                    let [before, after] = smp.stop_the_world(look).unwrap();
                    assert_eq!(before, after);
                } else {
                    lock.with(&smp, || {
                        smp.offline().unwrap();
                        work(30);
                        smp.online().unwrap();
                        (0..10).for_each(|_| (K::relax(), count(&progress)).1);
                    });
                }
            }
        });
    }
}

#[test]
fn cores_that_panic_at_once_with_no_time_to_wait_do_not_both_go_on() {
    for (sim, smp) in machines::<2>(200) {
        let returned = counters::<2>();
        sim.run_smp(&smp, 2, no_kicks, |_| {
            K::masked(|_| (smp.stop_others(steps(0)), count(&returned[K::core()])))
        });
        assert_eq!(counts(&returned).iter().filter(|&&it| it > 0).count(), 1);
    }
}
