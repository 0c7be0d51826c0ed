//! The end that empties a ring's slots. It alone writes the flag and the credit.

use super::slots::{Location, Ring};
use super::words::{Flag, Kind, Position, Session, Signals, Stamp};
use crate::platform::Memory;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Consumer {
    /// The slot to empty next.
    next: Position,
    /// The credit that the flag was last given, and the signals that it is to carry.
    flag: Flag,
}

/// What the next slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Full(Kind),
    Empty,
    /// Nothing, as the producer has [cut](super::Producer::cut) the stream here.
    Cut,
}

impl Consumer {
    #[inline]
    pub const fn at(position: Position) -> Consumer {
        Consumer { next: position, flag: Flag(position.word() & !Signals::all().bits()) }
    }

    #[inline]
    pub fn position(&self) -> Position {
        self.next
    }

    /// The slots that it has emptied and not given credit for, as a distance between positions.
    #[inline]
    pub fn owed(&self) -> u32 {
        self.next.since(self.flag.credit())
    }

    #[inline]
    pub fn owes_credit(&self) -> bool {
        self.next.word() ^ self.flag.0 >= Position::SLOT
    }

    #[inline]
    pub fn has(&self, signal: Signals) -> bool {
        self.flag.has(signal)
    }

    /// Voids all that is in the ring, and tells the producer of `session` where to start. A
    /// request for the doorbell stands.
    ///
    /// A producer of an earlier session may be halfway through a write. That can put nothing but a
    /// stamp in the slot at the last credit, so the ring starts again there.
    #[cfg_attr(for_size, inline(always))]
    pub fn open(&mut self, ring: impl Ring, session: Session) {
        let former = Flag(ring.lines().glance_own(ring.flag()));
        self.next = former.credit().with_session(session);
        if Self::head(ring, former).is_before(ring.after(self.next)) {
            self.next = self.next.plus(ring.lap());
        }
        self.flag = Flag::new(self.next, self.flag.signals() & (Signals::WAITING | Signals::MUTED));
        self.write_signals(ring);
    }

    /// The latest session that the producer has answered, and in which it may still be writing. The
    /// slot at the last credit starts with a word of that session.
    #[inline]
    pub fn answered(ring: impl Ring) -> Session {
        Flag(Self::head(ring, Flag(ring.lines().glance_own(ring.flag()))).0).session()
    }

    /// The first word of the slot at the credit of `flag`.
    #[inline]
    fn head(ring: impl Ring, flag: Flag) -> Stamp {
        // A ring that is known to be all zeros is not read, so that its pages stay untouched.
        let is_unused = ring.lines().0.is_supervised() && flag == Flag(0);
        Stamp(if is_unused { 0 } else { ring.lines().glance(ring.slot(flag.credit())) })
    }

    #[inline(always)]
    pub fn peek(&self, ring: impl Ring) -> Next {
        let (after, stamp) =
            (ring.after(self.next), Stamp(ring.lines().poll(ring.slot(self.next))));
        match stamp {
            _ if stamp.is_before(after) => Next::Full(stamp.kind()),
            _ if stamp.is_marked(after.minus(ring.lap()), Stamp::CUT) => Next::Cut,
            _ => Next::Empty,
        }
    }

    /// Whether a ring of one slot has given credit for its latest stamp. Nothing is read on the strength of it.
    #[inline]
    pub fn is_idle(ring: impl Ring) -> bool {
        let (memory, slot) = (ring.lines(), ring.slot(Position::ZERO));
        memory.glance(slot) ^ memory.glance(ring.flag()) < Position::SLOT
    }

    #[inline]
    pub fn is_full(&self, ring: impl Ring) -> bool {
        matches!(self.peek(ring), Next::Full(_))
    }

    /// Moves on to `position`. The producer is not told.
    #[inline]
    pub fn advance(&mut self, position: Position) {
        self.next = position;
    }

    /// Moves past one slot, and gives credit for it apart from the flag.
    #[inline(always)]
    pub fn release<R: Ring>(&mut self, ring: R, position: Position) {
        self.next = ring.after(position);
        ring.lines().signal(ring.credit(), ring.after(position).word());
        if R::SLEEPS && Self::is_awaited(ring, position) {
            ring.notify();
        }
    }

    /// Raises or lowers `signals` for the next flag to carry, and says if any was raised before.
    #[inline]
    pub fn set(&mut self, signals: Signals, is_raised: bool) -> bool {
        let former = self.flag;
        self.flag.0 = former.0 & !signals.bits() | if is_raised { signals.bits() } else { 0 };
        former.has(signals)
    }

    /// Writes the flag with the credit that it has already.
    #[inline]
    pub fn write_signals(&self, ring: impl Ring) {
        ring.lines().signal(ring.flag(), self.flag.0);
    }

    /// Writes the flag with all credit, and fences. Says if the producer has asked to be notified of it.
    #[inline]
    pub fn write_flag(&mut self, ring: impl Ring) -> bool {
        let former = self.flag.credit();
        self.flag = Flag::new(self.next, self.flag.signals());
        self.write_signals(ring);
        Self::is_awaited(ring, former)
    }

    /// Moves past `slot` to `after`. It is the only one that has no credit, and is given that with
    /// no rejection. Says if the producer has asked to be notified of it.
    #[inline]
    pub fn answer<R: Ring>(&mut self, ring: R, after: Position, slot: Location<R>) -> bool {
        self.next = after;
        self.flag = Flag::new(after, self.flag.signals() - Signals::REJECTING);
        self.write_signals(ring);
        ring.lines().signal_before_poll();
        Stamp(ring.lines().glance(slot)).is_marked(after, Stamp::AWAITED)
    }

    /// A producer that waits has marked the `oldest` slot that it knows to be full.
    #[inline(always)]
    fn is_awaited(ring: impl Ring, oldest: Position) -> bool {
        ring.lines().signal_before_poll();
        Stamp(ring.lines().glance(ring.slot(oldest))).is_marked(ring.after(oldest), Stamp::AWAITED)
    }
}
