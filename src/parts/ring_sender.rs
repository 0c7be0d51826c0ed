//! The sending end of one ring. It alone writes the ring's lines.

use super::record::{HEADER, SentFlag};
use crate::memory::data::Data;
use crate::memory::flags::{Position, ReadyFlag, Session, Signals};
use crate::memory::layout::{Ring, WORD};
use crate::memory::lines::Lines;
use crate::platform::Intent;
use crate::platform::{CacheLine, Memory};

/// How far ahead the sender claims lines: well beyond those that the receiver reads ahead.
const LEAD: u16 = 12;

/// The wraps after which a whole lap has passed, wherever it began.
const DIRTY: u8 = 2;

#[derive(Clone, Copy, Debug)]
// `position` and `room` are at odd multiples of two bytes. Elsewhere the compiler would load either
// as four, which stalls until the store of the last message, and all before it, has reached the cache.
#[repr(C, align(4))]
pub(crate) struct RingSender {
    /// The lines that must be credited before a refusal is about the latest message.
    before_receipt: u16,
    /// Where the next record goes. The line there never looks like a record or a cut by chance.
    position: Position,
    /// Whether the receiver has said where this session starts.
    is_open: bool,
    /// How often `position` must still wrap before every line is known to start with a flag.
    dirty_laps: u8,
    /// The lines from `position` on that are known to be free. It is 0 while the ring is closed, and
    /// otherwise the ring's depth less the lines after the latest credit that was read.
    room: u16,
}

/// The receiver has given credit for lines that were never sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BadCredit;

/// What became of the latest message that wants a receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// The receiver has yet to take some of what was sent.
    Pending,
    /// It has taken all that was sent so far.
    Taken,
    /// It gave up halfway, and wants the message again from the start.
    Refused,
}

impl RingSender {
    /// It has no room until `read_credit` finds the ring open.
    pub const CLOSED: RingSender = RingSender {
        position: Position::ZERO,
        room: 0,
        is_open: false,
        dirty_laps: 0,
        before_receipt: 0,
    };

    #[inline(always)]
    pub fn position(&self) -> Position {
        self.position
    }

    /// The lines that the receiver may not have finished with.
    #[inline(always)]
    pub fn in_flight(&self, ring: &Ring) -> u16 {
        ring.depth - self.room
    }

    /// The latest credit that was read, which is where a record starts.
    #[inline(always)]
    pub fn credit(&self, ring: &Ring) -> Position {
        self.position.minus(self.in_flight(ring))
    }

    #[inline(always)]
    pub fn has_room(&self, lines: u16) -> bool {
        lines <= self.room
    }

    /// Takes in what the receiver says in this `session`, if it has said anything yet.
    #[inline(always)]
    pub fn read_credit(
        &mut self,
        memory: &impl Memory,
        ring: &Ring,
        session: Session,
    ) -> Result<Receipt, BadCredit> {
        let flag = ReadyFlag(memory.poll(ring.ready));
        if flag.session() != session {
            return Ok(Receipt::Pending);
        }
        if !self.is_open {
            (self.position, self.room, self.is_open) = (flag.credit(), ring.depth, true);
            self.note_dirty(memory);
        }
        let in_flight = self.position.since(flag.credit());
        let freed = self.in_flight(ring).checked_sub(in_flight).ok_or(BadCredit)?;
        self.room += freed;
        self.before_receipt = self.before_receipt.saturating_sub(freed);
        Ok(if flag.has(Signals::REFUSING) && self.before_receipt == 0 {
            Receipt::Refused
        } else if in_flight == 0 {
            Receipt::Taken
        } else {
            Receipt::Pending
        })
    }

    /// Only a sender that favours the first line counts laps. Any other always scrubs.
    #[inline(always)]
    fn note_dirty(&mut self, memory: &impl Memory) {
        if memory.favours_first_line() {
            self.dirty_laps = DIRTY;
        }
    }

    /// Writes bytes of the next record from `offset` on, inside the room that there is for it.
    #[inline(always)]
    pub fn write(&mut self, memory: &impl Memory, ring: &Ring, offset: usize, bytes: impl Data) {
        if !ring.fits_line(offset + bytes.size()) {
            self.note_dirty(memory);
        }
        let (start, until_wrap) = ring.locate(self.position, offset);
        let (before, after) = bytes.divide(until_wrap);
        memory.put(start, before);
        if after.size() > 0 {
            memory.put(ring.lines, after);
        }
    }

