//! A lane between two ranks, built on the [ring](crate::ring).
//!
//! A [`Channel`] is one rank's two ends of a lane, and all that it knows of the peer. Whatever holds
//! channels also holds a [`Node`], through which they reach memory and the doorbells.

mod channel;
pub(crate) mod chunk_pool;
mod fast_box;
pub(crate) mod membership;
pub(crate) mod node;
pub(crate) mod peer_state;
pub(crate) mod progress;
mod receiver;
pub(crate) mod record;
mod sender;
#[cfg(test)]
mod tests;

pub use channel::Channel;
pub(crate) use channel::Ends;
pub(crate) use fast_box::{FastBox, LINE, LaneRing};
pub(crate) use node::Node;
pub(crate) use sender::scrub;

/// Whether the build has the code that only saves time, as one that is optimised for speed does.
pub(crate) const HAS_FAST_PATH: bool = cfg!(for_speed);
