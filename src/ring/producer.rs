//! The end that fills a ring's slots. It alone writes their stamps.

use super::slots::{Ring, Word};
use super::words::{AWAITED, CLOSED, CUT, Position, WAITING};

#[derive(Debug)]
pub(crate) struct Producer {
    /// The slot to fill next.
    next: Position,
    /// The first slot that is not known to be free: a lap after the latest credit that was read.
    limit: Position,
}

impl Producer {
    /// That of an empty ring whose credit is `start`.
    pub const fn at(start: Position) -> Producer {
        Producer { next: start, limit: start }
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        self.next
    }

    /// Whether the next slot is free. It reads the credit only when the last that it read is used up.
    #[inline(always)]
    pub fn has_room<R: Ring>(&mut self, ring: &R) -> bool {
        self.next != self.limit || self.read_credit(ring).plus(R::LAP) != self.next
    }

    /// The oldest slot that the consumer has not finished with.
    #[inline]
    pub fn read_credit<R: Ring>(&mut self, ring: &R) -> Position {
        let credit = Position::in_word(ring.credit().poll());
        self.limit = credit.plus(R::LAP);
        credit
    }

    /// Whether the consumer has [closed](super::Consumer::close) the ring.
    #[inline(always)]
    pub fn is_closed(ring: &impl Ring) -> bool {
        ring.flag().poll() & CLOSED != 0
    }

    /// Hands over the next slot, which was free and has been filled. `stamp` is that slot's.
    #[inline(always)]
    pub fn publish<R: Ring>(&mut self, ring: &R, stamp: &R::Word) {
        let position = self.next;
        self.next = R::after(position);
        stamp.signal(self.next.word());
        Self::notify(ring, position);
    }

    /// Tells the consumer that nothing follows what has been published.
    pub fn cut<R: Ring>(&self, ring: &R) {
        ring.stamp(self.next).signal(R::former_stamp(self.next) | CUT);
        Self::notify(ring, self.next);
    }

    /// Asks for the doorbell at the next credit, once `has_room` has said no. Ask that once more before
    /// sleeping.
    pub fn await_credit<R: Ring>(&self, ring: &R) {
        ring.stamp(self.next).signal(R::former_stamp(self.next) | AWAITED);
        R::Word::signal_before_poll();
    }

    /// A request names one position, so a burst notifies once, and nothing needs to be withdrawn.
    #[inline(always)]
    fn notify<R: Ring>(ring: &R, written: Position) {
        if R::SLEEPS {
            R::Word::signal_before_poll();
            if ring.flag().poll() == written.word() | WAITING {
                ring.notify();
            }
        }
    }
}
