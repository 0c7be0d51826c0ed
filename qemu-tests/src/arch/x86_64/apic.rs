//! Sets up the local APIC, and finds how fast time passes.

use core::arch::x86_64::{__cpuid, _rdtsc};

use mpb::ports::Frequency;
use mpb::ports::x86_64::{LocalApic, TscClock};
use spin::Once;
use x86_64::instructions::port::PortWriteOnly;
use x86_64::registers::model_specific::Msr;

use super::interrupts::{ALARM, SPURIOUS};
use crate::arch::register;

const PAGE: usize = 0xfee0_0000;
/// The rate of QEMU's APIC timer, undivided.
const TIMER_HZ: u64 = 1_000_000_000;

/// QEMU emulates x2APIC mode from version 9 on, as with `-cpu max`.
pub(super) fn has_x2() -> bool {
    static HAS_X2: Once<bool> = Once::new();
    *HAS_X2.call_once(|| __cpuid(1).ecx & 1 << 21 != 0)
}

pub(super) fn apic() -> LocalApic {
    // SAFETY: `boot.s` maps the page uncached, and each core calls `enable` before it uses this.
    unsafe { if has_x2() { LocalApic::x2() } else { LocalApic::mapped(PAGE) } }
}

#[derive(Clone, Copy)]
enum Register {
    Spurious = 0xf0,
    Timer = 0x320,
    InitialCount = 0x380,
    CurrentCount = 0x390,
    Divider = 0x3e0,
}

impl Register {
    fn msr(self) -> Msr {
        Msr::new(0x800 + (self as u32 >> 4))
    }

    fn read(self) -> u32 {
        // SAFETY: every local APIC has these, and `enable` has put it in this mode.
        unsafe {
            if has_x2() { self.msr().read() as u32 } else { register(PAGE + self as usize).read() }
        }
    }

    fn write(self, value: u32) {
        // SAFETY: as for `read`.
        unsafe {
            if has_x2() {
                self.msr().write(value.into())
            } else {
                register(PAGE + self as usize).write(value)
            }
        }
    }
}

pub(super) fn enable() {
    const ENABLED: u32 = 1 << 8;
    const UNDIVIDED: u32 = 0b1011;
    const X2_MODE: u64 = 1 << 10;
    if has_x2() {
        let mut base = Msr::new(0x1b);
        // SAFETY: the CPU has the mode, and the APIC has been enabled since the reset.
        unsafe { base.write(base.read() | X2_MODE) };
    }
    Register::Spurious.write(ENABLED | u32::from(SPURIOUS));
    // SAFETY: this masks the legacy interrupt controller, which the firmware left on.
    unsafe { PortWriteOnly::new(0x21).write(u8::MAX) };
    Register::Divider.write(UNDIVIDED);
    Register::Timer.write(ALARM.into());
}

pub(crate) fn clock() -> TscClock {
    static TSC: Once<Frequency> = Once::new();
    TscClock::new(apic(), *TSC.call_once(measure_tsc), Frequency::from_hz(TIMER_HZ))
}

fn measure_tsc() -> Frequency {
    loop {
        Register::InitialCount.write(u32::MAX);
        let (first_tsc, first_count) = read_both();
        while Register::CurrentCount.read() > first_count.saturating_sub(5_000_000) {}
        let (last_tsc, last_count) = read_both();
        Register::InitialCount.write(0);
        // The timer runs out if the host stalls this core for seconds.
        if last_count > 0 {
            let ticks = u64::from(first_count - last_count);
            let hz = u128::from(last_tsc - first_tsc) * u128::from(TIMER_HZ) / u128::from(ticks);
            return Frequency::from_hz(hz as u64);
        }
    }
}

/// The two counters at one moment: the closest of several tries, as the host may stall any.
fn read_both() -> (u64, u32) {
    // SAFETY: every x86_64 has the instruction.
    let tsc = || unsafe { _rdtsc() };
    let tries = [(); 8].map(|()| (tsc(), Register::CurrentCount.read(), tsc()));
    let closest = tries.into_iter().min_by_key(|(before, _, after)| after - before);
    closest.map(|(before, count, _)| (before, count)).expect("there were tries")
}
