//! Non-blocking sends and receives.

mod buffer;
mod calls;
mod order;
mod queues;
mod slots;
mod storage;

pub use buffer::Buffer;
pub use queues::Requests;
pub use slots::{Completion, Request};
pub use storage::Capacity;
