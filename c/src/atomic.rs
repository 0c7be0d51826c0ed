//! Changes to a handle's words, which no interrupt or other thread may split.
//!
//! A kernel's library for Arm masks interrupts around a load and a store, which is enough because a
//! handle stays on its core. ARMv6-M has no exclusive access, and on AArch64 one may fault while the
//! caches are off.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub(crate) const IS_BY_MASKING: bool =
    cfg!(all(target_os = "none", any(target_arch = "aarch64", target_arch = "arm")));

/// Stores what `change` gives for the value of `word`. Says whether it gave anything.
#[inline]
pub(crate) fn update(word: &AtomicU32, change: impl Fn(u32) -> Option<u32>) -> bool {
    cfg_select! {
        all(target_os = "none", any(target_arch = "aarch64", target_arch = "arm")) => {
            masked(|| change(word.load(SeqCst)).map(|new| word.store(new, SeqCst)).is_some())
        }
        _ => word.fetch_update(SeqCst, SeqCst, change).is_ok(),
    }
}

#[cfg(all(target_os = "none", any(target_arch = "aarch64", target_arch = "arm")))]
#[inline]
fn masked(section: impl FnOnce() -> bool) -> bool {
    use core::arch::asm;
    let before: usize;
    // SAFETY: it masks interrupts, and then puts the mask back as it was.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, daif", "msr daifset, #3", out(reg) before, options(nostack, preserves_flags));
        #[cfg(target_arch = "arm")]
        asm!("mrs {}, primask", "cpsid i", out(reg) before, options(nostack, preserves_flags));
        let result = section();
        #[cfg(target_arch = "aarch64")]
        asm!("msr daif, {}", in(reg) before, options(nostack, preserves_flags));
        #[cfg(target_arch = "arm")]
        asm!("msr primask, {}", in(reg) before, options(nostack, preserves_flags));
        result
    }
}
