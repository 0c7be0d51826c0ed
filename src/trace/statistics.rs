//! What a ring counts.

use core::iter::Sum;
use core::ops::Add;
use core::time::Duration;

/// Messages in one direction, those of the collectives and the other services included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// How many.
    pub messages: u64,
    /// The sum of their lengths.
    pub bytes: u64,
}

/// What a rank has done. Events that a full ring has dropped still count here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// What it has sent.
    pub sent: Traffic,
    /// What it has received.
    pub received: Traffic,
    /// The time that it has spent waiting, awake or asleep, other than to attach.
    pub waiting: Duration,
    /// How often it has gone to sleep.
    pub sleeps: u64,
    /// The doorbells that it has rung.
    pub doorbells: u64,
    /// How often a message has found its lane full.
    pub full_lanes: u64,
}

// The sums saturate, as a dump may hold anything.
impl Add for Traffic {
    type Output = Traffic;

    fn add(self, other: Traffic) -> Traffic {
        Traffic {
            messages: self.messages.saturating_add(other.messages),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

impl Sum for Traffic {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Traffic::default(), Add::add)
    }
}

impl Add for Statistics {
    type Output = Statistics;

    fn add(self, other: Statistics) -> Statistics {
        Statistics {
            sent: self.sent + other.sent,
            received: self.received + other.received,
            waiting: self.waiting.saturating_add(other.waiting),
            sleeps: self.sleeps.saturating_add(other.sleeps),
            doorbells: self.doorbells.saturating_add(other.doorbells),
            full_lanes: self.full_lanes.saturating_add(other.full_lanes),
        }
    }
}

impl Sum for Statistics {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Statistics::default(), Add::add)
    }
}
