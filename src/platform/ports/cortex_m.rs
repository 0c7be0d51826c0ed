//! Cortex-M in privileged mode: the chip's mailbox, `wfi`, SysTick, and the data cache of a
//! Cortex-M7, M55 or M85. Nothing here needs compare-and-swap.

#![allow(unsafe_code)]

use core::arch::asm;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use ::cortex_m::interrupt::InterruptNumber;
use ::cortex_m::peripheral::{NVIC, SCB, SYST, syst::SystClkSource};
use ::cortex_m::{asm, interrupt};
use volatile::VolatilePtr;

use super::{Clock, Interrupts, cache_lines, doorbell_barrier};
use crate::platform::{Cache, CacheLine};
use crate::{Instant, Rank};

// The register crate leaves the last two out of an ARMv6-M build, which a core with a cache can still run.
const SYST_CSR: usize = 0xe000_e010;
const CPUID: usize = 0xe000_ed00;
const DCCMVAC: usize = 0xe000_ef68;
const DCCIMVAC: usize = 0xe000_ef70;

/// `address` is one of the four above.
fn register(address: usize) -> VolatilePtr<'static, u32> {
    // SAFETY: the architecture fixes these addresses. Both cache registers write a line back first.
    unsafe { VolatilePtr::new(NonNull::new_unchecked(ptr::with_exposed_provenance_mut(address))) }
}

/// A doorbell that is an interrupt from the chip's mailbox, whose registers differ between chips.
#[derive(Clone, Copy, Debug)]
pub struct Mailbox(Reach);

#[derive(Clone, Copy, Debug)]
enum Reach {
    AnyCore(fn(Rank)),
    OtherCore { own: Rank, interrupt: u16, is_full: fn() -> bool, push: fn() },
}

impl Mailbox {
    /// Rings a rank by calling `post`, which writes the register that interrupts that rank's core. That may be
    /// this core, and `post` must not wait.
    pub const fn new(post: fn(Rank)) -> Self {
        Mailbox(Reach::AnyCore(post))
    }

    /// For a FIFO that reaches only the other core, as an RP2040's does. The core of `own` rings itself by making
    /// `interrupt` pending, and the other by a `push`, unless the FIFO `is_full`.
    ///
    /// A full FIFO gets no `push`. So whoever empties a full FIFO must have the doorbell's handler run afterwards,
    /// even if none of its words came from `push`.
    pub fn fifo(
        own: Rank,
        interrupt: impl InterruptNumber,
        is_full: fn() -> bool,
        push: fn(),
    ) -> Self {
        Mailbox(Reach::OtherCore { own, interrupt: interrupt.number(), is_full, push })
    }
}

#[derive(Clone, Copy)]
struct Interrupt(u16);

// SAFETY: the number is that of another `InterruptNumber`.
unsafe impl InterruptNumber for Interrupt {
    fn number(self) -> u16 {
        self.0
    }
}

