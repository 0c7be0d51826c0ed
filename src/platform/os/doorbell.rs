//! An event count on a futex: a doorbell on which any number of threads can sleep.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use super::system;
use crate::Instant;

/// The lowest bit says that someone may be asleep. The others count rings.
const SLEEPER: u32 = 1;
const ONE_RING: u32 = 2;

/// Ringers and sleepers change the same word, so one of them always sees the other.
#[derive(Debug)]
#[repr(transparent)]
pub(super) struct Doorbell(AtomicU32);

impl Doorbell {
    /// A value that changes with every ring.
    pub fn rings(&self) -> u32 {
        // Acquires what came before `ring`.
        self.0.load(SeqCst) & !SLEEPER
    }

    /// Whether someone has gone to sleep since the last ring.
    pub fn has_sleeper(&self) -> bool {
        self.0.load(SeqCst) & SLEEPER != 0
    }

    #[inline]
    pub fn ring(&self) {
        // Releases to `rings`.
        if self.0.fetch_add(ONE_RING, SeqCst) & SLEEPER != 0 {
            system::clear_and_wake(&self.0, SLEEPER);
        }
    }

    /// Sleeps until [`rings`](Self::rings) differs from `seen`, or `deadline` passes.
    pub fn wait(&self, seen: u32, deadline: Option<Instant>) {
        let (word, asleep) = (&self.0, seen | SLEEPER);
        // Is ordered against the addition in `ring`, and sets the bit only if none has come.
        while word.compare_exchange(seen, asleep, SeqCst, SeqCst).unwrap_or_else(|now| now)
            | SLEEPER
            == asleep
            && system::wait_while(word, asleep, deadline)
        {}
    }
}
