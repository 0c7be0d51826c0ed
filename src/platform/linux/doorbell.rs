//! An event count on a futex: a doorbell on which any number of threads can sleep.

use core::num::NonZeroU32;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use rustix::io::Errno;
use rustix::thread::futex::{self, Flags, Timespec, WakeOp, WakeOpCmp};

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
            self.wake_all();
        }
    }

    /// The kernel clears the bit and wakes in one step. Were these two, a ringer that is stopped or
    /// killed between them would leave a sleeper whom no other ringer wakes.
    fn wake_all(&self) {
        let (word, all, bit) = (&self.0, i32::MAX as u32, SLEEPER as u16);
        // This fails only for an address that is not mapped.
        let _ =
            futex::wake_op(word, Flags::empty(), all, 0, word, WakeOp::AndN, WakeOpCmp::Eq, bit, 0);
    }

    /// Sleeps until [`rings`](Self::rings) differs from `seen`, or `deadline` passes.
    pub fn wait(&self, seen: u32, deadline: Option<Instant>) {
        let deadline = deadline.map(Instant::as_nanos).map(|nanos| Timespec {
            tv_sec: (nanos / 1_000_000_000) as _,
            tv_nsec: (nanos % 1_000_000_000) as _,
        });
        let (word, asleep) = (&self.0, seen | SLEEPER);
        // Is ordered against the addition in `ring`, and sets the bit only if none has come.
        while word.compare_exchange(seen, asleep, SeqCst, SeqCst).unwrap_or_else(|now| now)
            | SLEEPER
            == asleep
        {
            match futex::wait_bitset(
                word,
                Flags::empty(),
                asleep,
                deadline.as_ref(),
                NonZeroU32::MAX,
            ) {
                Ok(()) | Err(Errno::AGAIN | Errno::INTR) => {}
                Err(_) => return,
            }
        }
    }
}
