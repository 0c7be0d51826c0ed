//! `mpbrun` with real processes.

mod deadlock;
mod ending;
mod failing;
#[path = "../../../tests/support/fork.rs"]
mod fork;
mod harness;
mod inspecting;
mod nodes;
mod output;
mod rings;
mod starting;
#[path = "../../../tests/support/timeline.rs"]
mod timeline;
mod tracing;
