//! What the kernels in `src/bin` have in common: the boot code of `template/boot`, a log, and a port
//! that tells of a hang. QEMU reports failure when any core panics or takes an exception.
#![no_std]

pub mod examples;
mod log;
mod watched;

pub use boot::*;
pub use log::await_inspection;
pub use watched::Watched;
