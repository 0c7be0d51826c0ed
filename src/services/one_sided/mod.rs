//! One-sided access to a symmetric window in each MPB.

mod access;
mod allocator;
mod bakery;
mod block;
mod flag;
mod lock;
mod window;

pub use allocator::Allocator;
pub use block::Block;
pub use flag::Flag;
