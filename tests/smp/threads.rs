//! The same code on threads, as a kernel's own tests run it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use mpb::Rank;
use mpb::hosted::{ThreadKernel, run_smp};
use mpb::smp::{Kernel, Kick, Smp, Targets};

use crate::{MANY, count, counters, counts, no_kicks};

#[test]
fn each_core_calls_kicks_and_stops_the_others() {
    let (smp, runs, kicked) = (Smp::<_, 64>::new(), counters::<MANY>(), counters::<MANY>());
    let on_kicks = |_| kicked[ThreadKernel::core()].store(1, Relaxed);
    let results = run_smp(&smp, MANY, on_kicks, |core| {
        for _ in 0..20 {
            smp.call(Targets::All, || count(&runs[ThreadKernel::core()])).unwrap();
        }
        let look = || [(); 2].map(|()| (std::thread::yield_now(), counts(&runs)).1);
        let [before, after] = smp.stop_the_world(look).unwrap();
        assert_eq!(before, after);
        smp.kick(core.next(MANY), Kick::new(0)).unwrap();
        smp.call_on(core.next(MANY), ThreadKernel::core).unwrap()
    });
    assert!(results.into_iter().eq((1..=MANY).map(|core| Some(core % MANY))));
    assert_eq!((counts(&runs), counts(&kicked)), ([20 * MANY as u32; MANY], [1; MANY]));
}

#[test]
fn a_run_ends_though_its_other_cores_are_stopped_for_good() {
    let (smp, stoppers) = (Smp::<_, 3>::new(), AtomicU32::new(0));
    let results = run_smp(&smp, 3, no_kicks, |_| {
        (smp.stop_others(Duration::from_secs(60)).unwrap(), count(&stoppers))
    });
    assert_eq!((results.into_iter().flatten().count(), stoppers.into_inner()), (1, 1));
}

#[test]
#[should_panic = "planted"]
fn a_panic_ends_the_run_while_other_cores_wait() {
    let (smp, never) = (Smp::<_, 3>::new(), AtomicBool::new(false));
    run_smp(&smp, 3, no_kicks, |core| {
        _ = smp.call(Rank(2), || assert_ne!(core, Rank(0), "planted"));
        while !never.load(Relaxed) {
            ThreadKernel::relax();
        }
    });
}

#[test]
fn runs_on_one_static_take_turns_and_each_starts_afresh() {
    static SMP: Smp<ThreadKernel, 4> = Smp::new();
    let run = |cores| {
        let program = |core: Rank| {
            assert!((0..50).all(|_| SMP.call_on(core.next(cores), || core) == Ok(core)));
            SMP.online_cores().len()
        };
        assert_eq!(run_smp(&SMP, cores, no_kicks, program), vec![Some(cores); cores]);
        run_smp(&SMP, cores, no_kicks, |_| SMP.stop_others(Duration::from_secs(60)));
    };
    std::thread::scope(|scope| [4, 2, 3].map(|cores| scope.spawn(move || run(cores))).len());
}
