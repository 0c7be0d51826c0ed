//! The simulator, and what it shows of the protocol. `MPB_SEED=N` replays one schedule.

mod conformance;
