//! An event count on a futex: a doorbell on which any number of threads can sleep.
//!
//! A peer that takes this rank to be busy neither fences nor rings, so its last record may become
//! visible after this rank has gone to sleep. From then on, every sleep therefore ends by itself, and
//! lasts only as long as the time that has passed since the rank was busy. The record is found however
//! late it shows, and a rank that stays idle for a day wakes 27 times.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicU64};
use core::time::Duration;

use super::system;
use crate::Instant;

/// The lowest bit says that someone may be asleep. The others count rings.
const SLEEPER: u32 = 1;
const ONE_RING: u32 = 2;

/// The first sleep after being busy. A CPU empties its store buffer in microseconds.
const FIRST_SLEEP: Duration = Duration::from_millis(1);
/// The age at which a store is taken to be visible. Only a deadlock report rests on this.
const VISIBLE_AFTER: Duration = Duration::from_millis(50);

/// Ringers and sleepers change the same word, so one of them always sees the other.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Doorbell {
    word: AtomicU32,
    /// When the rank last stopped being busy, in nanoseconds, or 0 if it has never been.
    busy_until: AtomicU64,
    /// The sum of the constants below. Only a deadlock report reads it.
    sleepers: AtomicU64,
}

/// For each thread that sleeps until a ring, and for each that has a reason of its own to wake.
const ENDLESS_SLEEPER: u64 = 1;
const TIMED_SLEEPER: u64 = 1 << 16;
/// For each timed sleep that has ever begun.
const TIMED_SLEEP: u64 = 1 << 32;

/// If a doorbell gives the same twice, it has neither rung nor had a timed sleeper in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Silence {
    rings: u32,
    sleepers: u64,
}

impl Silence {
    /// Whether a thread sleeps until the doorbell rings.
    pub fn is_awaited(&self) -> bool {
        !self.sleepers.is_multiple_of(TIMED_SLEEPER)
    }
}

impl Doorbell {
    /// A value that changes with every ring.
    pub fn rings(&self) -> u32 {
        // Acquires what came before `ring`.
        self.word.load(SeqCst) & !SLEEPER
    }

    /// Whether someone has gone to sleep since the last ring.
    pub fn has_sleeper(&self) -> bool {
        self.word.load(SeqCst) & SLEEPER != 0
    }

    /// `None` while a thread sleeps on it with a deadline.
    pub fn silence(&self) -> Option<Silence> {
        let sleepers = self.sleepers.load(SeqCst);
        (sleepers % TIMED_SLEEP < TIMED_SLEEPER).then(|| Silence { rings: self.rings(), sleepers })
    }

    #[inline]
    pub fn ring(&self) {
        // Releases to `rings`.
        if self.word.fetch_add(ONE_RING, SeqCst) & SLEEPER != 0 {
            system::clear_and_wake(&self.word, SLEEPER);
        }
    }

    /// Stops counting the sleepers of a rank that has ended, as a killed one never takes itself off.
    pub fn forget_sleepers(&self) {
        self.sleepers.fetch_and(!(TIMED_SLEEP - 1), SeqCst);
    }

    /// Bounds the sleeps of all listeners, for a record that comes with no ring.
    pub fn expect_late_record(&self) {
        self.busy_until.store(system::now().as_nanos().max(1), SeqCst);
        // A listener that has read the earlier time wakes, and reads this one.
        self.ring();
    }

    fn busy_until(&self) -> Option<Instant> {
        Some(self.busy_until.load(SeqCst)).filter(|&nanos| nanos != 0).map(Instant::from_nanos)
    }

    /// Sleeps until [`rings`](Self::rings) differs from `seen`, or `deadline` passes.
    fn wait(&self, seen: u32, deadline: Option<Instant>) {
        let (word, asleep) = (&self.word, seen | SLEEPER);
        // Is ordered against the addition in `ring`, and sets the bit only if none has come.
        while word.compare_exchange(seen, asleep, SeqCst, SeqCst).unwrap_or_else(|now| now)
            | SLEEPER
            == asleep
            && system::wait_while(word, asleep, deadline)
        {}
    }
}

/// One thread's latch on a doorbell. The thread looks for records between any two of its sleeps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Listener {
    pub rings_seen: u32,
    /// When the last sleep ended. The clock is read only once the rank has been busy.
    woke_at: Instant,
}

impl Listener {
    pub fn new(doorbell: &Doorbell) -> Self {
        Listener { rings_seen: doorbell.rings(), woke_at: Instant::from_nanos(0) }
    }

    /// Returns once `doorbell` has rung since the last call, `deadline` has passed, or it is time
    /// to look for a late record.
    pub fn sleep(&mut self, doorbell: &Doorbell, deadline: Option<Instant>) {
        self.nap(doorbell, deadline, None);
    }

    /// As `sleep`, and also returns at `pause`, after which the caller only goes to sleep again.
    pub fn nap(&mut self, doorbell: &Doorbell, deadline: Option<Instant>, pause: Option<Instant>) {
        let look = doorbell.busy_until().map(|busy_until| self.next_look(busy_until));
        let is_timed = deadline.is_some() || self.may_miss_record(doorbell);
        let sleeper = if is_timed { TIMED_SLEEPER } else { ENDLESS_SLEEPER };
        doorbell.sleepers.fetch_add(sleeper + u64::from(is_timed) * TIMED_SLEEP, SeqCst);
        doorbell.wait(self.rings_seen, deadline.or(pause).into_iter().chain(look).min());
        // The count may have been cleared meanwhile.
        let uncount = |all: u64| {
            all.checked_sub(sleeper).filter(|_| !(all / sleeper).is_multiple_of(TIMED_SLEEPER))
        };
        _ = doorbell.sleepers.fetch_update(SeqCst, SeqCst, uncount);
        self.rings_seen = doorbell.rings();
        if look.is_some() {
            self.woke_at = system::now();
        }
    }

    /// Whether the last look came so soon after being busy that it may have missed a record.
    pub fn may_miss_record(&self, doorbell: &Doorbell) -> bool {
        doorbell.busy_until().is_some_and(|busy_until| self.woke_at < busy_until + VISIBLE_AFTER)
    }

    fn next_look(&self, busy_until: Instant) -> Instant {
        self.woke_at.max(busy_until) + self.woke_at.since(busy_until).max(FIRST_SLEEP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timed_sleeper_that_was_killed_does_not_keep_the_doorbell_from_being_silent() {
        let sleepers = AtomicU64::new(TIMED_SLEEP + TIMED_SLEEPER);
        let doorbell = Doorbell { word: 0.into(), busy_until: 0.into(), sleepers };
        assert_eq!(doorbell.silence(), None);
        doorbell.forget_sleepers();
        assert!(doorbell.silence().is_some_and(|it| !it.is_awaited()));
    }

    #[test]
    fn looks_for_a_late_record_never_end_and_grow_twice_as_far_apart() {
        let busy_until = Instant::from_nanos(5_000_000_000);
        let mut listener = Listener { rings_seen: 0, woke_at: Instant::from_nanos(0) };
        for look in 0..40 {
            listener.woke_at = listener.next_look(busy_until);
            assert_eq!(listener.woke_at.since(busy_until), Duration::from_millis(1 << look));
        }
    }
}
