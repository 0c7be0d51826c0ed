//! The end that empties a ring's slots. It alone writes the flag.

use super::ring::Ring;
use super::words::{Flag, Position, Session, Signals, Stamp};
use crate::memory::lines::Lines;
use crate::platform::Memory;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Consumer {
    /// The slot to empty next.
    next: Position,
    /// The credit that the flag was last given, and the signals that it is to carry.
    flag: Flag,
}

impl Consumer {
    pub const fn at(position: Position) -> Consumer {
        Consumer { next: position, flag: Flag(position.word() & !Signals::all().bits()) }
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        self.next
    }

    /// The slots that it has emptied and not given credit for, as a distance between positions. For
    /// an end that is not open, that is less than a slot.
    #[inline(always)]
    pub fn owed(&self) -> u32 {
        self.next.since(self.flag.credit())
    }

    #[inline]
    pub fn owes_credit(&self) -> bool {
        self.owed() >= Position::SLOT
    }

    #[inline]
    pub fn has(&self, signal: Signals) -> bool {
        self.flag.has(signal)
    }

    /// Voids all that is in the ring, and tells the producer of `session` where to start.
    ///
    /// A producer of an earlier session may be halfway through a write. That can put nothing but a
    /// stamp in the slot at the last credit, so the ring starts again there.
    #[inline]
    pub fn open(&mut self, ring: impl Ring, session: Session) {
        let memory = ring.memory();
        let former = Flag(memory.poll_own(ring.flag()));
        let mut start = former.credit().plus(ring.lap()).with_session(session);
        // A ring that is known to be all zeros is not read, so that its pages stay untouched.
        let is_unused = memory.is_supervised() && former == Flag(0);
        if !is_unused && Stamp(memory.poll(ring.slot(start))).is_at(start) {
            start = start.plus(ring.lap());
        }
        *self = Consumer::at(start);
        self.write_signals(ring);
    }

    /// The stamp of the next slot, if that is full.
    #[inline(always)]
    pub fn peek(&self, ring: impl Ring) -> Option<Stamp> {
        Some(Stamp(ring.memory().poll(ring.slot(self.next)))).filter(|it| it.is_at(self.next))
    }

    /// Whether the producer has [cut](super::Producer::cut) the stream here.
    #[inline]
    pub fn is_cut(&self, ring: impl Ring) -> bool {
        Stamp(ring.memory().poll(ring.slot(self.next))).is_cut_after(self.next.minus(ring.lap()))
    }

    /// Moves past `slots` slots, and says if it is time to give credit.
    #[inline(always)]
    pub fn advance<R: Ring>(&mut self, ring: R, slots: u32) -> bool {
        let former = self.next;
        self.next = ring.after(former, slots);
        let Some(credit) = ring.credit() else { return self.owed() >= ring.lap() / 2 };
        ring.memory().signal(credit, self.next.word());
        Self::notify(ring, former);
        false
    }

    /// Raises or lowers `signals` for the next credit to carry, and says if any was raised before.
    #[inline]
    pub fn set(&mut self, signals: Signals, is_raised: bool) -> bool {
        let former = self.flag;
        self.flag.0 = former.0 & !signals.bits() | if is_raised { signals.bits() } else { 0 };
        former.has(signals)
    }

    /// Writes the flag with the credit that it has already.
    #[inline]
    pub fn write_signals(&self, ring: impl Ring) {
        ring.memory().signal(ring.flag(), self.flag.0);
    }

    /// Writes the flag, and notifies nobody. Gives the credit that it held before.
    #[inline]
    pub fn write_flag(&mut self, ring: impl Ring) -> Position {
        let former = self.flag.credit();
        self.flag = Flag::new(self.next, self.flag.signals());
        self.write_signals(ring);
        former
    }

    /// Writes the flag, fences, and notifies the producer if that has asked.
    #[inline]
    pub fn give_credit(&mut self, ring: impl Ring) {
        Self::notify(ring, self.write_flag(ring));
    }

    /// Comes after a credit that has replaced `former`.
    #[inline]
    pub fn notify<R: Ring>(ring: R, former: Position) {
        if R::SLEEPS {
            ring.memory().signal_before_poll();
            ring.notify_producer(
                Stamp(ring.memory().poll(ring.slot(former))).is_awaited_at(former),
            );
        }
    }
}
