//! The simulator, and what it shows of the protocol. `MPB_SEED=N` replays one schedule.

mod allgather;
mod cache_lines;
mod clones;
mod conformance;
mod costs;
mod detection;
mod halves;
mod mishaps;
mod random_programs;
mod restarts;
mod scribbles;
mod waking;

/// Bytes that differ from seed to seed.
fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
