//! Arm's `virt` board at EL1, with the MMU and caches on and a GICv3.

use core::arch::asm;

use aarch64_cpu::registers::{MPIDR_EL1, Readable};
use mpb::ports::aarch64::{Sgi, VirtualClock};
use smccc::{Hvc, psci};

use crate::description::{HardwareId, hardware_ids};

pub type Controller = Sgi;

pub(crate) const DOORBELL: u8 = 0;

unsafe extern "C" {
    fn _start();
}

pub fn interrupts() -> Sgi {
    Sgi::new(DOORBELL, hardware_ids())
}

pub fn clock() -> VirtualClock {
    VirtualClock::from_firmware()
}

pub(crate) fn hardware_id() -> HardwareId {
    MPIDR_EL1.get() as usize & 0xff_00ff_ffff
}

pub(crate) fn start_core(mpidr: HardwareId) {
    psci::cpu_on::<Hvc>(mpidr as u64, _start as *const () as u64, 0).expect("the core starts");
}

/// Stops the calling core for good.
pub fn park() -> ! {
    // SAFETY: it only turns interrupts away.
    unsafe { asm!("msr icc_igrpen1_el1, xzr") };
    loop {
        aarch64_cpu::asm::wfi();
    }
}

/// Raises an exception.
#[inline(always)]
pub fn illegal_instruction() -> ! {
    // SAFETY: the handler never returns.
    unsafe { asm!("udf #0", options(noreturn)) }
}
