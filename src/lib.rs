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
    Bare, Borrowed, Buffer, Completion, Completions, Endpoint, Mpbs, Platform, Request, Requests,
    Reservation, Synchronous, Timed,
};
pub use error::{Error, ErrorKind, GeometryError, LayoutField};
pub use memory::geometry::Geometry;
pub use names::{Envelope, Lane, OnLane, Rank, Service, Source, Tag};
pub use platform::{Instant, Port, Wait, ports};
pub use protocol::{Channels, Exit, Local, mark};
pub use services::active_messages;
pub use services::collectives::{
    Arrived, BitAnd, BitOr, BitXor, Element, Group, Max, Min, Product, Reduction, Sum, Team,
};
pub use services::one_sided::{Allocator, Block, Flag};
#[cfg(feature = "shared")]
pub use services::shared;
pub use zerocopy;
