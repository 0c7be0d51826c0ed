//! `mpb::smp` in a kernel with threads that migrate, locks that mask, and real page tables.

mod context;
mod lock;
mod scheduler;
mod threads;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use mpb::smp::{self, Kernel as _};
use mpb::{Endpoint, Error, Rank, RankSet};
use mpb_conformance::Verdict;
use qemu_tests::{Machine, Watched, hooks, info, option};

use self::lock::{MAX_CORES, SMP};
use self::scheduler::{MIGRATIONS, RETURNS};
use crate::{Kernel, paging};

fn is_misfit(ep: &Endpoint<Kernel>) -> bool {
    !(2..=MAX_CORES).contains(&ep.ranks())
}

const MISFIT: Verdict = Verdict::Skipped { needs: "2 to 8 cores" };

pub fn threads_migrate_while_all_happens(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    if is_misfit(ep) {
        return Ok(MISFIT);
    }
    paging::enable(threads::FIRST_PAGE);
    scheduler::start_core();
    ep.barrier()?;
    if ep.rank() == Rank(0) {
        scheduler::spawn(threads::ALL);
    }
    ep.barrier()?;
    scheduler::run();
    if ep.rank() == Rank(0) {
        let (migrations, returns) = (MIGRATIONS.load(Relaxed), RETURNS.load(Relaxed));
        info!("threads migrated {migrations} times, and cores came back online {returns} times");
        assert!(migrations > 100 && returns > 0);
    }
    Ok(Verdict::Passed)
}

/// Only an NMI stops a core that spins masked. No other test can follow.
pub fn a_panic_stops_the_others(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    const MASKED: Rank = Rank(1);
    static IS_MASKED: AtomicBool = AtomicBool::new(false);
    if is_misfit(ep) {
        return Ok(MISFIT);
    } else if option("trace").is_some() {
        return Ok(Verdict::Skipped { needs: "a run with no timeline" });
    }
    hooks::IPI.set(|| _ = SMP.interrupt());
    hooks::NMI.set(|| SMP.nmi());
    SMP.online().expect("the core is in range");
    ep.barrier()?;
    match ep.rank() {
        Rank(0) => {
            while !IS_MASKED.load(Relaxed) {
                core::hint::spin_loop()
            }
        }
        MASKED => Machine::masked(|_| {
            loop {
                IS_MASKED.store(true, Relaxed);
            }
        }),
        _ => qemu_tests::idle(),
    }
    if cfg!(target_arch = "x86_64") {
        assert_eq!(SMP.stop_others(Watched::timeout()), Ok(()));
        IS_MASKED.store(false, Relaxed);
        assert!((0..1_000_000).all(|_| !IS_MASKED.load(Relaxed)), "a stopped core runs");
    } else {
        let only_masked = smp::Error::Incomplete {
            late: [MASKED].into_iter().collect(),
            offline: RankSet::EMPTY,
        };
        // The host may hold the others up.
        assert!((0..1000).any(|_| SMP.stop_others(Duration::from_millis(50)) == Err(only_masked)));
    }
    info!("passed");
    qemu_tests::exit(true)
}
