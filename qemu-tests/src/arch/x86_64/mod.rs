//! A PC: entered by PVH, with its cores in the MADT and its log on COM1.

mod apic;
mod firmware;
mod interrupts;

use core::arch::x86_64::__cpuid;
use core::arch::{asm, global_asm};
use core::ptr;

use mpb::ports::Halting;
use mpb::ports::x86_64::{Ipi, TscClock};
use spin::Mutex;
use uart_16550::Uart16550;
use uart_16550::backend::PioBackend;
use x86_64::instructions::port::PortWriteOnly;

use self::apic::apic;
pub(crate) use self::apic::clock;
use self::firmware::StartInfo;
use crate::{boot, memory};

pub const MAX_CORES: usize = 255;
pub type Port = Halting<Ipi, TscClock>;
pub(crate) type HardwareId = u32;

global_asm!(
    include_str!("boot.s"),
    main = sym main,
    stack_size = const memory::STACK_SIZE,
    options(att_syntax),
);

/// Where the trampoline runs: the page that a start-up IPI names.
const TRAMPOLINE: usize = 0x8000;

unsafe extern "C" {
    static trampoline: u8;
    static trampoline_end: u8;
}

unsafe extern "C" fn main(start_info: *const StartInfo, arrival: usize) -> ! {
    interrupts::install();
    apic::enable();
    if arrival == 0 {
        let (start, end) = (&raw const trampoline, &raw const trampoline_end);
        // SAFETY: QEMU gave the first core a start_info, and no other runs yet. The trampoline's
        // page is free once the firmware's data has been read.
        unsafe {
            boot::describe_machine((*start_info).apic_ids(), (*start_info).command_line());
            let page = ptr::with_exposed_provenance_mut(TRAMPOLINE);
            ptr::copy_nonoverlapping(start, page, end.addr() - start.addr());
        }
        defmt::info!(
            "the APICs are in {=str} mode",
            if apic::has_x2() { "x2APIC" } else { "xAPIC" }
        );
    }
    let clock = clock();
    x86_64::instructions::interrupts::enable();
    // SAFETY: every core installs the handler first, and comes here once, for its own doorbell.
    unsafe {
        let ipi = Ipi::new(apic(), interrupts::DOORBELL, boot::hardware_ids());
        boot::run(Halting::new(boot::doorbell(), ipi, clock))
    }
}

pub(crate) fn hardware_id() -> HardwareId {
    __cpuid(1).ebx >> 24
}

pub(crate) fn start_core(apic_id: HardwareId) {
    const INIT: u32 = 0x4500;
    const START_UP: u32 = 0x4600 | (TRAMPOLINE >> 12) as u32;
    // QEMU needs none of the pauses that a real machine wants between these.
    for command in [INIT, START_UP, START_UP] {
        // SAFETY: the core has not been started, and the trampoline is in place.
        unsafe { apic().send_ipi(apic_id, command) };
    }
}

pub(crate) fn write_log(frame: &[u8]) {
    // SAFETY: COM1 is at this port, and nothing else uses it.
    static COM1: Mutex<Uart16550<PioBackend>> = match unsafe { Uart16550::new_port(0x3f8) } {
        Ok(uart) => Mutex::new(uart),
        Err(_) => panic!("the port exists"),
    };
    COM1.lock().send_bytes_exact(frame);
}

pub(crate) fn exit(has_passed: bool) -> ! {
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
