//! The two transports side by side: the MPBs for the ranks of this node, and the link for the rest.

mod attachment;
mod job;
mod remote_memory;
mod routing;

pub use job::Linked;
