//! Device memory, which takes nothing but aligned 32-bit accesses, and has barriers of its own.

use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;

use volatile::VolatilePtr;

const WORD: usize = size_of::<u32>();

/// Orders all earlier accesses before all later ones, as any bus master sees them.
///
/// Rust's fences do not. On RISC-V they leave out I/O regions, and on Arm's A and R profiles they
/// reach only the inner shareable domain.
#[cfg_attr(for_speed, inline(always))]
pub(in crate::platform) fn barrier() {
    cfg_select! {
        any(target_arch = "riscv32", target_arch = "riscv64") => {
            // SAFETY: a fence changes nothing.
            unsafe { core::arch::asm!("fence iorw, iorw", options(nostack, preserves_flags)) };
        }
        // Some 32-bit targets with an operating system are for cores from before `dsb`.
        any(target_arch = "aarch64", all(target_arch = "arm", target_os = "none")) => {
            // SAFETY: a barrier changes nothing.
            unsafe { core::arch::asm!("dsb sy", options(nostack, preserves_flags)) };
        }
        // Partner: this same barrier on the other rank. x86 keeps uncached accesses in order.
        _ => {
            core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
        }
    }
}

pub(in crate::platform) fn read(mpb: &[AtomicU32], offset: usize, mut into: &mut [u8]) {
    for (word, part) in words(mpb, offset, into.len()) {
        let (now, later) = into.split_at_mut(part.len());
        now.copy_from_slice(&word.read().to_ne_bytes()[part]);
        into = later;
    }
}

pub(in crate::platform) fn write(mpb: &[AtomicU32], offset: usize, mut bytes: &[u8]) {
    for (word, part) in words(mpb, offset, bytes.len()) {
        let (now, later) = bytes.split_at(part.len());
        let mut value = if part.len() == WORD { [0; WORD] } else { word.read().to_ne_bytes() };
        value[part].copy_from_slice(now);
        word.write(u32::from_ne_bytes(value));
        bytes = later;
    }
}

/// Each word that the bytes lie in, with the part of it that they cover.
fn words(
    mpb: &[AtomicU32],
    offset: usize,
    len: usize,
) -> impl Iterator<Item = (VolatilePtr<'_, u32>, Range<usize>)> {
    let end = offset + len;
    (offset / WORD..end.div_ceil(WORD)).map(move |index| {
        let start = index * WORD;
        // SAFETY: the word is aligned and interior-mutable, and it outlives the pointer.
        let word = unsafe { VolatilePtr::new(NonNull::from(&mpb[index]).cast()) };
        (word, offset.saturating_sub(start)..(end - start).min(WORD))
    })
}
