//! The MPS2 board with an SSE-200: two Cortex-M33s, and a message handling unit as the doorbell.
//!
//! Core 0 tells the time by SysTick, and core 1 by one of the board's timers.

use core::arch::asm;

use mpb::Rank;
use mpb::ports::cortex_m::{Mailbox, SysTickClock};

use super::register;
use crate::description::{HardwareId, MAX_CORES};

pub type Controller = Mailbox;

const CPU_IDENTITY: usize = 0x5001_f000;
const INITSVTOR1: usize = 0x5002_1114;
const CPUWAIT: usize = 0x5002_1118;
/// These are core 0's registers of MHU 0. Core 1's follow.
const MHU_SET: usize = 0x5000_3004;
pub(crate) const MHU_CLEAR: usize = 0x5000_3008;
pub(crate) const MHU_STRIDE: usize = 0x10;
/// Reads as 1 once timer 1 has run out. Writing 1 clears it.
const TIMER_FLAG: usize = 0x5000_100c;

static CLOCKS: [SysTickClock; MAX_CORES] =
    [SysTickClock::new(), SysTickClock::new().with_timer(take_tick)];

unsafe extern "C" {
    static vectors_1: u32;
}

pub fn interrupts() -> Mailbox {
    Mailbox::new(post)
}

pub fn clock() -> &'static SysTickClock {
    &CLOCKS[hardware_id()]
}

fn post(rank: Rank) {
    // SAFETY: there is a register for each rank.
    unsafe { register(MHU_SET + rank.index() % MAX_CORES * MHU_STRIDE) }.write(1);
}

pub(crate) fn take_tick() -> bool {
    // SAFETY: only this core uses the timer.
    let flag = unsafe { register(TIMER_FLAG) };
    let has_run_out = flag.read() != 0;
    if has_run_out {
        flag.write(1);
        cortex_m::asm::dsb();
    }
    has_run_out
}

pub(crate) fn hardware_id() -> HardwareId {
    // SAFETY: each core reads its own number there.
    unsafe { register(CPU_IDENTITY) }.read() as usize
}

pub(crate) fn start_core(_: HardwareId) {
    // SAFETY: these let core 1 out of reset, at its vector table.
    unsafe {
        register(INITSVTOR1).write(&raw const vectors_1 as u32);
        register(CPUWAIT).write(0);
    }
}

/// Stops the calling core for good.
pub fn park() -> ! {
    loop {
        cortex_m::asm::wfi();
    }
}

/// Raises an exception.
#[inline(always)]
pub fn illegal_instruction() -> ! {
    // SAFETY: the handler never returns.
    unsafe { asm!("udf #0", options(noreturn)) }
}
