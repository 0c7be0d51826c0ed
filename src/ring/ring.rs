//! What the two ends need to know of their ring.

use super::words::{Kind, Position};
use crate::platform::Memory;

pub(crate) type Location<R> = <<R as Ring>::Memory as Memory>::Location;

/// Where a ring lies, and how the peer at its other end is notified.
pub(crate) trait Ring: Copy {
    type Memory: Memory;

    /// What one slot adds to a position. The bits below it hold the session and the flags.
    const SLOT: u32;

    /// Whether either end ever sleeps. If neither does, nothing fences.
    const SLEEPS: bool = true;

    fn memory(&self) -> &Self::Memory;

    /// What a whole lap adds to a position.
    fn lap(self) -> u32;

    /// The position `slots` further on.
    #[inline(always)]
    fn after(self, position: Position, slots: u32) -> Position {
        position.plus(slots * Self::SLOT)
    }

    /// Where the slot at `position` starts.
    fn slot(self, position: Position) -> Location<Self>;

    /// Where the consumer's flag lies.
    fn flag(self) -> Location<Self>;

    /// A word apart from the flag, for a consumer that gives credit for each slot. With none, it gives
    /// credit in the flag, once for each half lap.
    #[inline(always)]
    fn credit(self) -> Option<Location<Self>> {
        None
    }

    /// See [`Port::light_fence`](crate::Port::light_fence).
    fn light_fence(self) -> bool;

    /// Whether a consumer that waits is notified of a slot of `kind`. One that `is_first` follows all
    /// that the consumer has given credit for, so by default a burst notifies once.
    #[inline]
    fn is_news(self, _kind: Kind, is_first: bool) -> bool {
        is_first
    }

    /// Sends the consumer's doorbell if it `has_asked` through the ring, or wants it for another reason.
    fn notify_consumer(self, has_asked: bool);

    /// As `notify_consumer`, for the producer.
    fn notify_producer(self, has_asked: bool);
}
