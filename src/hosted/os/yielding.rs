//! Whether it pays to yield the CPU.
//!
//! A yield to a rank that waits, or has a message to pass on, is back in microseconds, and is cheaper
//! than a sleep. A yield to a process that computes is back only after that one's whole time slice,
//! where a sleeper would have been let in as soon as it was woken. Only trying tells the two apart.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::system;
use crate::Instant;

/// A yield is slow if it takes longer than this, which is less than a time slice,
const SLOW_YIELD: Duration = Duration::from_micros(500);
/// and than this for each rank that may have had a turn meanwhile.
const TURN: Duration = Duration::from_micros(20);
/// Beside a process that never stops computing, a time slice is lost once in so long.
const LONGEST_BAN: Duration = Duration::from_millis(128);

/// What the waiting policy needs of the system. Tests have one of their own.
pub(super) trait Scheduler {
    fn now(&self) -> Instant;

    /// The CPU that this thread runs on, if the system tells.
    fn cpu(&self) -> Option<u32>;

    fn yield_now(&self);
}

pub(super) struct System;

impl Scheduler for System {
    fn now(&self) -> Instant {
        system::now()
    }

    fn cpu(&self) -> Option<u32> {
        system::current_cpu()
    }

    fn yield_now(&self) {
        std::thread::yield_now();
    }
}

/// The ban on yielding that follows a slow yield. The ranks of a job share it, so that they do not
/// each lose a time slice. A lost update only changes its length, so no access is ordered.
#[derive(Debug)]
#[repr(C)]
pub(super) struct YieldBan {
    /// The start and the end of the latest ban, in nanoseconds.
    start: AtomicU64,
    end: AtomicU64,
}

impl YieldBan {
    pub const fn new() -> Self {
        YieldBan { start: AtomicU64::new(0), end: AtomicU64::new(0) }
    }

    /// When the latest ban ends, or has ended.
    pub fn end(&self) -> Instant {
        Instant::from_nanos(self.end.load(Relaxed))
    }

    /// Yields unless that is banned, and says if it did. `sharers` ranks take turns on this CPU.
    pub fn try_yield(&self, scheduler: &impl Scheduler, sharers: usize) -> bool {
        let before = scheduler.now();
        if before < self.end() {
            return false;
        }
        scheduler.yield_now();
        let after = scheduler.now();
        if after.since(before) > SLOW_YIELD + TURN * sharers as u32 {
            self.impose(before, after);
        }
        true
    }

    /// A ban lasts as long as the slow yield did, or twice as long as a ban that has just ended.
    /// So one hiccup costs little, and a busy neighbour is soon left alone.
    #[cold]
    fn impose(&self, before: Instant, after: Instant) {
        let (start, end) = (Instant::from_nanos(self.start.load(Relaxed)), self.end());
        if before < end {
            // Another rank was held up at the same time, and has imposed the ban.
            return;
        }
        let (lost, last) = (after.since(before), end.since(start));
        let length = if before.since(end) < last { lost.max(last * 2) } else { lost };
        self.start.store(after.as_nanos(), Relaxed);
        self.end.store((after + length.min(LONGEST_BAN)).as_nanos(), Relaxed);
    }
}
