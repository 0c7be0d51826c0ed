//! One static for a kernel: a function on any core, from any thread.

mod calls;
#[cfg(target_os = "none")]
mod kernel;
#[cfg(not(target_os = "none"))]
mod threads;

pub use calls::*;
#[cfg(target_os = "none")]
pub use kernel::*;
#[cfg(target_os = "none")]
use kernel::{Machine, smp};
#[cfg(not(target_os = "none"))]
pub use threads::*;
#[cfg(not(target_os = "none"))]
use threads::{Machine, smp};
