//! What the two ends need to know of their ring, and every ordering that they use.

use core::sync::atomic::Ordering::{self, Acquire, Release, SeqCst};
use core::sync::atomic::{self, AtomicU32};

use super::words::Position;

/// Where a ring lies, and how the peer at its other end is notified.
pub(crate) trait Ring {
    type Word: Word;

    /// How many slots it has.
    const SLOTS: usize;

    /// What a lap adds to a position. Positions skip the indices from `SLOTS` to the next power of
    /// two, so that a mask finds a slot.
    const LAP: u32 = Self::SLOTS.next_power_of_two() as u32 * Position::SLOT;

    /// Whether either end ever sleeps. If neither does, nothing fences.
    const SLEEPS: bool;

    /// The stamp of the slot at `position`.
    fn stamp(&self, position: Position) -> &Self::Word;

    /// The position before which the consumer has finished with all slots.
    fn credit(&self) -> &Self::Word;

    /// The consumer's signals.
    fn flag(&self) -> &Self::Word;

    /// Sends the doorbell of the other end.
    fn notify(&self);

    /// Which slot lies at `position`. It is under `SLOTS` for each position that follows from 0.
    #[inline(always)]
    fn index(position: Position) -> usize {
        (position.word() % Self::LAP / Position::SLOT) as usize
    }

    /// The position of the next slot.
    #[inline(always)]
    fn after(position: Position) -> Position {
        let unused = Self::LAP - Self::SLOTS as u32 * Position::SLOT;
        let skipped = if Self::index(position) == Self::SLOTS - 1 { unused } else { 0 };
        position.plus(Position::SLOT + skipped)
    }

    /// What the stamp of the slot at `position` holds until that is published.
    #[inline]
    fn former_stamp(position: Position) -> u32 {
        Self::after(position).minus(Self::LAP).word()
    }
}

/// A word that two cores share. The model check puts its own in the place of an atomic.
pub(crate) trait Word {
    fn load(&self, order: Ordering) -> u32;

    fn store(&self, value: u32, order: Ordering);

    fn fence(order: Ordering);

    /// Reads it. What was written before it was signalled can then be read.
    #[inline(always)]
    fn poll(&self) -> u32 {
        // Partner: the `Release` in `signal`.
        self.load(Acquire)
    }

    /// Writes it, after all that this core has read or written so far.
    #[inline(always)]
    fn signal(&self, value: u32) {
        // Partner: the `Acquire` in `poll`.
        self.store(value, Release);
    }

    /// Keeps a later `poll` from passing an earlier `signal`.
    #[inline(always)]
    fn signal_before_poll() {
        // Partner: this same fence at the other end.
        Self::fence(SeqCst);
    }
}

impl Word for AtomicU32 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u32 {
        AtomicU32::load(self, order)
    }

    #[inline(always)]
    fn store(&self, value: u32, order: Ordering) {
        AtomicU32::store(self, value, order);
    }

    #[inline(always)]
    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}
