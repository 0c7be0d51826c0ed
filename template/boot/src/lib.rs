//! What a kernel stands on in QEMU: booting each core, interrupts, a console, memory, and what mpb asks for.
//!
//! A kernel names its main function with [`entry!`]. That runs on core 0, and on each core that is
//! then [started](start_core). QEMU reports success when it returns on core 0. An exception panics.
#![no_std]

pub mod arch;
mod cores;
mod description;
#[cfg_attr(target_arch = "aarch64", path = "entry/aarch64.rs")]
#[cfg_attr(target_arch = "arm", path = "entry/cortex_m.rs")]
#[cfg_attr(target_arch = "riscv64", path = "entry/riscv64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "entry/x86_64/mod.rs")]
mod entry;
pub mod hooks;
mod kernel;
mod memory;
mod run;
pub mod tick;

use core::fmt::{self, Write};

pub use arch::exit;
pub use cores::{doorbell_count, rank, start_core};
pub use description::{MAX_CORES, hardware_ids, option};
pub use kernel::{Machine, idle};
pub use memory::{check_stack, shared_memory};
pub use run::{Core, Port, port, port_with};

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

/// Prints a line of up to 1,023 bytes. Those of two cores never mix.
pub fn print_line(text: fmt::Arguments) {
    let mut line = heapless::Vec::<u8, 1024>::new();
    // What does not fit is left out.
    _ = line.write_fmt(text);
    line.truncate(line.capacity() - 1);
    line.extend(*b"\n");
    arch::write(&line);
}
