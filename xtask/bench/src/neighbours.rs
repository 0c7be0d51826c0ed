//! A token ring beside pipes, on a quiet machine and on one whose CPUs all have other work.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use anyhow::Result;
use xshell::cmd;
use xtask_build::rcce::Installation;
use xtask_build::table::Table;

use super::rig::{Rig, TIMEOUT};

const CASE: &str = "ring,4,4";

pub fn table(rig: &Rig) -> Result<Table> {
    let installation = Installation::for_trial(rig.sh)?;
    let program = &installation.compile("cc -O2", "bench/token_ring.c", "token_ring")?;
    let race = || {
        let pipes = cmd!(rig.sh, "timeout {TIMEOUT} {program} pipes");
        rig.race([installation.rccerun(4).arg(program), pipes])
    };
    let rows = [
        ("ring of 4, quiet", race()?, None),
        ("the same, each CPU busy", while_busy(race)?, Some(4.0)),
    ];
    let mut table = Table::of_comparisons();
    for (title, [mpb, pipes], must) in rows {
        table.compare(title, mpb.median(CASE)?, ("pipes", pipes.median(CASE)?), must);
    }
    Ok(table)
}

/// Runs `body` beside one thread for each CPU that only computes.
fn while_busy<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Stop<'s>(&'s AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (cpus, is_over) = (thread::available_parallelism()?.get(), &AtomicBool::new(false));
    thread::scope(|scope| {
        let _stop = Stop(is_over);
        for _ in 0..cpus {
            // A `pause` in this loop could have a hypervisor take the CPU away.
            scope.spawn(|| while !is_over.load(Relaxed) {});
        }
        body()
    })
}
