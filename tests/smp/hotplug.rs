//! Kicks, and cores that go offline under everything else.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use mpb::smp::{Error, Kernel, Kick, Kicks, Targets};
use mpb::{Rank, RankSet};

use crate::*;

const KINDS: [Kick; 2] = [Kick::new(0), Kick::new(7)];

/// Each kick is about one more job for its core, and a core takes all jobs of each kind that has come.
struct Jobs<const CORES: usize>([[AtomicU32; CORES]; 2]);

impl<const CORES: usize> Jobs<CORES> {
    fn add(&self, smp: &Smp<K, CORES>, number: usize) {
        count(&self.0[number % 2][number % CORES]);
        smp.kick(Rank((number % CORES) as u8), KINDS[number % 2]).unwrap();
    }

    fn take(&self, kicks: Kicks) {
        assert!(is_masked() && kicks.bits() & !0x81 == 0);
        for (jobs, _) in self.0.iter().zip(KINDS).filter(|it| kicks.contains(it.1)) {
            jobs[K::core()].store(0, Relaxed);
        }
    }
}

fn do_everything<const CORES: usize>(seeds: u64) {
    let misses = AtomicU32::new(0);
    for (sim, smp) in machines::<CORES>(seeds) {
        let (jobs, lock) = (Jobs::<CORES>([counters(), counters()]), Lock::default());
        let (is_offline, progress) = (counters::<CORES>(), AtomicU32::new(0));
        let is_online = || assert_eq!(is_offline[K::core()].load(Relaxed), 0);
        let program = |thread: usize| {
            let mut random = fastrand::Rng::with_seed(sim.seed() << 8 | thread as u64);
            for _ in 0..8 {
                let runs = counters::<CORES>();
                let closure =
                    || (is_online(), work(5), count(&runs[K::core()]), count(&progress)).0;
                match random.u32(..5) {
                    0 => K::masked(|_| {
                        smp.offline().unwrap();
                        is_offline[K::core()].store(1, Relaxed);
                        // An IPI that was on its way does nothing.
                        (0..random.u32(..10))
                            .for_each(|_| assert_eq!(smp.interrupt(), Kicks::NONE));
                        is_offline[K::core()].store(0, Relaxed);
                        smp.online().unwrap();
                        count(&progress);
                    }),
                    1 => {
                        let offline = match smp.call(RankSet::all(CORES), closure) {
                            Ok(()) => RankSet::EMPTY,
                            Err(Error::Incomplete { offline, .. }) => (count(&misses), offline).1,
                            Err(error) => panic!("{error}"),
                        };
                        assert!(
                            Rank::all(CORES)
                                .map(|it| u32::from(!offline.contains(it)))
                                .eq(counts(&runs))
                        );
                    }
                    2 => lock.with(&smp, || smp.call_anywhere(Targets::All, closure)).unwrap(),
                    3 => lock.with(&smp, || jobs.add(&smp, random.usize(..1000))),
                    _ => {
                        let change = || {
                            let before = progress.load(Relaxed);
                            (work(50), progress.load(Relaxed) - before).1
                        };
                        assert_eq!(smp.stop_the_world(change), Ok(0));
                    }
                }
            }
        };
        sim.run_smp(&smp, CORES + 2, |kicks| (is_online(), jobs.take(kicks)).1, program);
        assert_eq!(jobs.0.each_ref().map(counts), [[0; CORES]; 2], "seed {}", sim.seed());
    }
    assert!(misses.into_inner() > 0);
}

#[test]
fn a_call_knows_where_it_has_run_and_no_kick_is_lost_while_cores_come_and_go() {
    do_everything::<2>(300);
    do_everything::<4>(200);
    do_everything::<MANY>(10);
}

#[test]
fn a_closure_takes_its_own_core_offline_and_the_call_succeeds() {
    for (sim, smp) in machines::<3>(50) {
        sim.run_smp(&smp, 1, no_kicks, |_| {
            assert_eq!(smp.call_on(Rank(1), || smp.offline()), Ok(Ok(())));
            assert_eq!(smp.online_cores(), [Rank(0), Rank(2)].into());
        });
    }
}
