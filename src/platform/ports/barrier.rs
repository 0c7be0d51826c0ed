//! The barrier between a message and its doorbell.

#![allow(unsafe_code)]

/// Keeps every earlier store ahead of an interrupt that this core goes on to send, so that the
/// interrupted core sees those stores. Call it just before writing to the interrupt controller.
///
/// Rust's fences are too weak for that, because they order only memory. An x2APIC's registers are
/// MSRs, a GICv3's are system registers, and RISC-V orders devices apart from memory.
#[inline]
pub fn doorbell_barrier() {
    cfg_select! {
        target_arch = "x86_64" => {
            // SAFETY: a fence changes nothing. `mfence` drains the stores, and `lfence` holds a
            // `wrmsr` back until it has.
            unsafe { core::arch::asm!("mfence", "lfence", options(nostack, preserves_flags)) };
        }
        target_arch = "aarch64" => {
            // SAFETY: a barrier changes nothing.
            unsafe { core::arch::asm!("dsb st", options(nostack, preserves_flags)) };
        }
        _ => {
            crate::platform::copy::device::barrier();
        }
    }
}
