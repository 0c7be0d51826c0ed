//! The send and receive state machines, the traits that they run on, and the transport through the
//! MPBs.
//!
//! Nothing here waits or reads a clock. A step does bounded work and says whether it advanced.

pub(crate) mod attachment;
pub(crate) mod events;
pub(crate) mod layer;
pub(crate) mod local;
pub(crate) mod matching;
mod progress;
pub(crate) mod receiving;
pub(crate) mod remote_memory;
mod sending;
pub(crate) mod topology;
pub(crate) mod transport;
pub(crate) mod unexpected;
pub(crate) mod wildcard;

pub(crate) use attachment::Attachment;
pub(crate) use events::Events;
pub(crate) use layer::{Claim, Layer, Wanted, on_top_of};
pub use layer::{MatchesTags, Platform};
#[cfg(any(feature = "hosted", feature = "sim"))]
pub(crate) use local::Channel;
pub(crate) use local::Table;
pub use local::{Channels, LentChannels, Local, mark};
pub(crate) use progress::{Progress, Step};
pub(crate) use receiving::{Accept, Receiving, SourceLane, accept_any};
pub(crate) use remote_memory::RemoteMemory;
pub(crate) use sending::{Delivery, Sending};
pub(crate) use topology::Topology;
pub(crate) use transport::{
    Decision, Found, InPlace, Label, Path, Peers, Place, Receive, Record, Transmit, Transport,
};
#[cfg(feature = "link")]
pub(crate) use transport::{Fault, Receipt, Sent};
pub use unexpected::Unexpected;

pub(crate) use crate::memory::layout::Route;
