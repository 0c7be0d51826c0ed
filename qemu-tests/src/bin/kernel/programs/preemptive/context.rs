//! Switching stacks, with interrupts masked.

use core::arch::{asm, naked_asm};

/// Where a thread goes on: its stack pointer, under which `switch` has left the registers.
pub type Context = usize;

/// The context of a new thread, which calls `entry` with interrupts masked.
pub fn prepare(stack: &mut [usize], entry: extern "C" fn() -> !) -> Context {
    // The stack is aligned to 16 bytes where the ABI says.
    let end = stack.len() - stack.as_ptr_range().end.addr() % 16 / 8 - PADDING;
    let frame = &mut stack[end - WORDS..end];
    frame[WORDS - 1] = entry as usize;
    frame.as_mut_ptr().expose_provenance()
}

// `switch` stores the calling thread's context in `from`, and goes on with `to`. Its frame has `WORDS`, and the
// return address last. `keeping_trap_state` saves what a handler returns by, where that is not on its stack.
cfg_select! {
    target_arch = "x86_64" => {
        const WORDS: usize = 7;
        const PADDING: usize = 1;

        #[unsafe(naked)]
        pub unsafe extern "C" fn switch(from: *mut Context, to: Context) {
            naked_asm!(
                ".irp r, rbx, rbp, r12, r13, r14, r15", "push \\r", ".endr",
                "mov [rdi], rsp",
                "mov rsp, rsi",
                ".irp r, r15, r14, r13, r12, rbp, rbx", "pop \\r", ".endr",
                "ret",
            )
        }

        pub fn keeping_trap_state(body: impl FnOnce()) {
            body();
        }

        pub unsafe fn unmask() {
            // SAFETY: the caller wants interrupts.
            unsafe { asm!("sti") };
        }
    }
    target_arch = "riscv64" => {
        const WORDS: usize = 26;
        const PADDING: usize = 0;

        #[unsafe(naked)]
        pub unsafe extern "C" fn switch(from: *mut Context, to: Context) {
            naked_asm!(
                ".option push", ".option arch, +d",
                ".macro each_saved integer, float",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
                "\\integer s\\n, 16 * \\n(sp)",
                "\\float fs\\n, 16 * \\n + 8(sp)",
                ".endr",
                "\\integer ra, 200(sp)",
                ".endm",
                "addi sp, sp, -208",
                "each_saved sd, fsd",
                "sd sp, (a0)",
                "mv sp, a1",
                "each_saved ld, fld",
                "addi sp, sp, 208",
                "ret",
                ".purgem each_saved", ".option pop",
            )
        }

        pub fn keeping_trap_state(body: impl FnOnce()) {
            let (pc, status): (usize, usize);
            // SAFETY: it puts back what it has read, with interrupts masked both times.
            unsafe {
                asm!("csrr {}, sepc", "csrr {}, sstatus", out(reg) pc, out(reg) status);
                body();
                asm!("csrw sepc, {}", "csrw sstatus, {}", in(reg) pc, in(reg) status);
            }
        }

        pub unsafe fn unmask() {
            // SAFETY: the caller wants interrupts.
            unsafe { asm!("csrsi sstatus, 2") };
        }
    }
    target_arch = "aarch64" => {
        const WORDS: usize = 12;
        const PADDING: usize = 0;

        #[unsafe(naked)]
        pub unsafe extern "C" fn switch(from: *mut Context, to: Context) {
            naked_asm!(
                "sub sp, sp, #96",
                ".irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30", "str x\\n, [sp, #8 * (\\n - 19)]", ".endr",
                "mov x2, sp",
                "str x2, [x0]",
                "mov sp, x1",
                ".irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30", "ldr x\\n, [sp, #8 * (\\n - 19)]", ".endr",
                "add sp, sp, #96",
                "ret",
            )
        }

        pub fn keeping_trap_state(body: impl FnOnce()) {
            let (pc, status): (usize, usize);
            // SAFETY: it puts back what it has read, with interrupts masked both times.
            unsafe {
                asm!("mrs {}, elr_el1", "mrs {}, spsr_el1", out(reg) pc, out(reg) status);
                body();
                asm!("msr elr_el1, {}", "msr spsr_el1, {}", in(reg) pc, in(reg) status);
            }
        }

        pub unsafe fn unmask() {
            // SAFETY: the caller wants interrupts.
            unsafe { asm!("msr daifclr, #2") };
        }
    }
}
