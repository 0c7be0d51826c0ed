//! `mpbrun` with real processes.

mod deadlock;
mod ending;
mod failing;
mod harness;
mod nodes;
mod output;
mod starting;
