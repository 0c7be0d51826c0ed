//! The time-stamp counter as a clock, and finding its rate.

#![allow(unsafe_code)]

use core::arch::x86_64::_rdtsc;

use ::x86_64::instructions::port::Port;

use super::apic::{LocalApic, Register};
use crate::Instant;
use crate::ports::{Clock, CounterClock, Frequency};

const PIT_HZ: u64 = 1_193_182;
const PIT_DATA: u16 = 0x42;
const PIT_COMMAND: u16 = 0x43;
/// Has channel 2's gate in bit 0, the speaker in bit 1, and the channel's output in bit 5.
const PIT_GATE: u16 = 0x61;
/// A try fails if the core is held up for over 35 ms, as a hypervisor may do.
const TRIES: usize = 100;
/// Far more than 20 ms take on any CPU, so the PIT has stopped if they are not enough.
const MOST_CYCLES: u64 = 1 << 28;

impl CounterClock {
    /// The time-stamp counter, which must be invariant, and which counts at `frequency`.
    pub const fn tsc(frequency: Frequency) -> Self {
        CounterClock::new(tsc, frequency)
    }

    /// As [`tsc`](Self::tsc), with a frequency that is measured against channel 2 of the PIT, in about
    /// 20 ms. One core does this, and the others use copies. `None` if the PIT does not count.
    ///
    /// # Safety
    ///
    /// Nothing else uses that channel meanwhile.
    pub unsafe fn calibrate_tsc() -> Option<Self> {
        // SAFETY: the caller's promise.
        let (tsc, _) = unsafe { rates(None) }?;
        Some(CounterClock::tsc(tsc))
    }
}

/// The time-stamp counter, which must be invariant, with the local APIC's timer as its alarm.
///
/// It takes that timer, in one-shot mode, as [`LocalApic::enable`] leaves it. A kernel with a tick of
/// its own uses [`CounterClock::tsc`].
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

    /// Measures both rates against channel 2 of the PIT, in about 20 ms. One core does this, and the
    /// others use copies. `None` if the PIT does not count, as on some recent PCs.
    ///
    /// # Safety
    ///
    /// Nothing else uses that channel or this core's APIC timer meanwhile, and the timer's vector has a handler.
    pub unsafe fn calibrate(apic: LocalApic) -> Option<Self> {
        // SAFETY: the caller's promise.
        let rates = unsafe { rates(Some(apic)) };
        apic.write(Register::TimerCount, 0);
        rates.map(|(tsc, timer)| TscClock::new(apic, tsc, timer))
    }
}

impl Clock for TscClock {
    #[inline]
    fn now(&self) -> Instant {
        self.tsc.instant(tsc())
    }

    fn set_alarm(&self, deadline: Instant) {
        let ticks = self.timer.ticks(deadline.since(self.now()));
        self.apic.write(Register::TimerCount, ticks.try_into().unwrap_or(u32::MAX));
    }
}

#[inline]
fn tsc() -> u64 {
    // SAFETY: every x86_64 has the instruction.
    unsafe { _rdtsc() }
}

/// The rates of the time-stamp counter and, if there is an `apic`, of its timer.
unsafe fn rates(apic: Option<LocalApic>) -> Option<(Frequency, Frequency)> {
    // SAFETY: the caller has given up the PIT's channel, and the timer of `apic`.
    let (first, last) = (0..TRIES).map_while(|_| unsafe { measure(apic) }).flatten().next()?;
    let rate =
        |ticks: u64| Frequency::from_hz((ticks * PIT_HZ / u64::from(first.pit - last.pit)).max(1));
    Some((rate(last.tsc - first.tsc), rate((first.timer - last.timer).into())))
}

/// The three counters at one moment.
#[derive(Clone, Copy)]
struct Reading {
    tsc: u64,
    timer: u32,
    pit: u16,
}

/// Two readings that are 20 ms apart, unless the core was held up. `None` if the PIT does not count.
unsafe fn measure(apic: Option<LocalApic>) -> Option<Option<(Reading, Reading)>> {
    const COUNT_DOWN_ONCE: u8 = 0xb0;
    const LATCH: u8 = 0x80;
    let [mut data, mut command, mut gate] = [PIT_DATA, PIT_COMMAND, PIT_GATE].map(Port::<u8>::new);
    // SAFETY: the caller of `calibrate` has given these up.
    unsafe {
        let others = gate.read() & 0b1100;
        gate.write(others | 1);
        command.write(COUNT_DOWN_ONCE);
        u16::MAX.to_le_bytes().into_iter().for_each(|byte| data.write(byte));
    }
    apic.inspect(|apic| apic.write(Register::TimerCount, u32::MAX));
    let mut read = || {
        let (start, timer) = (tsc(), apic.map_or(0, |apic| apic.read(Register::TimerLeft)));
        // SAFETY: as above.
        let pit =
            unsafe { (command.write(LATCH), u16::from_le_bytes([data.read(), data.read()])).1 };
        (Reading { tsc: start, timer, pit }, tsc() - start)
    };
    // The count is loaded at the PIT's next tick, which has come after one reading.
    read();
    let mut quickest =
        || [(); 8].map(|()| read()).into_iter().min_by_key(|&(_, took)| took).map(|it| it.0);
    let first = quickest()?;
    let is_late_enough =
        |last: &Reading| u64::from(first.pit.wrapping_sub(last.pit)) >= PIT_HZ / 50;
    let last = core::iter::from_fn(quickest)
        .find(|it| is_late_enough(it) || it.tsc - first.tsc > MOST_CYCLES)?;
    // SAFETY: as above.
    let has_run_out = unsafe { gate.read() } & 1 << 5 != 0;
    let is_sound = !has_run_out && last.pit < first.pit && is_late_enough(&last);
    (last.pit != first.pit).then_some(is_sound.then_some((first, last)))
}
