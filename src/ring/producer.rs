//! The end that fills a ring's slots. It alone writes them.

use super::slots::{Location, Ring};
use super::words::{Flag, Kind, Position, Signals, Stamp};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Producer {
    /// The slot to fill next.
    next: Position,
    /// The first slot that is not known to be free: a lap after the latest credit that was read. It
    /// equals `next` while the ring is closed, so one compare stands for both.
    limit: Position,
}

impl Producer {
    /// One that has no room until it reads a credit.
    #[inline]
    pub const fn at(position: Position) -> Producer {
        Producer { next: position, limit: position }
    }

    /// One at the start of an empty ring, whose lap is `room`.
    #[inline]
    pub fn with_room(room: u32) -> Producer {
        Producer { next: Position::ZERO, limit: Position::ZERO.plus(room) }
    }

    #[inline]
    pub fn position(&self) -> Position {
        self.next
    }

    /// The free slots, as a distance between positions.
    #[inline]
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
    pub fn flag(ring: impl Ring) -> Flag {
        Flag(ring.lines().poll(ring.flag()))
    }

    /// Takes in the credit of a consumer that is trusted.
    #[inline(always)]
    pub fn read_credit(&mut self, ring: impl Ring) {
        self.limit = Flag(ring.lines().poll(ring.credit())).credit().plus(ring.lap());
    }

    /// Takes in the credit of a `flag` of this session, of which the first says where to start. Gives
    /// the room that this adds, or `None` if the credit goes back, or past slots that were never filled.
    #[inline]
    pub fn take_credit(&mut self, ring: impl Ring, flag: Flag) -> Option<u32> {
        if self.next == Position::CLOSED {
            *self = Producer::at(flag.credit());
            // The answer, which keeps the consumer from opening this session again.
            ring.lines().scrub(ring.slot(self.next), self.next.word());
        }
        let freed = flag.credit().since(self.credit(ring));
        (freed <= self.next.since(self.credit(ring))).then(|| {
            self.limit = self.limit.plus(freed);
            freed
        })
    }

    /// Whether `flag` gives credit, in this session, for all the slots before `position`.
    #[inline]
    pub fn is_credited(&self, position: Position, flag: Flag) -> bool {
        let unread = self.next.since(flag.credit());
        unread == 0
            || unread.is_multiple_of(Position::SLOT_WITH_SESSION)
                && unread <= self.next.since(position)
    }

    /// Hands over `slots` free slots that have been filled, of which the first is at `first`. Then
    /// notifies the consumer, if that has asked.
    #[inline(always)]
    pub fn publish<R: Ring>(&mut self, ring: R, first: Location<R>, kind: Kind, slots: u32) {
        let (position, after) = (self.next, ring.after(self.next));
        self.next = after.plus((slots - 1) * R::SLOT);
        ring.lines().signal(first, Stamp::new(after, kind).0);
        if R::SLEEPS && !(ring.light_fence() && Self::flag(ring).has(Signals::BUSY)) {
            Self::notify(ring, position, kind);
        }
    }

    /// Takes back the slot at this position, if an earlier copy of this producer has filled it. The consumer
    /// may have seen it.
    #[inline]
    pub fn retract(&self, ring: impl Ring) {
        ring.lines().scrub(ring.slot(self.next), self.next.word());
    }

    /// Tells the consumer that what was under way has been broken off.
    #[inline]
    pub fn cut<R: Ring>(&self, ring: R) {
        Self::mark(ring, self.next.minus(ring.lap()), Stamp::CUT);
        if R::SLEEPS {
            Self::notify(ring, self.next, Kind::PLAIN);
        }
    }

    /// Asks for the doorbell at the credit that follows the latest one read, and fences. Read the
    /// credit once more before sleeping, and ask again if it has moved.
    #[inline]
    pub fn await_credit(&self, ring: impl Ring) {
        if self.next.is_open() && self.credit(ring) != self.next {
            Self::mark(ring, self.credit(ring), Stamp::AWAITED);
        }
        ring.lines().signal_before_poll();
    }

    /// Adds `mark` to the stamp of a slot that was filled at `position`.
    #[inline]
    fn mark(ring: impl Ring, position: Position, mark: u32) {
        let (memory, slot) = (ring.lines(), ring.slot(position));
        memory.signal(slot, Stamp(memory.glance(slot)).marked(ring.after(position), mark).0);
    }

    #[inline]
    fn notify(ring: impl Ring, position: Position, kind: Kind) {
        ring.lines().signal_before_poll();
        let flag = Flag(ring.lines().glance(ring.flag()));
        if flag.has(Signals::WAITING) | ring.is_peer_asleep() {
            core::hint::cold_path();
            ring.notify_consumer(
                flag.has(Signals::WAITING) && ring.is_news(kind, flag.credit() == position),
            );
        }
    }
}
