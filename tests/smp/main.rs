//! `mpb::smp`: in the simulator, whose threads are preempted and migrate; step by step; on threads; and under loom.

mod calls;
mod hotplug;
mod model;
mod stepped;
mod stops;
mod threads;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use mpb::sim::{STEP, Sim, SimKernel};
use mpb::smp::{Kernel, Kicks, Smp};
use mpb::{Geometry, Rank};

type K = SimKernel;

/// More than eight cores are served by groups.
const MANY: usize = 11;

/// A new `Smp`, and a simulator of its cores, for each of so many seeds.
fn machines<const CORES: usize>(seeds: u64) -> impl Iterator<Item = (Sim, Smp<K, CORES>)> {
    let geometry = Geometry::scc(CORES).with_services(&[]);
    Sim::new(geometry).with_step_limit(3_000_000).seeds(seeds).map(|sim| (sim, Smp::new()))
}

fn no_kicks(kicks: Kicks) {
    panic!("{kicks:?} came unsent");
}

/// The calling core. Unless it is masked, that may change at once.
fn here() -> Rank {
    Rank(K::core() as u8)
}

fn is_masked() -> bool {
    !K::masked(|were_on| were_on)
}

fn work(steps: u32) {
    (0..steps).for_each(|_| K::relax());
}

fn wait_until(is_over: impl Fn() -> bool) {
    while !is_over() {
        K::relax();
    }
}

fn counters<const N: usize>() -> [AtomicU32; N] {
    [const { AtomicU32::new(0) }; N]
}

fn count(counter: &AtomicU32) {
    counter.fetch_add(1, Relaxed);
}

fn counts<const N: usize>(counters: &[AtomicU32; N]) -> [u32; N] {
    counters.each_ref().map(|it| it.load(Relaxed))
}

/// A spin lock that masks interrupts, and polls while it waits.
#[derive(Default)]
struct Lock(AtomicBool);

impl Lock {
    fn with<R, const CORES: usize>(&self, smp: &Smp<K, CORES>, section: impl FnOnce() -> R) -> R {
        K::masked(|_| {
            while self.0.swap(true, Relaxed) {
                smp.poll();
            }
            (section(), self.0.store(false, Relaxed)).0
        })
    }
}

/// A timeout of so many steps of all cores together.
fn steps(count: u32) -> std::time::Duration {
    STEP * count
}
