//! RISC-V's `virt` board, in supervisor mode under OpenSBI.

use core::arch::asm;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use mpb::ports::Frequency;
use mpb::ports::riscv::{SbiClock, SbiIpi, Zicbom};
use riscv::interrupt::supervisor::{self, Interrupt};

use crate::description::{HardwareId, hardware_ids};

pub type Controller = SbiIpi;

const TIMEBASE: Frequency = Frequency::from_hz(10_000_000);

/// The block of the Zicbom extension, or 0 if the harts lack it. Set before a second hart starts.
pub(crate) static CACHE_BLOCK: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn _start();
}

pub fn interrupts() -> SbiIpi {
    SbiIpi::new(hardware_ids())
}

pub fn clock() -> SbiClock {
    SbiClock::new(TIMEBASE)
}

/// The harts' cache maintenance. QEMU has it from version 8 on.
pub fn zicbom() -> Option<Zicbom<64>> {
    (CACHE_BLOCK.load(Relaxed) == 64).then_some(Zicbom)
}

pub(crate) fn hardware_id() -> HardwareId {
    let hart;
    // SAFETY: `_start` left it in a register that the compiler does not use.
    unsafe { asm!("mv {}, tp", out(reg) hart, options(nomem, nostack)) };
    hart
}

pub(crate) fn start_core(hart: HardwareId) {
    let started = sbi_rt::hart_start(hart, _start as *const () as usize, 0);
    assert!(started.is_ok(), "cannot start hart {hart}: {started:?}");
}

/// Stops the calling core for good.
pub fn park() -> ! {
    supervisor::disable_interrupt(Interrupt::SupervisorSoft);
    supervisor::disable_interrupt(Interrupt::SupervisorTimer);
    loop {
        riscv::asm::wfi();
    }
}

/// Raises an exception.
#[inline(always)]
pub fn illegal_instruction() -> ! {
    // SAFETY: the handler never returns.
    unsafe { asm!("unimp", options(noreturn)) }
}
