//! What the two ends need to know of their ring.

use super::words::{Kind, Position};
use crate::memory::lines::Lines;
use crate::platform::Memory;

pub(crate) type Location<R> = <<R as Ring>::Memory as Memory>::Location;

/// Where a ring lies, and how the peer at its other end is notified.
pub(crate) trait Ring: Copy {
    type Memory: Memory;

    /// What one slot adds to a position. The bits below it hold the session and the flags.
    const SLOT: u32;

    /// Whether either end ever sleeps. If neither does, nothing fences.
    const SLEEPS: bool = true;

    fn lines(&self) -> Lines<'_, Self::Memory>;

    /// What a whole lap adds to a position.
    fn lap(self) -> u32;

    /// The position of the next slot, which is also what the stamp of this one will hold.
    #[inline]
    fn after(self, position: Position) -> Position {
        position.plus(Self::SLOT)
    }

    /// Where the slot at `position` starts.
    fn slot(self, position: Position) -> Location<Self>;

    /// Where the consumer's flag lies.
    fn flag(self) -> Location<Self>;

    /// Where the credit lies. A consumer that gives it for each slot keeps it apart from the flag,
    /// which the producer reads as often.
    #[inline]
    fn credit(self) -> Location<Self> {
        self.flag()
    }

    /// See [`Port::light_fence`](crate::Port::light_fence).
    #[inline]
    fn light_fence(self) -> bool {
        false
    }

    /// Whether a consumer that waits is notified of a slot of `kind`. One that `is_first` follows all
    /// that the consumer has given credit for, so by default a burst notifies once.
    #[inline]
    fn is_news(self, _kind: Kind, is_first: bool) -> bool {
        is_first
    }

    /// Whether the other end wants its doorbell for whatever is written, and has not asked through the ring.
    #[inline]
    fn is_peer_asleep(self) -> bool {
        false
    }

    /// Sends the other end's doorbell, if either end ever sleeps.
    fn notify(self) {}

    /// Notifies a consumer that `has_asked` through the ring, or that is asleep.
    #[inline]
    fn notify_consumer(self, has_asked: bool) {
        has_asked.then(|| self.notify());
    }
}
