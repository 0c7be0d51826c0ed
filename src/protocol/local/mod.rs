//! The holders of lanes through the MPBs: an endpoint's table, a half, and a whole lane.

pub(crate) mod attach;
mod endpoint;
pub(crate) mod halves;
mod in_place;
mod peers;
mod table;
mod watch;
pub(crate) mod whole_lane;

pub use attach::mark;
pub use endpoint::Local;
#[cfg(any(feature = "hosted", feature = "sim"))]
pub use table::HeapChannels;
pub use table::{ChannelTable, Channels, LentChannels};
