//! AArch64 at EL1: a GICv3 SGI, `wfi`, the virtual timer, and cache maintenance by address.

#![allow(unsafe_code)]

use core::arch::asm;
use core::sync::atomic::{AtomicU32, Ordering, compiler_fence};

use aarch64_cpu::asm::{barrier, wfi};
use aarch64_cpu::registers::{
    CNTFRQ_EL0, CNTV_CTL_EL0, CNTV_CVAL_EL0, CNTVCT_EL0, DAIF, ReadWriteable, Readable, Writeable,
};

use super::{Clock, Frequency, Interrupts, cache_lines};
use crate::platform::{Cache, CacheLine};
use crate::{Instant, Rank};

/// A doorbell that is a software-generated interrupt of a GICv3 or GICv4.
///
/// The kernel enables the system-register interface, and the SGI in group 1, on every core.
#[derive(Clone, Copy, Debug)]
pub struct Sgi {
    id: u8,
    mpidrs: &'static [usize],
}

impl Sgi {
    /// Rings each rank by sending SGI `id` to its entry in `mpidrs`. Panics if `id` is over 15.
    pub const fn new(id: u8, mpidrs: &'static [usize]) -> Self {
        assert!(id < 16, "SGIs are numbered from 0 to 15");
        Sgi { id, mpidrs }
    }
}

// SAFETY: `DAIF.I` masks every IRQ, and the fences keep accesses inside the section.
unsafe impl Interrupts for Sgi {
    fn raise(&self, rank: Rank) {
        let Some(mpidr) = self.mpidrs.get(rank.index()) else { return };
        let [aff0, aff1, aff2, _, aff3, ..] = mpidr.to_le_bytes();
        let [list_low, list_high] = (1u16 << (aff0 % 16)).to_le_bytes();
        let range = (aff0 / 16) << 4;
        let command =
            u64::from_le_bytes([list_low, list_high, aff1, self.id, aff2, range, aff3, 0]);
        // Earlier stores complete before the interrupt, after which the woken core loads them.
        barrier::dsb(barrier::ST);
        // SAFETY: it only raises the interrupt that the kernel set aside for this.
        unsafe { asm!("msr icc_sgi1r_el1, {}", "isb", in(reg) command, options(nostack)) };
    }

    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        let before = DAIF.get();
        DAIF.modify(DAIF::I::Masked);
        // The register crate tells the compiler that its accesses touch no memory.
        compiler_fence(Ordering::SeqCst);
        let result = section();
        compiler_fence(Ordering::SeqCst);
        DAIF.set(before);
        result
    }

    #[inline]
    unsafe fn halt(&self) {
        barrier::dsb(barrier::SY);
        // A pending interrupt ends `wfi` even while it is masked.
        wfi();
        // SAFETY: the caller allows an interrupt here. The `isb` makes sure that it is taken.
        unsafe { asm!("msr daifclr, #2", "isb", "msr daifset, #2", options(nostack)) };
    }
}

/// The generic timer's virtual counter, with the virtual timer as its alarm. The kernel enables
/// that timer's PPI, usually 27.
#[derive(Clone, Copy, Debug)]
pub struct VirtualClock {
    counter: Frequency,
}

impl VirtualClock {
    /// Takes the counter's frequency from `CNTFRQ_EL0`. Panics if the firmware left that at zero.
    pub fn from_firmware() -> Self {
        VirtualClock { counter: Frequency::from_hz(CNTFRQ_EL0.get()) }
    }

    /// Clears the timer interrupt. Call it from the handler, before the end of interrupt.
    pub fn acknowledge() {
        CNTV_CTL_EL0.write(CNTV_CTL_EL0::ENABLE::CLEAR);
        barrier::isb(barrier::SY);
    }
}

impl Clock for VirtualClock {
    #[inline]
    fn now(&self) -> Instant {
        // The counter could otherwise be read ahead of time.
        barrier::isb(barrier::SY);
        self.counter.instant(CNTVCT_EL0.get())
    }

    fn set_alarm(&self, deadline: Instant) {
        let ticks = self.counter.ticks(deadline.since(self.now()));
        CNTV_CVAL_EL0.set(CNTVCT_EL0.get().saturating_add(ticks));
        CNTV_CTL_EL0.write(CNTV_CTL_EL0::ENABLE::SET);
        barrier::isb(barrier::SY);
    }
}

/// Maintenance of the data cache to the point of coherency, for MPBs that are shared with cores
/// outside this one's coherency domain.
#[derive(Clone, Copy, Debug)]
pub struct DataCache {
    line_size: usize,
    write_back_granule: usize,
}

impl DataCache {
    /// Takes the smallest line of any data cache, and the most that a write-back can overwrite,
    /// from `CTR_EL0`.
    pub fn detect() -> Self {
        let cache_type: usize;
        // SAFETY: it reads an identification register.
        unsafe { asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack)) };
        let bytes = |field: u32| size_of::<u32>() << (cache_type >> field & 0xf);
        // `DminLine`, and `CWG`, which is zero on a core that does not tell.
        DataCache { line_size: bytes(16), write_back_granule: bytes(24).max(bytes(16)) }
    }
}

impl Cache for DataCache {
    fn line(&self) -> CacheLine {
        CacheLine::Torn(self.write_back_granule)
    }

    fn flush(&self, words: &[AtomicU32]) {
        for line in cache_lines(words, self.line_size) {
            // SAFETY: the line holds one of the words, and writing it back loses nothing.
            unsafe { asm!("dc cvac, {}", in(reg) line, options(nostack)) };
        }
        barrier::dsb(barrier::SY);
    }

    fn invalidate(&self, words: &[AtomicU32]) {
        barrier::dmb(barrier::SY);
        for line in cache_lines(words, self.line_size) {
            // SAFETY: the line holds one of the words, and is written back before it is dropped.
            unsafe { asm!("dc civac, {}", in(reg) line, options(nostack)) };
        }
        barrier::dsb(barrier::SY);
    }
}
