//! A port for memory that comes with no doorbell.

use core::time::Duration;

use crate::trace::Event;
use crate::{Instant, Port, Wait};

const FIRST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(2);

/// Adapts a [`Port`] to peers that can neither ring it nor be rung.
///
/// Each sleep becomes a nap on the inner port, twice as long as the last, from 20 µs up to 2 ms.
/// Progress starts them afresh.
#[derive(Clone, Debug)]
pub struct Polling<P> {
    inner: P,
    nap: Duration,
}

impl<P: Port> Polling<P> {
    /// Polls with the clock and the timed sleep of `inner`, whose doorbell it never rings.
    pub const fn new(inner: P) -> Self {
        Polling { inner, nap: FIRST_NAP }
    }
}

impl<P: Port> Port for Polling<P> {
    fn now(&self) -> Instant {
        self.inner.now()
    }

    fn sleep(&mut self, wait: &Wait) {
        self.inner.sleep(&wait.ending_by(self.now() + self.nap));
        self.nap = (self.nap * 2).min(LONGEST_NAP);
    }

    fn linger(&mut self, idle_polls: u32) -> bool {
        self.nap = FIRST_NAP;
        self.inner.linger(idle_polls)
    }

    /// Nobody waits for a ring, so neither half has anything to do.
    #[inline]
    fn light_fence(&self) -> bool {
        true
    }

    #[inline]
    fn trace(&self, event: Event<'_>) {
        self.inner.trace(event);
    }

    #[inline]
    fn is_traced(&self) -> bool {
        self.inner.is_traced()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;

    /// Sleeps in no time at all, by moving its clock on.
    struct Skipping(Instant);

    impl Port for Skipping {
        fn now(&self) -> Instant {
            self.0
        }

        fn sleep(&mut self, wait: &Wait) {
            self.0 = wait.deadline.expect("nobody will ring");
        }
    }

    fn nap_micros(port: &mut Polling<Skipping>, deadline: Option<Instant>) -> u128 {
        let start = port.now();
        port.sleep(&Wait { deadline, ..Wait::new("recv", Source::Any) });
        port.now().since(start).as_micros()
    }

    #[test]
    fn naps_double_up_to_a_limit_and_start_afresh_after_progress() {
        let mut port = Polling::new(Skipping(Instant::from_nanos(0)));
        let naps = [(); 9].map(|()| nap_micros(&mut port, None));
        assert_eq!(naps, [20, 40, 80, 160, 320, 640, 1280, 2000, 2000]);
        port.linger(0);
        assert_eq!(nap_micros(&mut port, None), 20);
    }

    #[test]
    fn a_nap_ends_at_the_deadline() {
        let mut port = Polling::new(Skipping(Instant::from_nanos(0)));
        assert_eq!(nap_micros(&mut port, Some(Instant::from_nanos(7_000))), 7);
    }
}
