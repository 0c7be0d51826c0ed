//! The ring: slots that one producer fills and one consumer empties, in order.
//!
//! A slot starts with a *stamp*, which the producer writes last. The slot is full when its stamp holds
//! the [`Position`] at which the consumer expects it. The consumer writes only its [`Flag`], which says
//! how far it has read, so each line has one writer and nothing needs compare-and-swap.
//!
//! An end that wants to sleep asks for its doorbell, fences, and looks once more. An end that has
//! written something fences, and then reads whether its peer has asked. One of the two sees the other.

mod consumer;
mod producer;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use consumer::Consumer;
pub(crate) use producer::{BadCredit, Producer};
pub(crate) use ring::Ring;
pub use words::Session;
pub(crate) use words::{Flag, Kind, Position, Signals, Stamp};

#[expect(clippy::module_inception)]
mod ring;
