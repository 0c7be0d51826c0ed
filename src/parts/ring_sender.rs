//! The sending end of one ring. It alone writes the ring's lines.

use super::record::{HEADER, Kind, SentFlag};
use crate::memory::data::Data;
use crate::memory::flags::{Position, ReadyFlag, Session, Signals};
use crate::memory::layout::{MAX_BOX_DEPTH, Ring, WORD};
use crate::memory::lines::Lines;
use crate::platform::Memory;

/// A stream of small messages claims so many lines at once, and as far ahead.
const BATCH: u16 = 4;

/// What a closed ring counts as in flight: more than any ring holds, so that it has no room.
const CLOSED: u16 = 2 * MAX_BOX_DEPTH as u16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct RingSender {
    /// Where the next record goes. The line there never looks like a record or a cut by chance.
    position: Position,
    /// The latest credit read. It is where a record starts, at most the ring's depth behind
    /// `position`; or `CLOSED` behind it, until the receiver has opened the ring for this session.
    credit: Position,
    /// The lines that must be credited before a refusal is about the latest message.
    before_receipt: u16,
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
        credit: Position::ZERO.minus(CLOSED),
        before_receipt: 0,
    };

    #[inline(always)]
    pub fn position(&self) -> Position {
        self.position
    }

    #[inline(always)]
    pub fn credit(&self) -> Position {
        self.credit
    }

    #[inline(always)]
    fn in_flight(&self) -> u16 {
        self.position.since(self.credit)
    }

    #[inline(always)]
    pub fn has_room(&self, ring: &Ring, lines: u16) -> bool {
        self.in_flight() + lines <= ring.depth
    }

    /// Takes in what the receiver says in this `session`, if it has said anything yet.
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
        let credit = flag.credit();
        if self.in_flight() == CLOSED {
            self.position = credit;
        } else if credit.since(self.credit) > self.in_flight() {
            return Err(BadCredit);
        }
        self.before_receipt = self.before_receipt.saturating_sub(credit.since(self.credit));
        self.credit = credit;
        Ok(if flag.has(Signals::REFUSING) && self.before_receipt == 0 {
            Receipt::Refused
        } else if credit == self.position {
            Receipt::Taken
        } else {
            Receipt::Pending
        })
    }

    /// Writes bytes of the next record from `offset` on, inside the room that there is for it.
    #[inline]
    pub fn write(&self, memory: &impl Memory, ring: &Ring, offset: usize, bytes: impl Data) {
        let (start, until_wrap) = ring.locate(self.position, offset);
        let (before, after) = bytes.divide(until_wrap);
        memory.put(start, before);
        if after.size() > 0 {
            memory.put(ring.lines, after);
        }
    }

    /// Sends a record of `lines` lines, for which there is room, with `remaining` bytes of its
    /// message still to go. Any of its bytes beyond `bytes` are in place already.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn publish(
        &mut self,
        memory: &impl Memory,
        ring: &Ring,
        (flag, remaining): (SentFlag, u32),
        lines: u16,
        bytes: impl Data,
    ) {
        let (position, next) = (self.position, self.position.plus(lines));
        if flag.is_first() && flag.kind() != Kind::Plain {
            self.before_receipt = self.in_flight() + lines;
        }
        scrub(memory, ring, next);
        // The receiver is polling the first line, so that one is written last and all at once.
        let (first, rest) = bytes.divide(ring.line_capacity());
        if rest.size() > 0 {
            self.write(memory, ring, ring.line_capacity(), rest);
        }
        let line = ring.line(position);
        memory.stage(line.plus(HEADER), first);
        memory.stage_word(line.plus(WORD), remaining);
        memory.signal(line, flag.0 | position.to_word());
        self.position = next;

        // The receiver is about to poll the next line, so that one is left alone.
        match lines {
            1 if !next.since(Position::ZERO).is_multiple_of(BATCH) => {}
            1 => self.claim(memory, ring, BATCH, BATCH),
            _ => self.claim(memory, ring, 1, lines),
        }
    }

    /// Starts to fetch `count` free lines, `lead` ahead, so that writing them later does not stall.
    #[inline(always)]
    pub fn claim(&self, memory: &impl Memory, ring: &Ring, lead: u16, count: u16) {
        if self.has_room(ring, lead + count) {
            for line in lead..lead + count {
                memory.prepare_to_write(ring.line(self.position.plus(line)).plus(WORD));
            }
        }
    }

    /// Tells the receiver that the rest of the message under way will never come.
    pub fn cut(&self, memory: &impl Memory, ring: &Ring) {
        if self.in_flight() != CLOSED {
            let line = ring.line(self.position);
            memory.signal(line, SentFlag(memory.poll(line)).cut_at(ring, self.position).0);
        }
    }

    /// Asks the receiver to ring this rank's doorbell when it next gives credit. No record in flight
    /// may name a chunk.
    pub fn await_credit(&self, memory: &impl Memory, ring: &Ring) {
        if !matches!(self.in_flight(), 0 | CLOSED) {
            let line = ring.line(self.credit);
            memory.signal(line, SentFlag(memory.poll(line)).awaited().0);
        }
    }
}

/// Makes sure that old payload at `position` is not taken for a flag, as the receiver polls that line
/// once it has the record before it. Reading the line costs less than writing it each time.
#[inline(always)]
pub(super) fn scrub(memory: &impl Memory, ring: &Ring, position: Position) {
    let line = ring.line(position);
    let old = SentFlag(memory.poll(line));
    if old.is_record_at(position) || old.is_cut_at(ring, position) {
        core::hint::cold_path();
        // Not the lap before: in a ring of one line, that is the record which is yet to be written.
        memory.signal(line, position.plus(ring.depth).to_word());
    }
}
