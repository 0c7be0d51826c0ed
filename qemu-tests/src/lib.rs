//! What the kernels in `src/bin` stand on: booting, a log, memory and a port, on each machine.
//!
//! A kernel names its main function with [`entry!`]. That runs on core 0, and on each core that is
//! then [started](start_core). QEMU reports success when it returns on core 0, and failure when any
//! core panics or takes an exception.
#![no_std]

pub mod arch;
mod boot;
pub mod examples;
mod log;
mod memory;
pub mod tick;
mod watched;

pub use arch::Port;
pub use boot::{Core, doorbell_count, option, start_core};
pub use memory::{check_stack, shared_memory};
pub use watched::Watched;

/// Names the `fn(Core)` that each core runs.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(no_mangle)]
        fn kernel_main(core: $crate::Core) {
            $main(core)
        }
    };
}
