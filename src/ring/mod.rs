//! The ring: slots that one producer fills and one consumer empties, in order.
//!
//! A slot starts with a *stamp*, which the producer writes last. A stamp holds the position after its slot, so
//! one from an earlier lap or session never passes for a new one, and a ring of zeros is empty. The
//! consumer writes only its *flag*, which gives *credit* by saying how far it has read. So each line has
//! one writer, and nothing needs compare-and-swap.
//!
//! An end that wants to sleep asks for its doorbell, fences, and looks once more. An end that has
//! written something fences, and then reads whether its peer has asked. One of the two sees the other.

mod consumer;
mod producer;
mod slots;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use consumer::{Consumer, Next};
pub(crate) use producer::Producer;
pub(crate) use slots::Ring;
pub use words::Session;
pub(crate) use words::{Flag, Kind, Position, Signals, Stamp};
