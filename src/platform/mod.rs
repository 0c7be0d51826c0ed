//! The lowest floor: how lines are read and written, and how a core sleeps, wakes and tells time.

mod port;
pub mod ports;

pub use port::{Instant, Port, Wait};
