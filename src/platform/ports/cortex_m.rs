//! Cortex-M in privileged mode: the chip's mailbox, `wfi`, SysTick, and the data cache of a
//! Cortex-M7, M55 or M85. Nothing here needs compare-and-swap.

#![allow(unsafe_code)]

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ::cortex_m::peripheral::{SYST, syst::SystClkSource};
use ::cortex_m::{asm, interrupt};
use volatile::VolatilePtr;

use super::{Clock, Interrupts, cache_lines};
use crate::platform::{Cache, CacheLine};
use crate::{Instant, Rank};

/// A doorbell that is an interrupt from the chip's mailbox, whose registers differ between chips.
#[derive(Clone, Copy, Debug)]
pub struct Mailbox {
    post: fn(Rank),
}

impl Mailbox {
    /// Rings a rank by calling `post`, which writes the register that interrupts that rank's core.
    pub const fn new(post: fn(Rank)) -> Self {
        Mailbox { post }
    }
}

// SAFETY: `PRIMASK` masks every external interrupt, and a change to it is a compiler barrier.
unsafe impl Interrupts for Mailbox {
    #[inline]
    fn raise(&self, rank: Rank) {
        // Earlier stores complete before the interrupt, after which the woken core loads them.
        asm::dsb();
        (self.post)(rank);
    }

    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        interrupt::free(|_| section())
    }

    #[inline]
    unsafe fn halt(&self) {
        asm::dsb();
        // A pending interrupt ends `wfi` even while `PRIMASK` is set.
        asm::wfi();
        // SAFETY: the caller allows an interrupt here. The `isb` makes sure that it is taken.
        unsafe { interrupt::enable() };
        asm::isb();
        interrupt::disable();
    }
}

/// One core's clock, counted in milliseconds by its SysTick handler. The tick is also the alarm.
///
/// It stands still while interrupts are masked. Some chips also stop SysTick during `wfi`, so that a
/// deadline never comes. There, leave out [`start`](Self::start), and call [`tick`](Self::tick) from
/// the handler of a timer that keeps running.
#[derive(Debug, Default)]
pub struct SysTickClock {
    // One core reads and writes the halves, with interrupts masked, so no ordering is needed.
    low: AtomicU32,
    high: AtomicU32,
}

impl SysTickClock {
    /// A clock that reads zero.
    pub const fn new() -> Self {
        SysTickClock { low: AtomicU32::new(0), high: AtomicU32::new(0) }
    }

    /// Has SysTick interrupt every millisecond on a core that runs at `core_hz`, 2 kHz or more.
    pub fn start(systick: &mut SYST, core_hz: u32) {
        systick.set_clock_source(SystClkSource::Core);
        systick.set_reload(core_hz / 1000 - 1);
        systick.clear_current();
        systick.enable_interrupt();
        systick.enable_counter();
    }

    /// Counts a millisecond. Call it from the handler of SysTick, or of the timer that stands in.
    pub fn tick(&self) {
        interrupt::free(|_| {
            let nanos = self.nanos().wrapping_add(1_000_000);
            self.low.store(nanos as u32, Relaxed);
            self.high.store((nanos >> 32) as u32, Relaxed);
        });
    }

    fn nanos(&self) -> u64 {
        u64::from(self.high.load(Relaxed)) << 32 | u64::from(self.low.load(Relaxed))
    }
}

impl Clock for &SysTickClock {
    fn now(&self) -> Instant {
        Instant::from_nanos(interrupt::free(|_| self.nanos()))
    }

    fn set_alarm(&self, _: Instant) {}
}

/// Maintenance of a data cache with 32-byte lines, to the point of coherency.
#[derive(Clone, Copy, Debug, Default)]
pub struct DataCache;

const LINE_SIZE: usize = 32;

// The register crate leaves these out of an ARMv6-M build, which a core with a cache can still run.
const DCCMVAC: usize = 0xe000_ef68;
const DCCIMVAC: usize = 0xe000_ef70;

impl Cache for DataCache {
    fn line(&self) -> CacheLine {
        CacheLine::Torn(LINE_SIZE)
    }

    fn flush(&self, words: &[AtomicU32]) {
        maintain(DCCMVAC, words);
    }

    fn invalidate(&self, words: &[AtomicU32]) {
        maintain(DCCIMVAC, words);
    }
}

fn maintain(register: usize, words: &[AtomicU32]) {
    let register = ptr::with_exposed_provenance_mut(register);
    // SAFETY: the architecture fixes both addresses, and both write a line back before all else.
    let register = unsafe { VolatilePtr::new(NonNull::new_unchecked(register)) };
    asm::dsb();
    cache_lines(words, LINE_SIZE).for_each(|line| register.write(line));
    asm::dsb();
    asm::isb();
}
