//! The words through which the ends of a ring speak. Each is a position, and two more bits.
//!
//! ```text
//! stamp    count (30) | cut    | awaited     written by the producer
//! flag     count (30) | closed | waiting     written by the consumer
//! credit   count (30) | 0      | 0           written by the consumer
//! ```

/// A place in the stream of slots: a count that wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position(u32);

impl Position {
    pub const ZERO: Position = Position(0);

    /// What one slot adds to a position.
    pub(super) const SLOT: u32 = 1 << 2;

    /// The position in a stamp, a flag or a credit.
    #[inline(always)]
    pub(super) const fn in_word(word: u32) -> Position {
        Position(word & !(Self::SLOT - 1))
    }

    #[inline(always)]
    pub const fn word(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub(super) const fn plus(self, distance: u32) -> Position {
        Position(self.0.wrapping_add(distance))
    }

    #[inline(always)]
    pub(super) const fn minus(self, distance: u32) -> Position {
        Position(self.0.wrapping_sub(distance))
    }
}

/// In a stamp: the producer sleeps until its doorbell is sent for this slot's credit.
pub(super) const AWAITED: u32 = 1 << 0;

/// In a stamp: the producer has stopped, and will not fill this slot again. In a full ring the oldest
/// slot's stamp can say so, and a cut therefore needs no room.
pub(super) const CUT: u32 = 1 << 1;

/// In the flag: the consumer wants its doorbell for the slot at this position.
pub(super) const WAITING: u32 = 1 << 0;

/// In the flag: the consumer has stopped.
pub(super) const CLOSED: u32 = 1 << 1;
