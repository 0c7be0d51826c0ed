//! One-sided access to a symmetric window in each MPB.

mod access;
mod allocator;
mod block;
mod flag;
mod lock;

pub use allocator::Allocator;
pub use block::Block;
pub use flag::Flag;
