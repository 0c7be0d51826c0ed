//! Starts one core with no interrupts, and ends QEMU.

use core::arch::global_asm;

cfg_select! {
    target_arch = "x86_64" => {
        global_asm!(
            include_str!("../../../template/boot/src/entry/x86_64/boot.s"),
            main = sym crate::main,
            stack_size = const 0,
            options(att_syntax),
        );
    }
    target_arch = "riscv64" => {
        global_asm!(
            ".section .boot, \"ax\"",
            ".global _start",
            "_start: la sp, __free_end",
            "tail {main}",
            main = sym crate::main,
        );
    }
    target_arch = "arm" => {
        global_asm!(
            ".section .boot, \"ax\"",
            ".word __free_end, _start",
            ".global _start",
            ".thumb_func",
            "_start: bl {main}",
            main = sym crate::main,
        );
    }
}

/// Has QEMU exit with `status`, which is odd.
pub fn exit(status: i32) -> ! {
    cfg_select! {
        target_arch = "x86_64" => {
            loop {
                // SAFETY: this is QEMU's isa-debug-exit, which exits with twice the value plus one.
                unsafe { core::arch::asm!("out 0xf4, eax", in("eax") status / 2) };
            }
        }
        _ => { semihosting::process::exit(status) }
    }
}
