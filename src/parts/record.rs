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
use crate::memory::layout::{MIN_LINE, Ring, WORD};
use crate::platform::{Address, Memory};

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

    /// Whether it is, and starts a message that wants no receipt.
    #[inline(always)]
    pub fn is_plain_start_at(self, position: Position) -> bool {
        self.0 as u16 == (position.to_word() | FIRST | Kind::Plain as u32) as u16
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

    /// Whether one line holds `len` bytes. The compiler can tell for a small constant.
    #[inline(always)]
    pub(crate) fn fits_line(&self, len: usize) -> bool {
        usize::BITS >= 64 && len <= MIN_LINE - HEADER || len <= self.line_capacity()
    }

    /// The lines of a record that holds `len` bytes, at most the capacity.
    #[inline(always)]
    pub(crate) fn lines_for(&self, len: usize) -> u16 {
        if usize::BITS >= 64 && self.fits_line(len) {
            return 1;
        }
        ((HEADER + len - 1) >> self.line_shift) as u16 + 1
    }

    /// Where the line at `position` would be if the box never wrapped.
    #[inline(always)]
    fn unwrapped(&self, position: Position) -> usize {
        usize::from(position.since(Position::ZERO)) * usize::from(self.line_size)
    }

    #[inline(always)]
    pub(crate) fn line(&self, position: Position) -> Address {
        self.lines.plus(self.unwrapped(position) & self.mask as usize)
    }

    /// `memory` for the line at `position` alone, and for at most `len` bytes of a record in it.
    #[cfg(target_pointer_width = "64")]
    #[inline(always)]
    pub(crate) fn focus<'m, M: Memory>(
        &self,
        memory: &'m M,
        position: Position,
        len: usize,
    ) -> (impl Memory + use<'m, M>, Address) {
        let size = if len <= MIN_LINE - HEADER { MIN_LINE } else { self.line_size.into() };
        memory.focus_line(self.line(position), size)
    }

    /// Another type of memory would bring a microcontroller another copy of each access.
    #[cfg(not(target_pointer_width = "64"))]
    #[inline(always)]
    pub(crate) fn focus<'m, M: Memory>(
        &self,
        memory: &'m M,
        position: Position,
        _: usize,
    ) -> (&'m M, Address) {
        (memory, self.line(position))
    }

    /// Where byte `offset` of the record at `position` is, and the bytes from there to the wrap.
    #[inline(always)]
    pub(crate) fn locate(&self, position: Position, offset: usize) -> (Address, usize) {
        let at = (self.unwrapped(position) + HEADER + offset) & self.mask as usize;
        (self.lines.plus(at), self.mask as usize + 1 - at)
    }
}
