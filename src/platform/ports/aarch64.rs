//! AArch64 at EL1: a GICv3 SGI, `wfi`, the virtual timer, and cache maintenance by address.

#![allow(unsafe_code)]

use core::arch::asm;
use core::sync::atomic::{AtomicU32, Ordering, compiler_fence};

use aarch64_cpu::asm::{barrier, wfi};
use aarch64_cpu::registers::{
    CNTFRQ_EL0, CNTV_CTL_EL0, CNTV_CVAL_EL0, CNTVCT_EL0, DAIF, ReadWriteable, Readable, Writeable,
};

use super::{
    Clock, CounterClock, Frequency, Interrupts, cache_lines, cache_type, doorbell_barrier,
};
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
        doorbell_barrier();
        // SAFETY: it only raises the interrupt that the kernel set aside for this.
        unsafe { asm!("msr icc_sgi1r_el1, {}", "isb", in(reg) command, options(nostack)) };
    }

    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        masked(section)
    }

    #[inline]
    fn is_masked(&self) -> bool {
        DAIF.is_set(DAIF::I)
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

#[inline]
fn masked<R>(section: impl FnOnce() -> R) -> R {
    let before = DAIF.get();
    DAIF.modify(DAIF::I::Masked);
    // The register crate tells the compiler that its accesses touch no memory.
    compiler_fence(Ordering::SeqCst);
    let result = section();
    compiler_fence(Ordering::SeqCst);
    DAIF.set(before);
    result
}

impl CounterClock {
    /// The generic timer's virtual counter, at the frequency in `CNTFRQ_EL0`. Panics if the firmware
    /// left that at zero.
    pub fn cntvct() -> Self {
        CounterClock::new(virtual_count, Frequency::from_hz(CNTFRQ_EL0.get()))
    }
}

#[inline]
fn virtual_count() -> u64 {
    // The counter could otherwise be read ahead of time.
    barrier::isb(barrier::SY);
    CNTVCT_EL0.get()
}

/// The generic timer's virtual counter, with the virtual timer as its alarm. The kernel enables
/// that timer's PPI, usually 27.
///
/// It takes that timer. A kernel with a tick of its own uses [`CounterClock::cntvct`].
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
        self.counter.instant(virtual_count())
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
    /// from `CTR_EL0`. Where that does not give the latter, it is the longest line of any data cache.
    pub fn detect() -> Self {
        let (ctr, clidr): (u64, u64);
        // SAFETY: it reads identification registers.
        unsafe {
            asm!("mrs {}, ctr_el0", "mrs {}, clidr_el1", out(reg) ctr, out(reg) clidr, options(nomem, nostack));
        }
        DataCache {
            line_size: cache_type::smallest_line(ctr),
            write_back_granule: cache_type::write_back_granule(ctr, clidr, ccsidr),
        }
    }
}

/// `CCSIDR_EL1` for the data cache at `level`, which counts from 0.
fn ccsidr(level: u64) -> u64 {
    // A handler could select another cache between the write and the read.
    masked(|| {
        let ccsidr;
        // SAFETY: the selection affects only what `CCSIDR_EL1` shows, and is put back.
        unsafe {
            asm!(
                "mrs {before}, csselr_el1",
                "msr csselr_el1, {selection}",
                "isb",
                "mrs {ccsidr}, ccsidr_el1",
                "msr csselr_el1, {before}",
                "isb",
                before = out(reg) _,
                selection = in(reg) level << 1,
                ccsidr = out(reg) ccsidr,
                options(nomem, nostack),
            );
        }
        ccsidr
    })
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
