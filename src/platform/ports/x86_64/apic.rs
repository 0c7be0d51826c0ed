//! The local APIC, and its IPIs.

#![allow(unsafe_code)]

use core::arch::x86_64::__cpuid;
use core::ptr::{self, NonNull};
use core::sync::atomic::{Ordering, compiler_fence};
use core::time::Duration;

use ::x86_64::instructions::interrupts;
use ::x86_64::registers::model_specific::Msr;
use volatile::VolatilePtr;

use crate::Rank;
use crate::ports::{Clock, Interrupts, doorbell_barrier};

const IA32_APIC_BASE: u32 = 0x1b;

/// The registers that a port uses, by their offsets in an xAPIC's page.
#[derive(Clone, Copy)]
pub(super) enum Register {
    Id = 0x20,
    TaskPriority = 0x80,
    EndOfInterrupt = 0xb0,
    Spurious = 0xf0,
    CommandLow = 0x300,
    CommandHigh = 0x310,
    Timer = 0x320,
    TimerCount = 0x380,
    TimerLeft = 0x390,
    TimerDivider = 0x3e0,
}

impl Register {
    fn in_page(self, page: usize) -> VolatilePtr<'static, u32> {
        let register = ptr::with_exposed_provenance_mut(page + self as usize);
        // SAFETY: `page` came from `LocalApic::mapped` or `enable`, whose caller vouched for it.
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

    /// The physical address of the registers, which a kernel maps, uncached, for [`enable`](Self::enable).
    pub fn physical_address() -> u64 {
        // SAFETY: every x86_64 has the MSR, and reading it changes nothing.
        let base = unsafe { Msr::new(IA32_APIC_BASE).read() };
        base & 0x000f_ffff_ffff_f000
    }

    /// Turns the calling core's APIC on, in x2APIC mode if it has that. Its timer is stopped, and set
    /// up as [`TscClock`](super::TscClock) needs it, on the vector `alarm`. A kernel that has set
    /// its APIC up for a tick of its own uses [`mapped`](Self::mapped) or [`x2`](Self::x2) instead.
    ///
    /// # Safety
    ///
    /// The [registers](Self::physical_address) stay mapped at `page`, uncached, on every core. Each core
    /// calls this before it uses the result, and has handlers for both vectors when it unmasks interrupts.
    pub unsafe fn enable(page: usize, alarm: u8, spurious: u8) -> Self {
        const X2_MODE: u64 = 1 << 10;
        const GLOBALLY_ENABLED: u64 = 1 << 11;
        const ENABLED: u32 = 1 << 8;
        const UNDIVIDED: u32 = 0b1011;
        let (has_x2, mut base) = (__cpuid(1).ecx & 1 << 21 != 0, Msr::new(IA32_APIC_BASE));
        // SAFETY: the CPU has each mode, and x2APIC mode is entered only from an enabled APIC.
        unsafe {
            base.write(base.read() | GLOBALLY_ENABLED);
            if has_x2 {
                base.write(base.read() | X2_MODE);
            }
        }
        let apic = LocalApic { page: (!has_x2).then_some(page) };
        apic.write(Register::TaskPriority, 0);
        apic.write(Register::Spurious, ENABLED | u32::from(spurious));
        apic.write(Register::TimerCount, 0);
        apic.write(Register::TimerDivider, UNDIVIDED);
        apic.write(Register::Timer, alarm.into());
        apic
    }

    /// Whether it is in x2APIC mode.
    pub fn is_x2(self) -> bool {
        self.page.is_none()
    }

    /// The calling core's APIC id.
    pub fn id(self) -> u32 {
        self.read(Register::Id) >> if self.is_x2() { 0 } else { 24 }
    }

    /// Resets the core with `apic_id`, and has it run in real mode from the physical address
    /// `page << 12`. It takes 10 ms, for the pauses that Intel's manual prescribes.
    ///
    /// # Safety
    ///
    /// That core is not in use, and the page has code that starts it.
    pub unsafe fn start_core(self, apic_id: u32, page: u8, clock: &impl Clock) {
        const INIT: u32 = 0x4500;
        let start_up = 0x4600 | u32::from(page);
        for (command, micros) in [(INIT, 10_000), (start_up, 200), (start_up, 200)] {
            // SAFETY: the caller's promise. A core that has started ignores the second start-up.
            unsafe { self.send_ipi(apic_id, command) };
            let end = clock.now() + Duration::from_micros(micros);
            while clock.now() < end {
                core::hint::spin_loop();
            }
        }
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
            doorbell_barrier();
            // SAFETY: the APIC is in x2APIC mode.
            return unsafe {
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

    pub(super) fn read(self, register: Register) -> u32 {
        match self.page {
            Some(page) => register.in_page(page).read(),
            // SAFETY: the APIC is in x2APIC mode, so it has this MSR.
            None => unsafe { register.msr().read() as u32 },
        }
    }

    pub(super) fn write(self, register: Register, value: u32) {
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
    fn is_masked(&self) -> bool {
        !interrupts::are_enabled()
    }

    #[inline]
    unsafe fn halt(&self) {
        // `enable_and_hlt` tells the compiler that it touches no memory, but the handlers do.
        compiler_fence(Ordering::SeqCst);
        interrupts::enable_and_hlt();
        interrupts::disable();
    }
}
