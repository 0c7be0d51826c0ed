//! What is built on the lanes.

pub mod active_messages;
pub mod calls;
pub(crate) mod collectives;
pub mod delivery;
pub mod hotplug;
pub mod inspect;
pub(crate) mod matching;
pub(crate) mod one_sided;
#[cfg(feature = "shared")]
pub mod shared;
pub mod smp;
#[cfg(feature = "tasks")]
pub mod tasks;
