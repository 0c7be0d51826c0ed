//! Time, for a core that sleeps.

use core::time::Duration;

use crate::Instant;

/// A clock that can interrupt the core that reads it.
pub trait Clock {
    /// The time, which never goes back. It must advance while interrupts are masked, or a masked
    /// wait never times out. So a count of timer interrupts will not do.
    fn now(&self) -> Instant;

    /// Has this core interrupted at `deadline`, or earlier. Called with interrupts masked.
    ///
    /// A kernel with a periodic tick need do nothing.
    fn set_alarm(&self, deadline: Instant);
}

/// The clock for a kernel with a periodic tick of its own. It reads a counter, and touches no timer.
///
/// A sleep ends at the first tick after its deadline. For futures with deadlines, the tick's handler
/// calls [`Doorbell::answer_alarm`](super::Doorbell::answer_alarm). The features `x86_64`, `riscv`
/// and `aarch64` each add a constructor for that architecture's counter.
///
/// ```
/// use mpb::Instant;
/// use mpb::ports::{Clock, CounterClock, Frequency};
///
/// # fn read_microseconds() -> u64 { 7 }
/// let clock = CounterClock::new(read_microseconds, Frequency::from_hz(1_000_000));
/// assert_eq!(clock.now(), Instant::from_nanos(7_000));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CounterClock {
    read: fn() -> u64,
    frequency: Frequency,
}

impl CounterClock {
    /// `read` gives a counter that rises at `frequency`, also during a sleep, and never wraps.
    pub const fn new(read: fn() -> u64, frequency: Frequency) -> Self {
        CounterClock { read, frequency }
    }
}

impl Clock for CounterClock {
    #[inline]
    fn now(&self) -> Instant {
        self.frequency.instant((self.read)())
    }

    fn set_alarm(&self, _: Instant) {}
}

/// The rate of a counter. It converts between ticks and time without dividing.
///
/// ```
/// use core::time::Duration;
/// use mpb::{Instant, ports::Frequency};
///
/// let timebase = Frequency::from_hz(10_000_000);
/// assert_eq!(timebase.instant(25), Instant::from_nanos(2_500));
/// assert_eq!(timebase.ticks(Duration::from_nanos(2_550)), 26);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frequency {
    nanos_per_tick: Ratio,
    ticks_per_nano: Ratio,
}

impl Frequency {
    /// A counter that ticks `hz` times a second. Panics if that is zero.
    pub const fn from_hz(hz: u64) -> Self {
        const NANOS: u64 = 1_000_000_000;
        Frequency { nanos_per_tick: Ratio::new(NANOS, hz), ticks_per_nano: Ratio::new(hz, NANOS) }
    }

    /// The time at which the counter reads `ticks`.
    #[inline]
    pub fn instant(self, ticks: u64) -> Instant {
        Instant::from_nanos(self.nanos_per_tick.scale(ticks))
    }

    /// Enough ticks to last for `duration`, and at least one.
    #[inline]
    pub fn ticks(self, duration: Duration) -> u64 {
        let nanos = (Instant::from_nanos(0) + duration).as_nanos();
        self.ticks_per_nano.scale(nanos).saturating_add(1)
    }
}

/// A factor with 32 bits after the point, rounded up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ratio(u64);

impl Ratio {
    const fn new(numerator: u64, denominator: u64) -> Self {
        Ratio(((numerator as u128) << 32).div_ceil(denominator as u128) as u64)
    }

    #[inline]
    fn scale(self, value: u64) -> u64 {
        u64::try_from((u128::from(value) * u128::from(self.0)) >> 32).unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_is_never_early_and_barely_late() {
        for hz in [32_768, 10_000_000, 62_500_000, 2_999_999_937, 6_000_000_000] {
            let frequency = Frequency::from_hz(hz);
            for nanos in [1_000_000, 999_999_999, 3_600_000_000_000] {
                let slept = frequency.instant(frequency.ticks(Duration::from_nanos(nanos)));
                assert!((nanos..nanos + nanos / 25).contains(&slept.as_nanos()), "{hz} Hz");
            }
        }
    }

    #[test]
    fn for_ever_saturates() {
        assert_eq!(Frequency::from_hz(3_000_000_000).ticks(Duration::MAX), u64::MAX);
    }
}
