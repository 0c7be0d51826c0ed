//! The transport through the MPBs, put together from the parts.
//!
//! `node` has what an endpoint and a half both do with a ring. The others add what only one of them
//! has: a table of rings and the chunks, or a single ring.

pub(crate) mod attach;
mod bakery;
pub(crate) mod halves;
mod hotplug;
mod in_place;
mod node;
mod rings;
mod table;
mod watch;
pub(crate) mod whole_lane;
mod window;

pub use attach::mark;
pub use rings::Local;
#[cfg(any(feature = "hosted", feature = "sim"))]
pub(crate) use table::Channel;
pub use table::{Channels, LentChannels, Table};
