//! The port of a process whose peers have no way to wake it.

use std::thread;

use super::yielding::{System, YieldBan};
use crate::{Instant, Port, Wait};

/// A peer that answers at once is met without a nap.
const YIELDS: u32 = 100;

/// A [`Port`] that has a clock and a timed sleep but no doorbell, for [`Polling`](crate::ports::Polling).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Napping;

impl Port for Napping {
    fn now(&self) -> Instant {
        super::system::now()
    }

    fn sleep(&mut self, wait: &Wait) {
        thread::sleep(wait.deadline.map(|deadline| deadline.since(self.now())).unwrap_or_default());
    }

    fn linger(&mut self, idle_polls: u32) -> bool {
        static BAN: YieldBan = YieldBan::new();
        BAN.try_yield(&System, 1) && idle_polls < YIELDS
    }
}
