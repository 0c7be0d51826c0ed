//! The user's handle: one poll, and its blocking, try and future forms.

mod attach;
pub(crate) mod blocking;
mod deadline;
mod futures;
pub mod halves;
mod handle;
mod in_place;
mod join;
#[cfg(feature = "link")]
mod linking;
pub(crate) mod operations;
pub(crate) mod poll;
pub(crate) mod recv;
mod requests;
mod send;
mod sources;
pub(crate) mod span;
pub(crate) mod view;

pub use attach::{Bare, Mpbs};
pub use deadline::Timed;
pub use handle::Endpoint;
pub use in_place::{Borrowed, Reservation};
#[cfg(feature = "hosted")]
pub use requests::GrowingRequests;
pub use requests::{Buffer, Completion, Completions, Request, Requests};
pub use sources::OnlyFrom;
pub use view::Synchronous;
