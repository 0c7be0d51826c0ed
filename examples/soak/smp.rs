//! Calls, kicks and stops of the world, among cores that go offline and return. Each run of a closure is a message.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use mpb::hosted::{ThreadKernel, run_smp};
use mpb::smp::{Error, Kernel, Kick, Smp, Targets};
use mpb::{Rank, RankSet};

use crate::tally::Tally;

const CORES: usize = 3;

static SMP: Smp<ThreadKernel, CORES> = Smp::new();
/// The closures that have run on a core that is online. One that is not is never parked, and runs its own.
static RUNS: AtomicU64 = AtomicU64::new(0);

/// Gives how many closures it has had run.
fn step() -> usize {
    let runs = [const { AtomicU64::new(0) }; CORES];
    let closure = || {
        let core = ThreadKernel::core();
        RUNS.fetch_add(SMP.online_cores().contains(Rank(core as u8)).into(), Relaxed);
        runs[core].fetch_add(1, Relaxed);
    };
    let targets = RankSet::from_iter(Rank::all(CORES).filter(|_| fastrand::u8(..4) > 0));
    let result = match fastrand::u8(..100) {
        0 => {
            let is_still =
                || [RUNS.load(Relaxed), (std::thread::yield_now(), RUNS.load(Relaxed)).1];
            assert!(matches!(SMP.stop_the_world(is_still), Ok([before, after]) if before == after));
            return 0;
        }
        1 => return SMP.offline().map(|()| 0).unwrap(),
        2..10 => return SMP.online().map(|()| 0).unwrap(),
        10 => {
            return SMP.kick(Rank(fastrand::u8(..CORES as u8)), Kick::new(0)).map(|()| 0).unwrap();
        }
        11..20 => SMP.within(Duration::from_micros(fastrand::u64(..20))).call(targets, closure),
        20..60 => SMP.call_anywhere(Targets::from(targets), closure),
        _ => SMP.call(targets, closure),
    };
    let missing = match result {
        Err(Error::Incomplete { late, offline }) => late.iter().chain(offline.iter()).collect(),
        other => other.map(|()| RankSet::EMPTY).unwrap(),
    };
    let due =
        Rank::all(CORES).map(|core| u64::from(targets.contains(core) && !missing.contains(core)));
    assert_eq!(runs.each_ref().map(|it| it.load(Relaxed))[..], Vec::from_iter(due), "{result:?}");
    targets.len() - missing.len()
}

pub fn run(tally: Tally) -> Result<()> {
    let tally = Mutex::new(tally);
    loop {
        run_smp(&SMP, CORES, drop, |_| {
            let count: usize = (0..5000).map(|_| step()).sum();
            let mut tally = tally.lock().unwrap();
            (0..count).for_each(|_| tally.add());
        });
    }
}
