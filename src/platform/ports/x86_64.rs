//! x86_64 in ring 0: an IPI, `hlt`, the time-stamp counter and the local APIC's timer.

#![allow(unsafe_code)]

use core::arch::x86_64::_rdtsc;
use core::ptr::{self, NonNull};
use core::sync::atomic::{Ordering, compiler_fence};

use ::x86_64::instructions::interrupts;
use ::x86_64::registers::model_specific::Msr;
use volatile::VolatilePtr;

use super::{Clock, Frequency, Interrupts};
use crate::{Instant, Rank};

/// The registers that a port uses, by their offsets in an xAPIC's page.
#[derive(Clone, Copy)]
enum Register {
    EndOfInterrupt = 0xb0,
    CommandLow = 0x300,
    CommandHigh = 0x310,
    TimerCount = 0x380,
}

impl Register {
    fn in_page(self, page: usize) -> VolatilePtr<'static, u32> {
        let register = ptr::with_exposed_provenance_mut(page + self as usize);
        // SAFETY: `page` came from `LocalApic::mapped`, whose caller vouched for it.
        unsafe { VolatilePtr::new(NonNull::new_unchecked(register)) }
    }

    fn msr(self) -> Msr {
        Msr::new(0x800 + (self as u32 >> 4))
    }
}

/// The local APIC of whichever core uses it.
#[derive(Clone, Copy, Debug)]
pub struct LocalApic {
    /// `None` in x2APIC mode.
    page: Option<usize>,
}

impl LocalApic {
    /// An APIC in xAPIC mode, whose registers are at the virtual address `page`.
    ///
    /// # Safety
    ///
    /// The APIC is enabled, and its page stays mapped there, uncached, on every core.
    pub const unsafe fn mapped(page: usize) -> Self {
        LocalApic { page: Some(page) }
    }

    /// An APIC in x2APIC mode.
    ///
    /// # Safety
    ///
    /// The APIC is enabled in that mode on every core.
    pub const unsafe fn x2() -> Self {
        LocalApic { page: None }
    }

    /// Acknowledges the interrupt that is being handled, be it the doorbell or the alarm.
    pub fn end_of_interrupt(self) {
        self.write(Register::EndOfInterrupt, 0);
    }

    /// Sends an IPI. `command` is the low half of the interrupt command register.
    ///
    /// # Safety
    ///
    /// The core with `apic_id` can take what `command` does to it.
    pub unsafe fn send_ipi(self, apic_id: u32, command: u32) {
        const SEND_PENDING: u32 = 1 << 12;
        let Some(page) = self.page else {
            // SAFETY: the APIC is in x2APIC mode. Without the fences, a write to its MSRs could
            // pass earlier stores.
            return unsafe {
                core::arch::asm!("mfence", "lfence", options(nostack, preserves_flags));
                Register::CommandLow.msr().write(u64::from(apic_id) << 32 | u64::from(command));
            };
        };
        // The CPU keeps an uncached store behind earlier ones, which the woken core then loads.
        compiler_fence(Ordering::Release);
        interrupts::without_interrupts(|| {
            while Register::CommandLow.in_page(page).read() & SEND_PENDING != 0 {
                core::hint::spin_loop();
            }
            Register::CommandHigh.in_page(page).write(apic_id << 24);
            Register::CommandLow.in_page(page).write(command);
        });
    }

    fn write(self, register: Register, value: u32) {
        match self.page {
            Some(page) => register.in_page(page).write(value),
            // SAFETY: the APIC is in x2APIC mode, so it has this MSR.
            None => unsafe { register.msr().write(value.into()) },
        }
    }
}

/// A doorbell that is an inter-processor interrupt.
#[derive(Clone, Copy, Debug)]
pub struct Ipi {
    apic: LocalApic,
    vector: u8,
    apic_ids: &'static [u32],
}

impl Ipi {
    /// Rings each rank by sending `vector` to its entry in `apic_ids`.
    ///
    /// # Safety
    ///
    /// Each of those cores has a handler for `vector` by the time it unmasks interrupts.
    pub const unsafe fn new(apic: LocalApic, vector: u8, apic_ids: &'static [u32]) -> Self {
        Ipi { apic, vector, apic_ids }
    }
}

// SAFETY: `cli` masks every vector that an `Ipi` can send, and is a compiler barrier.
unsafe impl Interrupts for Ipi {
    fn raise(&self, rank: Rank) {
        const FIXED_AND_ASSERTED: u32 = 1 << 14;
        if let Some(&apic_id) = self.apic_ids.get(rank.index()) {
            // SAFETY: the caller of `new` promised a handler.
            unsafe { self.apic.send_ipi(apic_id, FIXED_AND_ASSERTED | u32::from(self.vector)) };
        }
    }

    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        interrupts::without_interrupts(section)
    }

    #[inline]
    unsafe fn halt(&self) {
        // `enable_and_hlt` tells the compiler that it touches no memory, but the handlers do.
        compiler_fence(Ordering::SeqCst);
        interrupts::enable_and_hlt();
        interrupts::disable();
    }
}

/// The time-stamp counter, which must be invariant, with the local APIC's timer as its alarm.
///
/// The kernel puts that timer in one-shot mode, on a vector whose handler only acknowledges it.
#[derive(Clone, Copy, Debug)]
pub struct TscClock {
    apic: LocalApic,
    tsc: Frequency,
    timer: Frequency,
}

impl TscClock {
    /// `timer` is the rate at which the APIC's timer counts down, after its divider.
    pub const fn new(apic: LocalApic, tsc: Frequency, timer: Frequency) -> Self {
        TscClock { apic, tsc, timer }
    }
}

impl Clock for TscClock {
    #[inline]
    fn now(&self) -> Instant {
        // SAFETY: every x86_64 has the instruction.
        self.tsc.instant(unsafe { _rdtsc() })
    }

    fn set_alarm(&self, deadline: Instant) {
        let ticks = self.timer.ticks(deadline.since(self.now()));
        self.apic.write(Register::TimerCount, ticks.try_into().unwrap_or(u32::MAX));
    }
}
