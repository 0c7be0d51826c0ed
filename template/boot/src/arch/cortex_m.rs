//! The MPS2 board with an SSE-200: two Cortex-M33s, and a message handling unit as the doorbell.
//!
//! Core 0 tells the time by SysTick, and core 1 by one of the board's timers.

use core::arch::{asm, global_asm, naked_asm};

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::{NVIC, Peripherals};
use mpb::Rank;
use mpb::ports::Halting;
use mpb::ports::cortex_m::{Mailbox, SysTickClock};

use super::{register, semihosted};
use crate::tick::SharedTimer;
use crate::{cores, memory};

pub const MAX_CORES: usize = 2;
pub type Port<C = SharedTimer> = Halting<Mailbox, C>;
pub type HardwareId = usize;

const CORE_HZ: u32 = 20_000_000;
const CPU_IDENTITY: usize = 0x5001_f000;
const INITSVTOR1: usize = 0x5002_1114;
const CPUWAIT: usize = 0x5002_1118;
/// These are core 0's registers of MHU 0. Core 1's follow.
const MHU_SET: usize = 0x5000_3004;
const MHU_CLEAR: usize = 0x5000_3008;
const MHU_STRIDE: usize = 0x10;
/// The registers of timer 1, which counts down at `CORE_HZ`, also while the cores sleep.
const TIMER_CONTROL: usize = 0x5000_1000;
const TIMER_RELOAD: usize = 0x5000_1008;
/// Reads as 1 once the timer has run out. Writing 1 clears it.
const TIMER_FLAG: usize = 0x5000_100c;
const COUNT_AND_INTERRUPT: u32 = 0b1001;

#[derive(Clone, Copy)]
enum Interrupt {
    Timer = 4,
    Mhu = 6,
}

// SAFETY: each has a number of its own, which the vector tables have.
unsafe impl InterruptNumber for Interrupt {
    fn number(self) -> u16 {
        self as u16
    }
}

static CLOCKS: [SysTickClock; MAX_CORES] =
    [SysTickClock::new(), SysTickClock::new().with_timer(take_tick)];

// A vector table for each core, as they differ in the stack.
global_asm!(
    ".section .boot, \"ax\"",
    ".irp core, 0, 1",
    ".balign 512",
    ".global vectors_\\core",
    "vectors_\\core:",
    ".word __free_end - \\core * {stack_size}, _start",
    ".rept 13",
    ".word {exception}",
    ".endr",
    ".word {tick}, 0, 0, 0, 0, {timer}, 0, {doorbell}",
    ".endr",
    stack_size = const memory::STACK_SIZE,
    exception = sym exception,
    tick = sym tick,
    timer = sym timer,
    doorbell = sym doorbell,
);

unsafe extern "C" {
    static vectors_1: u32;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _start() -> ! {
    // SAFETY: core 0 runs alone at first. Each core has its own SysTick and NVIC, and comes here
    // once, for its own doorbell. The timer is core 1's alone.
    unsafe {
        if hardware_id() == 0 {
            cores::describe_machine(0..MAX_CORES, semihosted::command_line());
            SysTickClock::start(&mut Peripherals::steal().SYST, CORE_HZ);
        } else {
            register(TIMER_RELOAD).write(CORE_HZ / 1000 - 1);
            register(TIMER_CONTROL).write(COUNT_AND_INTERRUPT);
            NVIC::unmask(Interrupt::Timer);
        }
        NVIC::unmask(Interrupt::Mhu);
        cores::run()
    }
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

extern "C" fn doorbell() {
    // SAFETY: it is this core's register, and the handler does not interrupt itself.
    unsafe {
        register(MHU_CLEAR + hardware_id() * MHU_STRIDE).write(1);
        cortex_m::asm::dsb();
        cores::answer_doorbell();
    }
}

extern "C" fn tick() {
    clock().tick();
    // SAFETY: handlers do not nest.
    unsafe { crate::tick::handle() };
}

fn take_tick() -> bool {
    // SAFETY: only this core uses the timer.
    let flag = unsafe { register(TIMER_FLAG) };
    let has_run_out = flag.read() != 0;
    if has_run_out {
        flag.write(1);
        cortex_m::asm::dsb();
    }
    has_run_out
}

extern "C" fn timer() {
    take_tick();
    tick();
}

#[unsafe(naked)]
unsafe extern "C" fn exception() {
    extern "C" fn report(number: usize, pc: usize) -> ! {
        cores::report_exception(number, pc)
    }
    naked_asm!("mrs r0, ipsr", "ldr r1, [sp, #24]", "bl {}", sym report)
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
