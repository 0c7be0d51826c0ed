//! What lies where in an MPB, and the only code that touches one.
//!
//! The public part is for MPBs that are not an [`Mpbs`](crate::Mpbs) static: at fixed addresses,
//! far apart, or behind caches that are not coherent. Describe them with [`Direct`] and pass that
//! to [`Endpoint::attach`](crate::Endpoint::attach).

pub(crate) mod data;
pub(crate) mod geometry;
pub(crate) mod header;
pub(crate) mod layout;
pub(crate) mod lines;
pub(crate) mod region;
pub(crate) mod shape;
#[cfg(test)]
mod tests;

pub use crate::platform::{
    Address, Adjacent, Cache, CacheLine, Coherent, Direct, Map, Memory, Uncached,
};
#[doc(hidden)]
pub use crate::platform::{Intent, Location, RawLocation};
