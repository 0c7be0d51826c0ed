//! Message passing between cores through per-core buffers.
#![no_std]

#[cfg(any(test, feature = "hosted", feature = "sim"))]
extern crate std;

mod endpoint;
mod error;
#[cfg(feature = "hosted")]
pub mod hosted;
#[cfg(feature = "link")]
pub mod link;
pub mod memory;
mod names;
mod platform;
mod protocol;
mod services;
#[cfg(feature = "sim")]
pub mod sim;

#[cfg(feature = "hosted")]
pub use endpoint::GrowingRequests;
pub use endpoint::{
    Bare, Buffer, Completion, Completions, Endpoint, Mpbs, Platform, Request, Requests,
    Synchronous, Timed,
};
pub use error::{Error, ErrorKind, GeometryError, LayoutField, Service};
pub use memory::geometry::Geometry;
pub use names::{Envelope, Lane, OnLane, Rank, Source, Tag};
pub use platform::{Instant, Port, Wait, ports};
pub use protocol::{Channels, Exit, Local, mark};
pub use zerocopy;