// SAFETY: `PRIMASK` masks every external interrupt, and a change to it is a compiler barrier.
unsafe impl Interrupts for Mailbox {
    #[inline]
    fn raise(&self, rank: Rank) {
        doorbell_barrier();
        match self.0 {
            Reach::AnyCore(post) => post(rank),
            Reach::OtherCore { own, interrupt, .. } if rank == own => {
                NVIC::pend(Interrupt(interrupt))
            }
            // A handler must not fill the last place between the look and the push.
            Reach::OtherCore { is_full, push, .. } => {
                _ = interrupt::free(|_| (!is_full()).then(push))
            }
        }
    }

    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        interrupt::free(|_| section())
    }

    /// A handler counts as masked, and so does code that has raised `BASEPRI` or set `FAULTMASK`,
    /// because the doorbell or the tick may be unable to end a `wfi` there.
    #[inline]
    fn is_masked(&self) -> bool {
        let (primask, exception): (u32, u32);
        // SAFETY: it only reads two registers.
        unsafe {
            asm!("mrs {}, primask", "mrs {}, ipsr", out(reg) primask, out(reg) exception, options(nomem, nostack, preserves_flags));
        }
        primask & 1 != 0 || exception != 0 || is_masked_by_priority()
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

/// Whether `BASEPRI` or `FAULTMASK` is set. An ARMv6-M build may run on a core that has them.
fn is_masked_by_priority() -> bool {
    const HAS_MAIN_EXTENSION: u32 = 0xf;
    if register(CPUID).read() >> 16 & 0xf != HAS_MAIN_EXTENSION {
        return false;
    }
    let (basepri, faultmask): (u32, u32);
    // SAFETY: the core has both registers. These are `mrs r0, basepri` and `mrs r1, faultmask`,
    // which the assembler refuses for ARMv6-M.
    unsafe {
        asm!(".inst.w 0xf3ef8011", ".inst.w 0xf3ef8113", out("r0") basepri, out("r1") faultmask, options(nomem, nostack, preserves_flags));
    }
    basepri | faultmask != 0
}

/// One core's clock, which counts the ticks of SysTick or of another periodic timer. The tick is also
/// the alarm. Only [`start`](Self::start) sets a timer up, so the tick may be the kernel's own.
///
/// While the tick's interrupt is masked, reading the clock counts the ticks, so a masked wait times out.
/// Masked code that reads it less than once a tick makes it slow, and nothing makes it fast.
///
/// Some chips stop SysTick during `wfi`, so that a deadline never comes. There, leave out `start`, and
/// count a timer that keeps running: see [`with_timer`](Self::with_timer).
#[derive(Debug)]
pub struct SysTickClock {
    // One core reads and writes these three, with interrupts masked, so no ordering is needed.
    low: AtomicU32,
    high: AtomicU32,
    /// Whether a reading has counted the tick whose handler has yet to run.
    is_ahead: AtomicBool,
    period_nanos: u32,
    take_tick: fn() -> bool,
}

impl SysTickClock {
    /// A clock that reads zero, and counts a millisecond for each tick of SysTick.
    pub const fn new() -> Self {
        SysTickClock {
            low: AtomicU32::new(0),
            high: AtomicU32::new(0),
            is_ahead: AtomicBool::new(false),
            period_nanos: 1_000_000,
            take_tick: take_systick,
        }
    }

    /// Sets the time from one tick to the next, for a kernel whose own tick is not a millisecond.
    /// Panics if that is zero, or over 4 seconds.
    #[must_use]
    pub const fn with_period(self, period: Duration) -> Self {
        let nanos = period.as_nanos();
        assert!(nanos > 0 && nanos <= 4_000_000_000, "a tick lasts from 1 ns to 4 s");
        SysTickClock { period_nanos: nanos as u32, ..self }
    }

    /// Counts another timer in place of SysTick. `take_tick` says whether the timer's interrupt flag
    /// is set, and clears it. The handler clears the flag too, and calls [`tick`](Self::tick) whether
    /// or not it was set.
    #[must_use]
    pub const fn with_timer(self, take_tick: fn() -> bool) -> Self {
        SysTickClock { take_tick, ..self }
    }

    /// Has SysTick interrupt every millisecond on a core that runs at `core_hz`, 2 kHz or more.
    pub fn start(systick: &mut SYST, core_hz: u32) {
        systick.set_clock_source(SystClkSource::Core);
        systick.set_reload(core_hz / 1000 - 1);
        systick.clear_current();
        systick.enable_interrupt();
        systick.enable_counter();
    }

    /// Counts a tick. Call it from the handler of SysTick, or of the timer that stands in.
    pub fn tick(&self) {
        interrupt::free(|_| {
            if !self.is_ahead.load(Relaxed) {
                self.advance();
            }
            self.is_ahead.store(false, Relaxed);
        });
    }

    fn advance(&self) {
        let nanos = self.nanos().wrapping_add(self.period_nanos.into());
        self.low.store(nanos as u32, Relaxed);
        self.high.store((nanos >> 32) as u32, Relaxed);
    }

    fn nanos(&self) -> u64 {
        u64::from(self.high.load(Relaxed)) << 32 | u64::from(self.low.load(Relaxed))
    }
}

impl Default for SysTickClock {
    fn default() -> Self {
        SysTickClock::new()
    }
}

impl Clock for &SysTickClock {
    fn now(&self) -> Instant {
        interrupt::free(|_| {
            if (self.take_tick)() {
                self.advance();
                self.is_ahead.store(true, Relaxed);
            }
            Instant::from_nanos(self.nanos())
        })
    }

    fn set_alarm(&self, _: Instant) {}
}

/// Whether SysTick has wrapped since this last said so, with its handler held up. The exception
/// stays pending, so the kernel still gets its tick.
fn take_systick() -> bool {
    const COUNTFLAG: u32 = 1 << 16;
    // Reading the register clears the flag.
    SCB::is_pendst_pending() && register(SYST_CSR).read() & COUNTFLAG != 0
}

/// Maintenance of a data cache with 32-byte lines, to the point of coherency.
#[derive(Clone, Copy, Debug, Default)]
pub struct DataCache;

const LINE_SIZE: usize = 32;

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

fn maintain(operation: usize, words: &[AtomicU32]) {
    asm::dsb();
    cache_lines(words, LINE_SIZE).for_each(|line| register(operation).write(line as u32));
    asm::dsb();
    asm::isb();
}
