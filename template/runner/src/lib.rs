//! Getting what a bare-metal machine needs, building for it, and starting it.

mod machine;
pub mod progress;
pub mod setup;
mod sysroot;

pub use machine::{Emulator, Machine, PASSED};
pub use sysroot::cache_dir;
