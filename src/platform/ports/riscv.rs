//! RISC-V in supervisor mode: the SBI's IPI and timer, `wfi`, and Zicbom.

#![allow(unsafe_code)]

use core::arch::asm;
use core::sync::atomic::AtomicU32;

use ::riscv::interrupt::supervisor;
use ::riscv::register::{sip, sstatus, time};
use sbi_rt::HartMask;

use super::{Clock, CounterClock, Frequency, Interrupts, cache_lines, doorbell_barrier};
use crate::platform::{Cache, CacheLine};
use crate::{Instant, Rank};

/// A doorbell that is the supervisor software interrupt, which the kernel enables in `sie`.
#[derive(Clone, Copy, Debug)]
pub struct SbiIpi {
    hart_ids: &'static [usize],
}

impl SbiIpi {
    /// Rings each rank by interrupting its entry in `hart_ids`.
    pub const fn new(hart_ids: &'static [usize]) -> Self {
        SbiIpi { hart_ids }
    }

    /// Clears the interrupt. Call it from the handler.
    pub fn acknowledge() {
        // SAFETY: clearing a pending bit touches no memory.
        unsafe { sip::clear_ssoft() };
        fence();
    }
}

// SAFETY: `sstatus.SIE` masks every supervisor interrupt, and a write to it is a compiler barrier.
unsafe impl Interrupts for SbiIpi {
    fn raise(&self, rank: Rank) {
        if let Some(&hart) = self.hart_ids.get(rank.index()) {
            // Pairs with the fence in `acknowledge`.
            doorbell_barrier();
            // It fails only for a hart that has not started, and that one is not asleep.
            let _ = sbi_rt::send_ipi(HartMask::from_mask_base(1, hart));
        }
    }

    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        supervisor::free(section)
    }

    #[inline]
    fn is_masked(&self) -> bool {
        !sstatus::read().sie()
    }

    #[inline]
    unsafe fn halt(&self) {
        // A pending interrupt ends `wfi` even while `sstatus.SIE` is clear.
        ::riscv::asm::wfi();
        // SAFETY: the caller allows an interrupt here.
        unsafe { supervisor::enable() };
        supervisor::disable();
    }
}

impl CounterClock {
    /// RISC-V's `time` counter. `timebase` is the device tree's `timebase-frequency`.
    pub const fn time(timebase: Frequency) -> Self {
        CounterClock::new(time::read64, timebase)
    }
}

/// The `time` counter, with the supervisor timer interrupt as its alarm, which the kernel enables
/// in `sie`.
///
/// It takes the hart's only timer. A kernel with a tick of its own uses [`CounterClock::time`].
#[derive(Clone, Copy, Debug)]
pub struct SbiClock {
    timebase: Frequency,
}

impl SbiClock {
    /// `timebase` is the device tree's `timebase-frequency`.
    pub const fn new(timebase: Frequency) -> Self {
        SbiClock { timebase }
    }

    /// Clears the timer interrupt. Call it from the handler.
    pub fn acknowledge() {
        let _ = sbi_rt::set_timer(u64::MAX);
    }
}

impl Clock for SbiClock {
    #[inline]
    fn now(&self) -> Instant {
        self.timebase.instant(time::read64())
    }

    fn set_alarm(&self, deadline: Instant) {
        let ticks = self.timebase.ticks(deadline.since(self.now()));
        // The SBI specification has this call always succeed.
        let _ = sbi_rt::set_timer(time::read64().saturating_add(ticks));
    }
}

/// Cache maintenance by the Zicbom extension, which the firmware must enable in `menvcfg`.
///
/// `BLOCK` is the device tree's `riscv,cbom-block-size`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Zicbom<const BLOCK: usize>;

macro_rules! on_each_block {
    ($instruction:literal, $words:expr, $block:expr) => {{
        const { assert!($block.is_power_of_two()) };
        fence();
        for block in cache_lines($words, $block) {
            // SAFETY: the block holds one of the words, and writing it back loses nothing.
            unsafe {
                asm!(
                    ".option push",
                    ".option arch, +zicbom",
                    concat!($instruction, " ({})"),
                    ".option pop",
                    in(reg) block,
                    options(nostack),
                );
            }
        }
        fence();
    }};
}

impl<const BLOCK: usize> Cache for Zicbom<BLOCK> {
    fn line(&self) -> CacheLine {
        CacheLine::Torn(BLOCK)
    }

    fn flush(&self, words: &[AtomicU32]) {
        on_each_block!("cbo.clean", words, BLOCK);
    }

    fn invalidate(&self, words: &[AtomicU32]) {
        on_each_block!("cbo.flush", words, BLOCK);
    }
}

/// Orders memory, devices and cache-block operations alike.
#[inline]
fn fence() {
    // SAFETY: a fence changes nothing.
    unsafe { asm!("fence iorw, iorw", options(nostack)) };
}
