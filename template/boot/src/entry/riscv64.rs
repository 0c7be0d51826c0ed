//! Booting RISC-V's `virt` board, and its trap.

use core::arch::{global_asm, naked_asm};
use core::sync::atomic::Ordering::Relaxed;

use mpb::ports::riscv::{SbiClock, SbiIpi};
use riscv::interrupt::supervisor::{self, Interrupt};
use riscv::register::{scause, sepc};

use crate::arch::{CACHE_BLOCK, hardware_id, semihosted};
use crate::description::{MAX_CORES, describe_machine};
use crate::run::run;
use crate::{cores, hooks, memory, tick};

// Every hart enters here, with its id in a0. Whichever the firmware boots is the first to arrive,
// and has the device tree in a1.
global_asm!(
    ".section .boot, \"ax\"",
    ".option arch, +a, +m",
    ".global _start",
    "_start:",
    "mv tp, a0",
    "la t0, 2f",
    "li t1, 1",
    "amoadd.w a0, t1, (t0)",
    "li t0, {stack_size}",
    "la sp, __free_end",
    "mul t0, t0, a0",
    "sub sp, sp, t0",
    // The floating-point unit is on.
    "li t0, 1 << 13",
    "csrs sstatus, t0",
    "la t0, {trap}",
    "csrw stvec, t0",
    "tail {main}",
    ".data",
    ".balign 4",
    "2: .word 0",
    stack_size = const memory::STACK_SIZE,
    trap = sym save_and_handle,
    main = sym main,
);

unsafe extern "C" fn main(arrival: usize, device_tree: *const u8) -> ! {
    let harts = (0..MAX_CORES).filter(|&hart| sbi_rt::hart_get_status(hart).is_ok());
    // SAFETY: no other hart runs beside the first to arrive. Each has its handler by now, and comes
    // here once, for its own doorbell.
    unsafe {
        if arrival == 0 {
            CACHE_BLOCK.store(read_cache_block(device_tree).unwrap_or(0), Relaxed);
            describe_machine(hardware_id(), harts, semihosted::command_line());
        }
        SbiClock::acknowledge();
        supervisor::enable_interrupt(Interrupt::SupervisorSoft);
        supervisor::enable_interrupt(Interrupt::SupervisorTimer);
        supervisor::enable();
        run()
    }
}

/// Saves all that a function may change, because the doorbell's handler runs the kernel's own functions.
#[unsafe(naked)]
unsafe extern "C" fn save_and_handle() {
    naked_asm!(
        ".option push",
        ".option arch, +a, +d",
        ".macro each_register integer, float",
        ".set .Loffset, 8",
        ".irp register, ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7",
        "\\integer \\register, .Loffset(sp)",
        ".set .Loffset, .Loffset + 8",
        ".endr",
        ".irp register, ft0, ft1, ft2, ft3, ft4, ft5, ft6, ft7, ft8, ft9, ft10, ft11, fa0, fa1, fa2, fa3, fa4, fa5, fa6, fa7",
        "\\float \\register, .Loffset(sp)",
        ".set .Loffset, .Loffset + 8",
        ".endr",
        ".endm",
        "addi sp, sp, -{frame}",
        "each_register sd, fsd",
        // The handler starts with the default rounding mode, as compiled code expects.
        "fscsr t0, zero",
        "sd t0, (sp)",
        "call {handle}",
        "ld t0, (sp)",
        "fscsr t0",
        // The interrupted code's `sc` must fail if the handler wrote its word, and `sret` need not
        // end the reservation.
        "sc.d zero, t0, (sp)",
        "each_register ld, fld",
        "addi sp, sp, {frame}",
        "sret",
        ".purgem each_register",
        ".option pop",
        // `fcsr`, 16 integer registers and 20 floating-point ones, on a stack that stays aligned.
        frame = const (8 * (1 + 16 + 20usize)).next_multiple_of(16),
        handle = sym handle,
    )
}

extern "C" fn handle() {
    let cause = scause::read();
    if cause.is_exception() {
        cores::report_exception(cause.code(), sepc::read());
    } else if cause.code() == Interrupt::SupervisorTimer as usize {
        SbiClock::acknowledge();
        // SAFETY: handlers do not nest.
        unsafe { tick::handle() };
    } else {
        SbiIpi::acknowledge();
        // SAFETY: handlers do not nest.
        unsafe { cores::answer_doorbell() };
    }
    hooks::HANDLER_END.run();
}

/// # Safety
///
/// `device_tree` is what the firmware passed, and nothing has been written over it.
unsafe fn read_cache_block(device_tree: *const u8) -> Option<u32> {
    // SAFETY: the caller's promise.
    let tree = unsafe { fdt::Fdt::from_ptr(device_tree) }.expect("a device tree");
    Some(tree.cpus().next()?.property("riscv,cbom-block-size")?.as_usize()? as u32)
}
