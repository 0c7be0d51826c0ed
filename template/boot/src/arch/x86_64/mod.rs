//! A PC: entered by PVH, with its cores in the MADT and its console on COM1.

mod firmware;
mod interrupts;

use core::arch::{asm, global_asm};
use core::ptr;

use mpb::ports::Halting;
use mpb::ports::x86_64::{Ipi, LocalApic, TscClock};
use spin::{Mutex, Once};
use uart_16550::Uart16550;
use uart_16550::backend::PioBackend;
use x86_64::instructions::port::PortWriteOnly;

use self::firmware::StartInfo;
use self::interrupts::{ALARM, DOORBELL, SPURIOUS};
use crate::cores::{self, hardware_ids};
use crate::memory;
use crate::tick::SharedTimer;

pub const MAX_CORES: usize = 255;
pub type Port<C = SharedTimer> = Halting<Ipi, C>;
pub type HardwareId = u32;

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

static APIC: Once<LocalApic> = Once::new();
static CLOCK: Once<TscClock> = Once::new();

unsafe extern "C" fn main(start_info: *const StartInfo, arrival: usize) -> ! {
    interrupts::install();
    let page = LocalApic::physical_address() as usize;
    // SAFETY: `boot.s` maps the page to itself, uncached, and the handlers are in place.
    let apic = unsafe { LocalApic::enable(page, ALARM, SPURIOUS) };
    if arrival == 0 {
        APIC.call_once(|| apic);
        let (start, end) = (&raw const trampoline, &raw const trampoline_end);
        // SAFETY: QEMU gave the first core a start_info, and no other runs yet. The trampoline's
        // page is free once the firmware's data has been read.
        unsafe {
            // This masks the legacy interrupt controller, which the firmware left on.
            PortWriteOnly::new(0x21).write(u8::MAX);
            CLOCK.call_once(|| TscClock::calibrate(apic).expect("the PIT counts"));
            cores::describe_machine((*start_info).apic_ids(), (*start_info).command_line());
            let page = ptr::with_exposed_provenance_mut(TRAMPOLINE);
            ptr::copy_nonoverlapping(start, page, end.addr() - start.addr());
        }
    }
    x86_64::instructions::interrupts::enable();
    // SAFETY: every core comes here once.
    unsafe { cores::run() }
}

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
