#![doc = include_str!("../README.md")]
#![no_std]

#[macro_use]
mod outcome;
#[macro_use]
mod case;
mod pattern;
mod roles;
mod transfer;

pub mod active_messages;
pub mod collectives;
pub mod futures;
pub mod giving_up;
pub mod halves;
pub mod messages;
pub mod one_sided;
pub mod order;
pub mod places;
pub mod progress;
pub mod requests;
#[cfg(target_has_atomic = "8")]
pub mod shared;
pub mod sizes;
pub mod tags;
pub mod uneven;
pub mod zero_copy;

pub use case::{Case, MIN_SCRATCH};
pub use outcome::{Failure, Verdict};

/// All the cases but those of halves and of a shared endpoint.
pub fn cases<P: mpb::Platform>() -> impl Iterator<Item = Case<P>> {
    messages::cases()
        .chain(sizes::cases())
        .chain(order::cases())
        .chain(requests::cases())
        .chain(progress::cases())
        .chain(giving_up::cases())
        .chain(collectives::cases())
        .chain(uneven::cases())
        .chain(tags::cases())
        .chain(places::cases())
        .chain(one_sided::cases())
        .chain(active_messages::cases())
        .chain(zero_copy::cases())
        .chain(futures::cases())
}
