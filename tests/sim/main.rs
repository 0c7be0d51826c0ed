//! The simulator, and what it shows of the protocol. `MPB_SEED=N` replays one schedule.

mod allgather;
mod cache_lines;
mod calls;
mod clones;
mod conformance;
mod costs;
mod deadlocks;
mod delivery;
mod detection;
mod halves;
mod holders;
mod hotplug;
mod locks;
mod mishaps;
mod model;
mod post_mortem;
mod random_programs;
mod restarts;
mod returns;
mod scribbles;
mod tags;
mod tasks;
#[cfg(feature = "trace")]
mod trace;
mod waking;

use std::time::Duration;

use mpb::Geometry;
use mpb::sim::{Caches, Sim};

/// Long enough for all other ranks to do what they can.
const AGES: Duration = Duration::from_secs(1);

/// Each seed on each kind of cache. The seed picks how memory starts.
fn sims(geometry: Geometry, seeds: u64) -> impl Iterator<Item = Sim> {
    Sim::new(geometry).with_step_limit(20_000_000).seeds(seeds).flat_map(|sim| {
        let sim = match sim.seed() % 3 {
            0 => sim.with_garbage(),
            1 => sim.with_launcher(),
            _ => sim,
        };
        Caches::ALL.iter().map(move |&caches| sim.clone().with_caches(caches))
    })
}

/// Whether `MPB_SEED` leaves one seed, which need not reach all that a test's seeds reach together.
fn is_one_seed() -> bool {
    std::env::var_os("MPB_SEED").is_some()
}

/// Bytes that differ from seed to seed.
fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
