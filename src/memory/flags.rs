//! The words of the flag lines that a peer writes in a rank's MPB.
//!
//! The upper half of each says whom it is meant for, so that a word left by an earlier run, or for an
//! earlier incarnation, is never believed.

use super::header::Incarnation;

/// A count of the lines that have passed through a ring. It has 12 bits, and wraps.
// Kept as it lies in a word, above four other bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position(u16);

impl Position {
    pub const ZERO: Position = Position(0);
    pub const MASK: u32 = 0xfff0;

    #[inline(always)]
    pub fn from_word(word: u32) -> Position {
        Position((word & Self::MASK) as u16)
    }

    #[inline(always)]
    pub fn to_word(self) -> u32 {
        self.0.into()
    }

    #[inline(always)]
    pub fn plus(self, lines: u16) -> Position {
        Position(self.0.wrapping_add(lines << 4))
    }

    #[inline(always)]
    pub const fn minus(self, lines: u16) -> Position {
        Position(self.0.wrapping_sub(lines << 4))
    }

    /// The lines from `earlier` up to this position.
    #[inline(always)]
    pub fn since(self, earlier: Position) -> u16 {
        self.0.wrapping_sub(earlier.0) >> 4
    }
}

/// Names one incarnation of a rank together with one of its peer. It changes when either restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session(pub u16);

impl Session {
    #[inline(always)]
    pub fn between(one: Incarnation, other: Incarnation) -> Session {
        Session(one.0.wrapping_add(other.0))
    }
}

bitflags::bitflags! {
    /// What a ring's receiver tells its sender, beside the credit.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Signals: u32 {
        /// It gave up the message under way, which must be sent again.
        const REFUSING = 1 << 0;
        /// It wants its doorbell rung for the record at the credit.
        const WAITING = 1 << 1;
        /// It is not asleep, and will make a heavy fence before it is. The sender may skip its own.
        const BUSY = 1 << 2;
        /// In a rank's ring to itself: it wants no ring on this lane, whichever say `WAITING`.
        const MUTED = 1 << 3;
    }
}

/// The one word that a ring's receiver writes: session (16 bits) | credit (12) | signals (4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReadyFlag(pub u32);

impl ReadyFlag {
    #[inline(always)]
    pub fn new(session: Session, credit: Position) -> Self {
        ReadyFlag(u32::from(session.0) << 16 | credit.to_word())
    }

    #[inline(always)]
    pub fn session(self) -> Session {
        Session((self.0 >> 16) as u16)
    }

    /// The receiver has finished with the lines before this position, and with the chunks they name.
    #[inline(always)]
    pub fn credit(self) -> Position {
        Position::from_word(self.0)
    }

    #[inline(always)]
    pub fn with_credit(self, credit: Position) -> Self {
        ReadyFlag(self.0 & !Position::MASK | credit.to_word())
    }

    #[inline(always)]
    pub fn has(self, signal: Signals) -> bool {
        self.0 & signal.bits() != 0
    }

    #[inline(always)]
    pub fn set(&mut self, signal: Signals, is_raised: bool) {
        self.0 = if is_raised { self.0 | signal.bits() } else { self.0 & !signal.bits() };
    }
}

/// The word with which one incarnation of a rank shows that it has seen one of the reader.
#[inline(always)]
pub(crate) fn greeting(writer: Incarnation, reader: Incarnation) -> u32 {
    u32::from(reader.0) << 16 | u32::from(writer.0)
}

/// The incarnation that wrote a greeting.
#[inline(always)]
pub(crate) fn greeter(greeting: u32) -> Incarnation {
    Incarnation(greeting as u16)
}

/// Whether `word` could pass for one that `writer` meant for `reader`.
#[inline(always)]
pub(crate) fn is_addressed(word: u32, writer: Incarnation, reader: Incarnation) -> bool {
    let upper = ReadyFlag(word).session();
    upper == Session(reader.0) || upper == Session::between(writer, reader)
}
