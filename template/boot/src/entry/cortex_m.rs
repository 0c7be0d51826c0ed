//! Booting the MPS2 board, and its handlers.

use core::arch::{global_asm, naked_asm};

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::{NVIC, Peripherals};
use mpb::ports::cortex_m::SysTickClock;

use crate::arch::{MHU_CLEAR, MHU_STRIDE, clock, hardware_id, register, semihosted, take_tick};
use crate::description::{MAX_CORES, describe_machine};
use crate::run::run;
use crate::{cores, memory};

const CORE_HZ: u32 = 20_000_000;
/// The registers of timer 1, which counts down at `CORE_HZ`, also while the cores sleep.
const TIMER_CONTROL: usize = 0x5000_1000;
const TIMER_RELOAD: usize = 0x5000_1008;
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

#[unsafe(no_mangle)]
unsafe extern "C" fn _start() -> ! {
    // SAFETY: core 0 runs alone at first. Each core has its own SysTick and NVIC, and comes here
    // once, for its own doorbell. The timer is core 1's alone.
    unsafe {
        if hardware_id() == 0 {
            describe_machine(hardware_id(), 0..MAX_CORES, semihosted::command_line());
            SysTickClock::start(&mut Peripherals::steal().SYST, CORE_HZ);
        } else {
            register(TIMER_RELOAD).write(CORE_HZ / 1000 - 1);
            register(TIMER_CONTROL).write(COUNT_AND_INTERRUPT);
            NVIC::unmask(Interrupt::Timer);
        }
        NVIC::unmask(Interrupt::Mhu);
        run()
    }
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
