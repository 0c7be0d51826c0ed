//! The interrupt table. Its entries are in assembly, as stable Rust has no interrupt ABI.

use core::arch::{global_asm, naked_asm};

use spin::Once;
use x86_64::VirtAddr;
use x86_64::instructions::tables::lidt;
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::idt::{Entry, HandlerFunc};

use crate::arch::{DOORBELL, apic};
use crate::{cores, hooks, tick};

const NMI: usize = 2;
const EXCEPTIONS: usize = 32;
pub(super) const ALARM: u8 = 33;
pub(super) const SPURIOUS: u8 = 47;
const VECTORS: usize = 48;

// One entry of 16 bytes for each vector.
global_asm!(
    ".balign 16",
    ".global vector_entries",
    "vector_entries:",
    ".set vector, 0",
    ".rept {vectors}",
    "pushq $vector",
    "jmp {common}",
    ".balign 16",
    ".set vector, vector + 1",
    ".endr",
    vectors = const VECTORS,
    common = sym save_and_handle,
    options(att_syntax),
);

unsafe extern "C" {
    static vector_entries: [[u8; 16]; VECTORS];
}

#[cfg(target_feature = "sse")]
compile_error!("`save_and_handle` saves no vector register, so it needs a soft-float target");

#[unsafe(naked)]
unsafe extern "C" fn save_and_handle() {
    naked_asm!(
        ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbp",
        "push \\register",
        ".endr",
        "lea rdi, [rsp + 80]",
        "mov rbp, rsp",
        "and rsp, -16",
        "cld",
        "call {handle}",
        "mov rsp, rbp",
        ".irp register, rbp, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
        "pop \\register",
        ".endr",
        "add rsp, 8",
        "iretq",
        handle = sym handle,
    )
}

extern "C" fn handle(&[vector, ref pushed @ ..]: &[usize; 3]) {
    if vector == NMI {
        return hooks::NMI.run();
    } else if vector < EXCEPTIONS {
        let has_error_code = matches!(vector, 8 | 10..=14 | 17 | 21 | 29 | 30);
        cores::report_exception(vector, pushed[usize::from(has_error_code)]);
    }
    if vector != SPURIOUS.into() {
        apic().end_of_interrupt();
    }
    if vector == DOORBELL.into() {
        // SAFETY: handlers do not nest.
        unsafe { cores::answer_doorbell() };
    } else if vector == ALARM.into() {
        // SAFETY: handlers do not nest.
        unsafe { tick::handle() };
    }
    hooks::HANDLER_END.run();
}

pub(super) fn install() {
    static TABLE: Once<[Entry<HandlerFunc>; VECTORS]> = Once::new();
    let table = TABLE.call_once(|| {
        core::array::from_fn(|vector| {
            let mut entry = Entry::missing();
            // SAFETY: that is the code for this vector.
            unsafe { entry.set_handler_addr(VirtAddr::from_ptr(&vector_entries[vector])) };
            entry
        })
    });
    let (base, limit) = (VirtAddr::from_ptr(table), size_of_val(table) as u16 - 1);
    // SAFETY: the table is complete and static.
    unsafe { lidt(&DescriptorTablePointer { base, limit }) };
}
