//! The parts that the protocol is made of.
//!
//! Each owns its fields and states their invariants, is given the memory that it works on, and
//! knows nothing of the others. The two ends of a ring share only the format in `record`.

pub(crate) mod chunk_pool;
pub(crate) mod membership;
pub(crate) mod notifier;
pub(crate) mod peer_state;
pub(crate) mod record;
pub(crate) mod ring_receiver;
pub(crate) mod ring_sender;
#[cfg(test)]
mod tests;
