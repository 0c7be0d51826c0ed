//! Single loads and stores of shared memory, for the portable copy.
//!
//! Flags reach the same memory as `AtomicU32`, and racing atomics of different sizes are undefined
//! in Rust. So other sizes are assembly, which acts as relaxed accesses to the `AtomicU32`s that it
//! touches. A byte is stored by itself, as another rank may be writing the rest of its word.
//!
//! # Safety
//! Each address is aligned for its type, and lies in an MPB.

macro_rules! in_assembly {
    ($type:ty, $class:ident, $load:ident: $loads:literal, $store:ident: $stores:literal) => {
        #[inline]
        pub unsafe fn $load(at: *mut $type) -> $type {
            let value;
            // SAFETY: the caller's promise.
            unsafe {
                core::arch::asm!(
                    $loads, v = lateout($class) value, at = in(reg) at,
                    options(nostack, preserves_flags, readonly),
                );
            }
            value
        }

        #[inline]
        pub unsafe fn $store(at: *mut $type, value: $type) {
            // SAFETY: the caller's promise.
            unsafe {
                core::arch::asm!(
                    $stores, v = in($class) value, at = in(reg) at,
                    options(nostack, preserves_flags),
                );
            }
        }
    };
}

cfg_select! {
    target_arch = "aarch64" => {
        in_assembly!(u8, reg, load_byte: "ldrb {v:w}, [{at}]", store_byte: "strb {v:w}, [{at}]");
    }
    target_arch = "arm" => {
        in_assembly!(u8, reg, load_byte: "ldrb {v}, [{at}]", store_byte: "strb {v}, [{at}]");
    }
    any(target_arch = "riscv32", target_arch = "riscv64") => {
        in_assembly!(u8, reg, load_byte: "lbu {v}, 0({at})", store_byte: "sb {v}, 0({at})");
    }
    any(target_arch = "x86", target_arch = "x86_64") => {
        in_assembly!(u8, reg_byte, load_byte: "mov {v}, [{at}]", store_byte: "mov [{at}], {v}");
    }
    // With no assembly to hand, a volatile access is the nearest thing to it.
    _ => {
        pub use core::ptr::{read_volatile as load_byte, write_volatile as store_byte};
    }
}

cfg_select! {
    target_arch = "aarch64" => {
        pub type Word = u64;
        in_assembly!(u64, reg, load_word: "ldr {v}, [{at}]", store_word: "str {v}, [{at}]");
    }
    target_arch = "riscv64" => {
        pub type Word = u64;
        in_assembly!(u64, reg, load_word: "ld {v}, 0({at})", store_word: "sd {v}, 0({at})");
    }
    all(for_size, target_arch = "arm") => {
        pub type Word = u32;
        in_assembly!(u32, reg, load_word: "ldr {v}, [{at}]", store_word: "str {v}, [{at}]");
    }
    // The flag that announces the bytes orders these accesses.
    _ => {
        use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

        pub type Word = u32;

        #[inline]
        pub unsafe fn load_word(at: *mut u32) -> u32 {
            // SAFETY: the caller's promise.
            unsafe { AtomicU32::from_ptr(at) }.load(Relaxed)
        }

        #[inline]
        pub unsafe fn store_word(at: *mut u32, value: u32) {
            // SAFETY: the caller's promise.
            unsafe { AtomicU32::from_ptr(at) }.store(value, Relaxed);
        }
    }
}
