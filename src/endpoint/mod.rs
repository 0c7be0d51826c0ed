//! The user's handle: one poll, and its blocking, try and future forms.

// The reference lists the endpoint's methods in the order of these modules, so the common ones come first.
mod handle;

mod send;

pub(crate) mod recv;

mod deadline;

mod attach;
mod join;

mod futures;
pub mod halves;
mod in_place;
#[cfg(feature = "link")]
mod linking;
mod requests;

pub(crate) mod blocking;
pub(crate) mod operations;
pub(crate) mod poll;
pub(crate) mod sources;
pub(crate) mod span;
pub(crate) mod view;

pub use attach::{Bare, Mpbs};
pub use deadline::Timed;
pub use handle::Endpoint;
pub use in_place::{Borrowed, Reservation};
pub use requests::{Buffer, Capacity, Completion, Request, Requests};
