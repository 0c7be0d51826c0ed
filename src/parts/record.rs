//! The records in a ring.
//!
//! ```text
//! word 0   tag (16 bits) | stamp (12) | cut | first | kind (2)     the sent flag, written last
//! word 1   bytes of the message from this record on
//! then     those bytes, running on into further lines; or one word that names a chunk
//! ```
//!
//! A record is there when its stamp is the position at which the receiver expects it.

use crate::Tag;
use crate::memory::flags::Position;
use crate::memory::layout::{Ring, WORD};
use crate::platform::Address;

pub(crate) const HEADER: usize = 2 * WORD;

const KIND: u32 = 3;
const FIRST: u32 = 1 << 2;
const CUT: u32 = 1 << 3;

/// Where a record's bytes are, and how soon its sender wants the credit for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// In the ring. The credit can wait.
    Plain = 0,
    /// In the ring. The sender wants the credit at once.
    Urgent = 1,
    /// In one of the sender's chunks, which it wants back at once.
    Chunk = 2,
    /// As `Urgent`, and a sender half sleeps until its doorbell is rung for that credit.
    Awaited = 3,
}

/// Word 0 of a line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SentFlag(pub u32);

impl SentFlag {
    /// One with no stamp yet.
    #[inline(always)]
    pub fn new(tag: Tag, is_first: bool, kind: Kind) -> Self {
        SentFlag(u32::from(tag.0) << 16 | (u32::from(is_first) * FIRST) | kind as u32)
    }

    #[inline(always)]
    pub fn tag(self) -> Tag {
        Tag((self.0 >> 16) as u16)
    }

    /// Whether the record starts a message.
    #[inline(always)]
    pub fn is_first(self) -> bool {
        self.0 & FIRST != 0
    }

    #[inline(always)]
    pub fn is(self, kind: Kind) -> bool {
        self.0 & KIND == kind as u32
    }

    /// Whether its sender wants the credit at once.
    #[inline(always)]
    pub fn is_urgent(self) -> bool {
        !self.is(Kind::Plain)
    }

    #[inline(always)]
    pub fn awaited(self) -> Self {
        SentFlag(self.0 | Kind::Awaited as u32)
    }

    #[inline(always)]
    pub fn is_record_at(self, position: Position) -> bool {
        Position::from_word(self.0) == position
    }

    /// Whether it says that the message under way ends before `position`, unfinished.
    ///
    /// A cut has the stamp of the lap before. In a full ring it can therefore share the flag of the
    /// oldest record, and so needs no room.
    #[inline(always)]
    pub fn is_cut_at(self, ring: &Ring, position: Position) -> bool {
        self.0 & (Position::MASK | CUT) == position.minus(ring.depth).to_word() | CUT
    }

    #[inline(always)]
    pub fn cut_at(self, ring: &Ring, position: Position) -> Self {
        SentFlag(self.0 & !Position::MASK | position.minus(ring.depth).to_word() | CUT)
    }
}

/// The bytes that one record holds, in a ring of `depth` lines of `line_size`.
#[inline(always)]
pub(crate) fn capacity(depth: u16, line_size: usize) -> usize {
    usize::from(half(depth)) * line_size - HEADER
}

/// The most lines that a record takes, and the credit that a receiver may sit on. So whenever the
/// receiver has taken everything, the sender has room for any record.
#[inline(always)]
pub(crate) fn half(depth: u16) -> u16 {
    depth - depth / 2
}

impl Ring {
    #[inline(always)]
    pub(crate) fn capacity(&self) -> usize {
        capacity(self.depth, self.line_size.into())
    }

    /// The bytes that a record of one line holds.
    #[inline(always)]
    pub(crate) fn line_capacity(&self) -> usize {
        usize::from(self.line_size) - HEADER
    }

    /// The lines of a record that holds `len` bytes, at most the capacity.
    #[inline(always)]
    pub(crate) fn lines_for(&self, len: usize) -> u16 {
        ((HEADER + len - 1) >> self.line_shift) as u16 + 1
    }

    #[inline(always)]
    fn offset(&self, position: Position) -> usize {
        usize::from(position.since(Position::ZERO) & (self.depth - 1)) * usize::from(self.line_size)
    }

    #[inline(always)]
    pub(crate) fn line(&self, position: Position) -> Address {
        self.lines.plus(self.offset(position))
    }

    /// Where byte `offset` of the record at `position` is, and the bytes from there to the wrap.
    #[inline(always)]
    pub(crate) fn locate(&self, position: Position, offset: usize) -> (Address, usize) {
        let size = usize::from(self.depth) * usize::from(self.line_size);
        let at = (self.offset(position) + HEADER + offset) & (size - 1);
        (self.lines.plus(at), size - at)
    }
}
