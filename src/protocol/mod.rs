//! The send and receive state machines, the traits that they run on, and the transport through the
//! MPBs.
//!
//! Nothing here waits or reads a clock. A step does bounded work and says whether it advanced.

pub(crate) mod events;
pub(crate) mod layer;
pub(crate) mod local;
pub(crate) mod receiving;
pub(crate) mod remote_memory;
mod sending;
pub(crate) mod topology;
pub(crate) mod transport;
pub(crate) mod wildcard;

pub(crate) use crate::parts::progress::{Progress, Step};
pub(crate) use crate::parts::record::{Decision, Fault, Place, Record};
pub(crate) use events::Events;
pub(crate) use layer::{Claim, Layer, Matcher, on_top_of};
pub use layer::{MatchesTags, Platform};
#[cfg(any(feature = "hosted", feature = "sim"))]
pub use local::HeapChannels;
pub use local::{ChannelTable, Channels, LentChannels, Local, mark};
pub(crate) use receiving::{Accept, Receiving, SourceLane, accept_any, recv_at_once};
pub(crate) use remote_memory::RemoteMemory;
pub(crate) use sending::{Delivery, Sending, check_size};
pub(crate) use topology::{Attachment, Topology};
pub(crate) use transport::{InPlace, Peers, Receive, Transmit, Transport, discard, peek};

pub(crate) use crate::memory::layout::Route;
