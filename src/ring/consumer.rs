//! The end that empties a ring's slots. It alone writes the credit and the flag.

use super::slots::{Ring, Word};
use super::words::{AWAITED, CLOSED, CUT, Position, WAITING};

#[derive(Debug)]
pub(crate) struct Consumer {
    /// The slot to empty next.
    next: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Full {
        after: Position,
    },
    Empty,
    /// Empty for good, as the producer has [cut](super::Producer::cut) the stream here.
    Cut,
}

impl Consumer {
    pub const fn at(next: Position) -> Consumer {
        Consumer { next }
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        self.next
    }

    /// What the next slot holds.
    #[inline(always)]
    pub fn peek<R: Ring>(&self, ring: &R) -> Next {
        let (after, cut) = (R::after(self.next), R::former_stamp(self.next) | CUT);
        match ring.stamp(self.next).poll() {
            stamp if Position::in_word(stamp) == after => Next::Full { after },
            stamp if stamp == cut => Next::Cut,
            _ => Next::Empty,
        }
    }

    /// Gives the next slot back, for which `peek` said `after`, and notifies a producer that waits for it.
    #[inline(always)]
    pub fn release(&mut self, ring: &impl Ring, after: Position) {
        let position = core::mem::replace(&mut self.next, after);
        ring.credit().signal(after.word());
        Self::notify(ring, position);
    }

    /// Asks for the doorbell at the next slot. Look at that once more before sleeping.
    pub fn await_slot<R: Ring>(&self, ring: &R) {
        ring.flag().signal(self.next.word() | WAITING);
        R::Word::signal_before_poll();
    }

    /// Tells the producer that no more slots will be emptied.
    pub fn close(&self, ring: &impl Ring) {
        ring.flag().signal(CLOSED);
        Self::notify(ring, self.next);
    }

    /// A producer that waits has marked the oldest slot that it knows to be full.
    #[inline(always)]
    fn notify<R: Ring>(ring: &R, oldest: Position) {
        if R::SLEEPS {
            R::Word::signal_before_poll();
            if ring.stamp(oldest).poll() == R::after(oldest).word() | AWAITED {
                ring.notify();
            }
        }
    }
}
