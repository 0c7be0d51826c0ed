//! Booting a PC, which is entered by PVH and has its cores in the MADT.

mod firmware;
mod interrupts;

use core::arch::global_asm;
use core::ptr;

use mpb::ports::x86_64::{LocalApic, TscClock};
use x86_64::instructions::port::PortWriteOnly;

use self::firmware::StartInfo;
use self::interrupts::{ALARM, SPURIOUS};
use crate::arch::{APIC, CLOCK, TRAMPOLINE, hardware_id};
use crate::description::describe_machine;
use crate::memory;
use crate::run::run;

global_asm!(
    include_str!("boot.s"),
    main = sym main,
    stack_size = const memory::STACK_SIZE,
    options(att_syntax),
);

unsafe extern "C" {
    static trampoline: u8;
    static trampoline_end: u8;
}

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
            describe_machine(hardware_id(), (*start_info).apic_ids(), (*start_info).command_line());
            let page = ptr::with_exposed_provenance_mut(TRAMPOLINE);
            ptr::copy_nonoverlapping(start, page, end.addr() - start.addr());
        }
    }
    x86_64::instructions::interrupts::enable();
    // SAFETY: every core comes here once.
    unsafe { run() }
}
