//! From a core that can take interrupts to the kernel's main function and back.

use mpb::Rank;
use mpb::ports::{Clock, Halting};

use crate::cores::{DOORBELLS, rank};
use crate::description::hardware_ids;
use crate::tick::SharedTimer;
use crate::{arch, memory};

pub type Port<C = SharedTimer> = Halting<arch::Controller, C>;

/// What a kernel's main function is given.
pub struct Core {
    pub rank: Rank,
    /// The number of cores that the machine has.
    pub cores: usize,
    pub port: Port,
    /// A mebibyte or more that is this core's alone, starting on a page.
    pub memory: &'static mut [u8],
}

unsafe extern "Rust" {
    safe fn kernel_main(core: Core);
}

/// Another port for the calling core, such as a panic handler needs. The caller is masked or pinned.
pub fn port() -> Port {
    port_with(SharedTimer)
}

/// As [`port`], with another clock.
pub fn port_with<C: Clock>(clock: C) -> Port<C> {
    let home = rank();
    // SAFETY: the port can tell where it is, and all cores run this kernel behind coherent caches.
    let port = unsafe {
        Halting::new(&DOORBELLS[home.index()], arch::interrupts(), clock)
            .on_core(home, |_| rank().index())
            .in_one_address_space()
    };
    // A virtual core that spins may be keeping the one that it waits for off the host's CPU.
    port.with_spins(2)
}

/// Runs the kernel on a core that can take interrupts.
///
/// # Safety
///
/// Each core calls it once.
pub(crate) unsafe fn run() -> ! {
    let (rank, cores) = (rank(), hardware_ids().len());
    // SAFETY: the caller's promise.
    let memory = unsafe { memory::claim(rank) };
    kernel_main(Core { rank, cores, port: port(), memory });
    if rank == Rank(0) { arch::exit(true) } else { arch::park() }
}
