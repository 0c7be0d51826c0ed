//! Non-blocking sends and receives.

mod buffer;
mod calls;
mod order;
mod queues;
mod slots;
mod storage;

pub use buffer::Buffer;
#[cfg(feature = "hosted")]
pub use calls::GrowingRequests;
pub use calls::{Completions, Requests};
pub use slots::{Completion, Request};
