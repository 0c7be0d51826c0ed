//! What a rank does, and when: a timeline and statistics.
//!
//! mpb tells its [`Port`](crate::Port) of each [`Event`]. A port that does not listen costs no code
//! and no time. One that does keeps them in a [`Ring`].
//!
//! | Where | To record | To read |
//! |---|---|---|
//! | a kernel | [`Traced`] | [`Ring::statistics`]; [`Ring::print`] and `mpbinspect trace` |
//! | processes | the `trace` feature | `mpbrun --trace FILE --stats` |
//! | the simulator | `Sim::with_trace` | `Run::trace` |
//!
//! [`Endpoint::span`](crate::Endpoint::span) adds a span of your own.

#[cfg(feature = "trace")]
mod arrows;
mod ring;
mod slot;
mod statistics;
mod table;
#[cfg(feature = "trace")]
mod timeline;
mod traced;

pub use crate::platform::event::{Event, Message};
#[cfg(feature = "trace")]
#[doc(hidden)]
pub use ring::Extent;
pub use ring::{Ring, RingError};
pub use statistics::{Statistics, Traffic};
#[doc(hidden)]
pub use table::Table;
#[cfg(feature = "trace")]
pub use timeline::write_timeline;
pub use traced::Traced;
