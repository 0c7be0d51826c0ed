//! The fast box: a ring of lines in the receiver's MPB, and the records in it.
//!
//! ```text
//! word 0   tag (16 bits) | stamp (12) | kind (4)      the sent flag, written last
//! word 1   bytes of the message from this record on
//! then     those bytes, running on into further lines; or one word that names a chunk
//! ```
//!
//! A record is there when its stamp matches the position at which the receiver expects it.

use crate::Rank;
use crate::Tag;
use crate::memory::flags::Position;
use crate::memory::layout::{LaneId, Layout, WORD};
use crate::memory::lines::Lines;
use crate::memory::parts::Data;
use crate::platform::{Address, Memory};
use crate::protocol::Label;

const HEADER: usize = 2 * WORD;
const STAMP: u32 = 0xfff0;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Kind: u8 {
        /// The record starts a message.
        const FIRST = 1 << 0;
        /// The bytes are in one of the sender's chunks.
        const CHUNK = 1 << 1;
        /// The sender is waiting for this record's credit.
        const URGENT = 1 << 2;
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    /// Word 0, whose stamp is added as it is published.
    sent: u32,
    pub remaining: u32,
}

impl Header {
    #[inline(always)]
    pub fn new(label: Label, remaining: usize) -> Header {
        let mut kind = Kind::empty();
        kind.set(Kind::FIRST, label.first);
        kind.set(Kind::URGENT, label.wants_receipt);
        Header { sent: u32::from(label.tag.0) << 16, remaining: remaining as u32 }.with(kind)
    }

    #[inline(always)]
    pub fn with(self, kind: Kind) -> Header {
        Header { sent: self.sent | u32::from(kind.bits()), ..self }
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        Kind::from_bits_truncate(self.sent as u8)
    }

    #[inline(always)]
    pub fn label(self) -> Label {
        Label {
            tag: Tag((self.sent >> 16) as u16),
            first: self.kind().contains(Kind::FIRST),
            wants_receipt: self.kind().contains(Kind::URGENT),
        }
    }
}

/// Half a box: the most lines that a record takes, and the credit that a receiver may sit on. So
/// whenever the receiver has taken everything, the sender has room for any record.
#[inline]
pub(super) fn half(layout: &Layout) -> u16 {
    layout.box_depth().div_ceil(2)
}

/// The most bytes that one record holds.
#[inline]
pub(super) fn capacity(layout: &Layout) -> usize {
    layout.record_size() - HEADER
}

/// The most bytes that a record of one line holds.
#[inline]
pub(super) fn line_capacity(layout: &Layout) -> usize {
    layout.line_size() - HEADER
}

/// The lines of a record that holds `len` bytes, at most `capacity`.
#[inline]
pub(super) fn lines(layout: &Layout, len: usize) -> u16 {
    layout.lines_for(HEADER + len) as u16
}

#[inline]
fn stamp(position: Position) -> u32 {
    (u32::from(position.0) << 4) & STAMP
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FastBox {
    start: Address,
    line_size: u32,
    depth: u16,
}

impl FastBox {
    #[inline(always)]
    pub fn new(layout: &Layout, receiver: Rank, sender: Rank, lane: LaneId) -> Self {
        let start = layout.fast_box(receiver, sender, lane);
        FastBox { start, line_size: layout.line_size() as u32, depth: layout.box_depth() }
    }

    #[inline(always)]
    pub fn depth(self) -> u16 {
        self.depth
    }

    #[inline(always)]
    fn line_size(self) -> usize {
        self.line_size as usize
    }

    #[inline(always)]
    fn line(self, position: Position) -> Address {
        self.start.plus(usize::from(position.0 & (self.depth - 1)) * self.line_size())
    }

    /// The bytes from `position` to where the ring wraps.
    #[inline]
    fn until_wrap(self, position: Position) -> usize {
        usize::from(self.depth - (position.0 & (self.depth - 1))) * self.line_size()
    }

    /// Where byte `offset` of the record at `position` is, and the bytes from there to the wrap.
    #[inline]
    pub fn locate(self, position: Position, offset: usize) -> (Address, usize) {
        let size = usize::from(self.depth) * self.line_size();
        let at = (size - self.until_wrap(position) + HEADER + offset) & (size - 1);
        (self.start.plus(at), size - at)
    }

    /// Makes sure that the line at `position` is not taken for a record.
    #[inline(always)]
    pub fn scrub(self, memory: &impl Memory, position: Position) {
        memory.signal(self.line(position), !stamp(position));
    }

    /// Writes the bytes of the record that will be published at `position`.
    #[inline(always)]
    pub fn fill(self, memory: &impl Memory, position: Position, data: impl Data) {
        // The receiver is polling the first line, so that one is written last and all at once.
        let (first, rest) = data.divide(self.line_size() - HEADER);
        if rest.size() > 0 {
            self.fill_lines(memory, position.plus(1), rest);
        }
        memory.stage(self.line(position).plus(HEADER), first);
    }

    #[inline(always)]
    fn fill_lines(self, memory: &impl Memory, position: Position, data: impl Data) {
        let (before, after) = data.divide(self.until_wrap(position));
        memory.put(self.line(position), before);
        if after.size() > 0 {
            memory.put(self.start, after);
        }
    }

    #[inline(always)]
    pub fn publish(self, memory: &impl Memory, position: Position, header: Header) {
        let line = self.line(position);
        memory.stage_word(line.plus(WORD), header.remaining);
        memory.signal(line, header.sent | stamp(position));
    }

    /// Starts to fetch `lines` lines from `position` on, so that writing them later does not stall.
    #[inline(always)]
    pub fn prepare(self, memory: &impl Memory, position: Position, lines: u16) {
        for line in 0..lines {
            memory.prepare_to_write(self.line(position.plus(line)).plus(WORD));
        }
    }

    /// The header of the record at `position`, if it has been published. It is unchecked.
    #[inline(always)]
    pub fn poll(self, memory: &impl Memory, position: Position) -> Option<Header> {
        let line = self.line(position);
        let sent = memory.poll(line);
        (sent & STAMP == stamp(position))
            .then(|| Header { sent, remaining: memory.staged_word(line.plus(WORD)) })
    }

    /// Reads the bytes of the record just polled at `position`.
    #[inline(always)]
    pub fn drain(self, memory: &impl Memory, position: Position, into: &mut [u8]) {
        let (first, rest) = into.split_at_mut(into.len().min(self.line_size() - HEADER));
        self.drain_first_line(memory, position, first);
        if !rest.is_empty() {
            self.drain_lines(memory, position.plus(1), rest);
        }
    }

    #[inline(always)]
    pub fn drain_first_line(self, memory: &impl Memory, position: Position, into: &mut [u8]) {
        memory.staged(self.line(position).plus(HEADER), into);
    }

    #[inline(always)]
    fn drain_lines(self, memory: &impl Memory, position: Position, into: &mut [u8]) {
        let (before, after) = into.split_at_mut(into.len().min(self.until_wrap(position)));
        memory.get(self.line(position), before);
        if !after.is_empty() {
            memory.get(self.start, after);
        }
    }
}
