//! Message passing between cores through per-core buffers.
#![no_std]

#[cfg(feature = "hosted")]
extern crate std;

mod names;
mod platform;

pub use names::{Envelope, Lane, OnLane, Rank, Source, Tag};
pub use platform::{Instant, Port, Wait, ports};
