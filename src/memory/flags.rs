//! The words of the flag lines that a peer writes in a rank's MPB.

use super::header::Life;

/// A count of the lines that have passed through a fast box. It wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position(pub u16);

impl Position {
    #[inline]
    pub fn plus(self, lines: u16) -> Position {
        Position(self.0.wrapping_add(lines))
    }

    /// The lines from `earlier` up to this position.
    #[inline]
    pub fn since(self, earlier: Position) -> u16 {
        self.0.wrapping_sub(earlier.0)
    }
}

bitflags::bitflags! {
    /// What a rank tells a peer about one lane, beside its credit.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Signals: u8 {
        /// As sender: the fast box no longer holds what was there before this life.
        const OPEN = 1 << 0;
        /// As sender: the rest of the message under way will never come.
        const CUT = 1 << 1;
        /// As receiver: the message under way was given up, and must be sent again.
        const REFUSING = 1 << 2;
    }
}

/// A lane's word: the *ready* flag.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaneFlag {
    /// The writer has finished with the lines before this position, and with the chunks they name.
    pub credit: Position,
    pub signals: Signals,
}

impl LaneFlag {
    #[inline]
    pub fn from_word(word: u32) -> Self {
        let signals = Signals::from_bits_retain((word >> 16) as u8);
        LaneFlag { credit: Position(word as u16), signals }
    }

    #[inline]
    pub fn to_word(self) -> u32 {
        u32::from(self.signals.bits()) << 16 | u32::from(self.credit.0)
    }
}

/// Says that the writer, in one life, has made its lanes ready for one life of the reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Greeting {
    pub writer: Life,
    pub reader: Life,
}

impl Greeting {
    pub fn from_word(word: u32) -> Self {
        Greeting { writer: Life((word >> 16) as u16), reader: Life(word as u16) }
    }

    pub fn to_word(self) -> u32 {
        u32::from(self.writer.0) << 16 | u32::from(self.reader.0)
    }
}
