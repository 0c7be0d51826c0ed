//! The port of a process whose peers have no way to wake it.

use core::time::Duration;
use std::thread;

use crate::{Instant, Port, Wait};

/// A peer that answers at once is met without a nap.
const YIELDS: u32 = 100;
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(4);

/// A [`Port`] without a doorbell. It polls between naps, which grow with the time spent waiting.
#[derive(Clone, Debug)]
pub struct Polling {
    napping_since: Option<Instant>,
}

impl Polling {
    pub(crate) fn new() -> Self {
        Polling { napping_since: None }
    }
}

impl Port for Polling {
    fn now(&self) -> Instant {
        super::now()
    }

    fn sleep(&mut self, wait: &Wait) {
        let now = self.now();
        let since = *self.napping_since.get_or_insert(now);
        let nap = (now.since(since) / 4).clamp(SHORTEST_NAP, LONGEST_NAP);
        thread::sleep(wait.deadline.map_or(nap, |deadline| nap.min(deadline.since(now))));
    }

    fn linger(&mut self, idle_polls: u32) -> bool {
        self.napping_since = None;
        thread::yield_now();
        idle_polls < YIELDS
    }
}
