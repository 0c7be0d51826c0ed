//! The end that fills a ring's slots. It alone writes them.

use super::ring::{Location, Ring};
use super::words::{Flag, Kind, Position, Session, Signals, Stamp};
use crate::memory::lines::Lines;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Producer {
    /// The slot to fill next. Its stamp never passes for that of `next` by chance.
    next: Position,
    /// The first slot that is not known to be free: a lap after the latest credit that was read. It
    /// equals `next` while the ring is closed, so one compare stands for both.
    limit: Position,
}

/// The consumer has given credit for slots that were never filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BadCredit;

impl Producer {
    /// One that has no room until it reads a credit.
    pub const fn at(position: Position) -> Producer {
        Producer { next: position, limit: position }
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        self.next
    }

    /// The free slots, as a distance between positions.
    #[inline(always)]
    pub fn room(&self) -> u32 {
        self.limit.since(self.next)
    }

    /// The latest credit that was read.
    #[inline]
    pub fn credit(&self, ring: impl Ring) -> Position {
        self.limit.minus(ring.lap())
    }

    /// What the consumer's flag says now.
    #[inline(always)]
    pub fn signals(ring: impl Ring) -> Signals {
        Flag(ring.memory().poll(ring.flag())).signals()
    }

    /// Takes in the credit of a consumer that is trusted.
    #[inline]
    pub fn read_credit(&mut self, ring: impl Ring) {
        let flag = Flag(ring.memory().poll(ring.credit().unwrap_or(ring.flag())));
        self.limit = flag.credit().plus(ring.lap());
    }

    /// Takes in the consumer's flag, and gives its signals, unless it has yet to open `session`.
    #[inline]
    pub fn read_credit_in(
        &mut self,
        ring: impl Ring,
        session: Session,
    ) -> Result<Option<Signals>, BadCredit> {
        let flag = Flag(ring.memory().poll(ring.flag()));
        if !flag.credit().is_in(session) {
            return Ok(None);
        }
        if self.next == Position::CLOSED {
            *self = Producer::at(flag.credit());
        }
        if self.next.since(flag.credit()) > ring.lap() - self.room() {
            return Err(BadCredit);
        }
        self.limit = flag.credit().plus(ring.lap());
        Ok(Some(flag.signals()))
    }

    /// Hands over `slots` free slots that have been filled, of which the first is at `first`. Then
    /// notifies the consumer, if that has asked.
    #[inline(always)]
    pub fn publish<R: Ring>(&mut self, ring: R, first: Location<R>, kind: Kind, slots: u32) {
        let position = self.next;
        self.next = ring.after(position, slots);
        ring.memory().signal(first, Stamp::new(position, kind).0);
        Self::notify(ring, position, kind);
    }

    /// Tells the consumer that what was under way has been broken off.
    pub fn cut(&self, ring: impl Ring) {
        let (memory, slot) = (ring.memory(), ring.slot(self.next));
        memory.signal(slot, Stamp(memory.poll(slot)).cut_after(self.next.minus(ring.lap())).0);
        Self::notify(ring, self.next, Kind::PLAIN);
    }

    /// Asks for the doorbell at the credit that follows the latest one read, and fences. Read the
    /// credit once more before sleeping, and ask again if it has moved.
    pub fn await_credit(&self, ring: impl Ring) {
        let (memory, oldest) = (ring.memory(), self.credit(ring));
        if self.next.is_open() && oldest != self.next {
            let slot = ring.slot(oldest);
            memory.signal(slot, Stamp(memory.poll(slot)).awaited().0);
        }
        memory.signal_before_poll();
    }

    #[inline(always)]
    fn notify<R: Ring>(ring: R, position: Position, kind: Kind) {
        let memory = ring.memory();
        if !R::SLEEPS || ring.light_fence() && Self::signals(ring).contains(Signals::BUSY) {
            return;
        }
        memory.signal_before_poll();
        let flag = Flag(memory.poll(ring.flag()));
        ring.notify_consumer(
            flag.has(Signals::WAITING) && ring.is_news(kind, flag.credit() == position),
        );
    }
}