    /// Has the next record, for which there is room, name a chunk with this word.
    #[inline(always)]
    pub fn name_chunk(&self, memory: &impl Memory, ring: &Ring, name: u32) {
        memory.stage_word(ring.line(self.position).plus(HEADER), name);
    }

    /// Sends a record of `lines` lines, for which there is room, with `remaining` bytes of its
    /// message still to go. Any of its bytes beyond `bytes` are in place already.
    #[inline(always)]
    pub fn publish(
        &mut self,
        memory: &impl Memory,
        ring: &Ring,
        (flag, remaining): (SentFlag, u32),
        lines: u16,
        bytes: impl Data,
    ) {
        let position = self.position;
        if flag.is_first() && flag.is_urgent() {
            self.before_receipt = self.in_flight(ring) + lines;
        }
        if self.dirty_laps > 0 || !memory.favours_first_line() {
            self.clean_next(memory, ring, lines);
        }
        let mut first = bytes;
        if !memory.favours_first_line() {
            self.write(memory, ring, 0, bytes);
        } else if lines > 1 {
            // The receiver is polling the first line, so that one is written last and all at once.
            let rest;
            (first, rest) = bytes.divide(ring.line_capacity());
            self.write(memory, ring, ring.line_capacity(), rest);
            // Bytes that were reserved and never written are whatever lay there.
            self.note_dirty(memory);
        }
        (self.position, self.room) = (position.plus(lines), self.room - lines);
        let (line, at) = ring.focus(memory, position, first.size());
        if memory.favours_first_line() {
            line.stage(at.plus(HEADER), first);
        }
        line.stage_word(at.plus(WORD), remaining);
        line.signal(at, flag.0 | position.to_word());

        // So each free line is claimed well before it is written.
        self.claim(memory, ring, LEAD, lines);
        if lines > 1 {
            // The receiver may have fetched these since. It is about to poll the one before them.
            self.claim(memory, ring, 1, lines);
        }
    }

    /// Starts to fetch `count` free lines, `lead` ahead, so that writing them later does not stall.
    #[inline(always)]
    pub fn claim(&self, memory: &impl Memory, ring: &Ring, lead: u16, count: u16) {
        if self.has_room(lead + count) {
            for line in 0..count {
                memory
                    .prefetch(ring.line(self.position.plus(lead + line)).plus(WORD), Intent::Write);
            }
        }
    }

    /// Scrubs the line after a record of `lines` lines, and counts the laps.
    #[inline(always)]
    fn clean_next(&mut self, memory: &impl Memory, ring: &Ring, lines: u16) {
        let next = self.position.plus(lines);
        // If that line is not free, it starts with the flag of the oldest record.
        if lines < self.room {
            scrub(memory, ring, next);
        }
        if memory.favours_first_line() && ring.line(next).offset < ring.line(self.position).offset {
            self.dirty_laps -= 1;
        }
    }

    /// Tells the receiver that the rest of the message under way will never come.
    #[inline(always)]
    pub fn cut(&self, memory: &impl Memory, ring: &Ring) {
        if self.is_open {
            let line = ring.line(self.position);
            memory.signal(line, SentFlag(memory.poll(line)).cut_at(ring, self.position).0);
        }
    }

    /// Asks the receiver to ring this rank's doorbell when it next gives credit. No record in flight
    /// may name a chunk.
    pub fn await_credit(&self, memory: &impl Memory, ring: &Ring) {
        if self.is_open && self.in_flight(ring) > 0 {
            let line = ring.line(self.credit(ring));
            memory.signal(line, SentFlag(memory.poll(line)).awaited().0);
        }
    }
}

/// Makes sure that old payload at `position` is not taken for a flag, as the receiver polls that line
/// once it has the record before it.
#[inline(always)]
fn scrub(memory: &impl Memory, ring: &Ring, position: Position) {
    let line = ring.line(position);
    let is_mistaken = |old: SentFlag| old.is_record_at(position) || old.is_cut_at(ring, position);
    // Between coherent caches, a load that misses would hold up the record, which a store does not.
    // Between others, reading a line costs less than writing it back.
    if memory.cache_line() == CacheLine::Coherent || is_mistaken(SentFlag(memory.poll(line))) {
        memory.signal(line, position.minus(ring.depth).to_word());
    }
}
