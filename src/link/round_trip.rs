//! The retransmission timeout, after RFC 6298.
//!
//! By Karn's rule a segment that was sent twice gives no sample, and a back-off lasts until there is
//! one. So each timeout also sends a *probe*, whose timestamp comes back as in RFC 7323.

use core::time::Duration;

use crate::Instant;

/// How long a receipt waits for data to ride on.
pub(super) const RECEIPT_DELAY: Duration = Duration::from_millis(1);
/// The bounds of [`RoundTrip::ceiling`].
const LOWEST_CEILING: Duration = Duration::from_millis(250);
const HIGHEST_CEILING: Duration = Duration::from_secs(4);

fn micros(time: Instant) -> u64 {
    time.as_nanos() / 1000
}

/// What a probe that is sent `now` carries. It wraps.
pub(super) fn timestamp(now: Instant) -> u32 {
    micros(now) as u32
}

/// The round trip to one rank.
#[derive(Clone, Copy, Debug)]
pub(super) struct RoundTrip {
    mean: Duration,
    deviation: Duration,
    is_measured: bool,
    /// The doublings that stay in force until the next sample.
    backoff: u8,
    /// The longest timeout. It follows the latest probe alone, as a peer that was computing answers
    /// a run of them, of which all but the last have lain waiting.
    ceiling: Duration,
    /// In microseconds. The echo of a probe from before this is a repeat, or was overtaken.
    unanswered_from: u64,
}

impl RoundTrip {
    pub const GUESS: RoundTrip = RoundTrip {
        mean: Duration::from_millis(2),
        deviation: Duration::from_millis(1),
        is_measured: false,
        backoff: 0,
        ceiling: LOWEST_CEILING,
        unanswered_from: 0,
    };

    pub fn measure(&mut self, sample: Duration) {
        let sample = sample.min(self.ceiling);
        (self.mean, self.deviation) = if self.is_measured {
            ((self.mean * 7 + sample) / 8, (self.deviation * 3 + self.mean.abs_diff(sample)) / 4)
        } else {
            (sample, sample / 2)
        };
        (self.is_measured, self.backoff) = (true, 0);
    }

    /// Takes in the `echo` of a probe's timestamp, in a step that is `overdue` by so long.
    pub fn hear_echo(&mut self, echo: u32, now: Instant, overdue: Duration) {
        let elapsed = u64::from(timestamp(now).wrapping_sub(echo));
        let sent = micros(now).checked_sub(elapsed).filter(|&sent| sent >= self.unanswered_from);
        let Some(sent) = sent else { return };
        self.unanswered_from = sent + 1;
        let sample = Duration::from_micros(elapsed);
        // Otherwise it mostly measures how long this rank was away.
        if overdue <= sample / 2 {
            self.ceiling = (sample * 3 / 2).clamp(LOWEST_CEILING, HIGHEST_CEILING);
            self.measure(sample);
        }
    }

    /// Segments are sent again after so many `timeouts` in a row. Returns the count to go on with.
    pub fn back_off(&mut self, timeouts: u8) -> u8 {
        self.backoff = self.backoff.max(timeouts).saturating_add(1);
        self.backoff
    }

    /// Doubles with each of the `timeouts` in a row.
    pub fn timeout(self, timeouts: u8) -> Duration {
        let doublings = timeouts.max(self.backoff).min(8);
        ((self.mean + self.deviation * 4 + RECEIPT_DELAY * 2) * (1 << doublings)).min(self.ceiling)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_back_off_lasts_until_the_next_sample() {
        let mut trip = RoundTrip::GUESS;
        assert_eq!((trip.back_off(0), trip.back_off(1)), (1, 2));
        assert_eq!(trip.timeout(0), 32 * MS);
        trip.measure(10 * MS);
        trip.measure(10 * MS);
        assert_eq!(trip.timeout(0), 27 * MS);
    }

    #[test]
    fn an_echo_counts_once_and_across_the_wrap_of_its_timestamp() {
        let (mut trip, sent) = (RoundTrip::GUESS, Instant::from_nanos(u64::from(u32::MAX) * 1000));
        trip.hear_echo(timestamp(sent), sent + 1000 * MS, Duration::ZERO);
        trip.hear_echo(timestamp(sent), sent + 2000 * MS, Duration::ZERO);
        assert_eq!(trip.timeout(0), 1500 * MS);
    }

    #[test]
    fn an_echo_that_lay_unread_is_no_sample() {
        let (mut trip, sent) = (RoundTrip::GUESS, Instant::from_nanos(0));
        trip.hear_echo(timestamp(sent), sent + 1000 * MS, 900 * MS);
        assert_eq!(trip.timeout(0), RoundTrip::GUESS.timeout(0));
    }
}
