//! What `mpb::smp` asks of a kernel.

use mpb::ports::{Clock, Interrupts};
use mpb::smp::Kernel;
use mpb::{Instant, Rank};

use crate::{arch, cores};

/// The machine that this code boots.
pub struct Machine;

// SAFETY: each core has a rank of its own, and only a handler switches threads.
unsafe impl Kernel for Machine {
    fn core() -> usize {
        cores::rank().index()
    }

    #[inline]
    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        let were_on = !arch::interrupts().is_masked();
        arch::interrupts().masked(|| section(were_on))
    }

    fn send_ipi(core: Rank) {
        arch::interrupts().raise(core);
    }

    #[cfg(target_arch = "x86_64")]
    fn send_nmi(core: Rank) {
        const NMI: u32 = 0x4400;
        // SAFETY: each core that is online has a handler for it.
        unsafe { arch::apic().send_ipi(crate::hardware_ids()[core.index()], NMI) };
    }

    fn now() -> Option<Instant> {
        Some(arch::clock().now())
    }

    fn halt() -> ! {
        arch::park()
    }
}

/// Has the calling core do nothing but take interrupts.
pub fn idle() -> ! {
    loop {
        // SAFETY: the caller wants interrupts.
        arch::interrupts().masked(|| unsafe { arch::interrupts().halt() });
    }
}
