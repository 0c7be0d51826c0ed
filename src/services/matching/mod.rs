//! Receiving by tag, as a layer with a store for the messages that are in the way.

mod calls;
mod seek;
mod store;

pub use calls::Matching;
pub use store::Unexpected;
