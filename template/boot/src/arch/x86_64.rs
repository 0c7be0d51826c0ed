//! A PC, with its console on COM1.

use core::arch::asm;

use mpb::ports::x86_64::{Ipi, LocalApic, TscClock};
use spin::{Mutex, Once};
use uart_16550::Uart16550;
use uart_16550::backend::PioBackend;
use x86_64::instructions::port::PortWriteOnly;

use crate::description::{HardwareId, hardware_ids};

pub type Controller = Ipi;

pub(crate) const DOORBELL: u8 = 32;
/// Where the trampoline runs: the page that a start-up IPI names.
pub(crate) const TRAMPOLINE: usize = 0x8000;

pub(crate) static APIC: Once<LocalApic> = Once::new();
pub(crate) static CLOCK: Once<TscClock> = Once::new();

/// The calling core's APIC.
pub fn apic() -> LocalApic {
    *APIC.wait()
}

pub fn interrupts() -> Ipi {
    // SAFETY: each core has its handler before it unmasks interrupts.
    unsafe { Ipi::new(apic(), DOORBELL, hardware_ids()) }
}

pub fn clock() -> TscClock {
    *CLOCK.wait()
}

pub(crate) fn hardware_id() -> HardwareId {
    apic().id()
}

pub(crate) fn start_core(apic_id: HardwareId) {
    // SAFETY: the core has not been started, and the trampoline is in place.
    unsafe { apic().start_core(apic_id, (TRAMPOLINE >> 12) as u8, &clock()) };
}

pub fn write(bytes: &[u8]) {
    // SAFETY: COM1 is at this port, and nothing else uses it.
    static COM1: Mutex<Uart16550<PioBackend>> = match unsafe { Uart16550::new_port(0x3f8) } {
        Ok(uart) => Mutex::new(uart),
        Err(_) => panic!("the port exists"),
    };
    x86_64::instructions::interrupts::without_interrupts(|| COM1.lock().send_bytes_exact(bytes));
}

pub fn exit(has_passed: bool) -> ! {
    // SAFETY: this is QEMU's isa-debug-exit, which exits with twice the value plus one.
    unsafe { PortWriteOnly::<u32>::new(0xf4).write(if has_passed { 16 } else { 17 }) };
    park()
}

/// Stops the calling core for good.
pub fn park() -> ! {
    loop {
        x86_64::instructions::interrupts::disable();
        x86_64::instructions::hlt();
    }
}

/// Raises an exception.
#[inline(always)]
pub fn illegal_instruction() -> ! {
    // SAFETY: the handler never returns.
    unsafe { asm!("ud2", options(noreturn)) }
}
