//! The receiving end of one ring. It alone writes the ring's ready flag.

use super::record::{HEADER, SentFlag, half};
use crate::memory::flags::{Position, ReadyFlag, Session, Signals};
use crate::memory::layout::{Ring, WORD};
use crate::memory::lines::Lines;
use crate::platform::Memory;

#[derive(Clone, Copy, Debug)]
pub(crate) struct RingReceiver {
    /// This rank's own copy of the flag. Its credit is less than half a ring behind `position`, once
    /// any credit that is due has been given. Its signals may be ahead of what was written.
    flag: ReadyFlag,
    /// Where the next record is expected.
    position: Position,
    /// Until it is, the ring may hold anything.
    is_open: bool,
}

/// What is at the head of a ring.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Head {
    Empty,
    /// The sender has given up the message under way.
    Cut,
    /// A record, and the bytes of its message from it on. They are the sender's claim, unchecked.
    Record(SentFlag, u32),
}

impl RingReceiver {
    pub const CLOSED: RingReceiver =
        RingReceiver { flag: ReadyFlag(0), position: Position::ZERO, is_open: false };

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    #[inline(always)]
    pub fn session(&self) -> Session {
        self.flag.session()
    }

    /// Voids all that is in the ring, and tells the sender of `session` where to start.
    ///
    /// It needs no help from the sender, who may be halfway through a record of the last session.
    /// Such a record can put no payload in the line at the last credit, so the ring starts again on
    /// that line, a lap later or, if what lies there has that stamp, two.
    #[inline(always)]
    pub fn open(&mut self, memory: &impl Memory, ring: &Ring, session: Session) {
        let former = ReadyFlag(memory.poll_own(ring.ready));
        let mut position = former.credit().plus(ring.depth);
        // A ring that is known to be all zeros is left alone, so that its pages stay untouched.
        let is_unused = memory.is_supervised() && former == ReadyFlag(0);
        if !is_unused && SentFlag(memory.poll(ring.line(position))).is_record_at(position) {
            position = position.plus(ring.depth);
        }
        *self = RingReceiver { flag: ReadyFlag::new(session, position), position, is_open: true };
        memory.signal(ring.ready, self.flag.0);
    }

    /// The ring is open.
    #[inline(always)]
    pub fn head(&self, memory: &impl Memory, ring: &Ring) -> Head {
        let line = ring.line(self.position);
        let flag = SentFlag(memory.poll(line));
        if flag.is_record_at(self.position) {
            Head::Record(flag, memory.staged_word(line.plus(WORD)))
        } else if flag.is_cut_at(ring, self.position) {
            Head::Cut
        } else {
            Head::Empty
        }
    }

    /// Fills `into` with the first bytes of the record at the head.
    #[inline(always)]
    pub fn read(&self, memory: &impl Memory, ring: &Ring, into: &mut [u8]) {
        if !memory.favours_first_line() {
            return self.read_at(memory, ring, 0, into);
        }
        let (first, rest) = into.split_at_mut(into.len().min(ring.line_capacity()));
        memory.staged(ring.line(self.position).plus(HEADER), first);
        if !rest.is_empty() {
            self.read_at(memory, ring, ring.line_capacity(), rest);
        }
    }

    /// Fills `into` from byte `offset` of the record at the head.
    #[inline(always)]
    pub fn read_at(&self, memory: &impl Memory, ring: &Ring, offset: usize, into: &mut [u8]) {
        let mut done = 0;
        while done < into.len() {
            let (start, until_wrap) = ring.locate(self.position, offset + done);
            let rest = &mut into[done..];
            memory.get(start, rest.split_at_mut(rest.len().min(until_wrap)).0);
            done += until_wrap;
        }
    }

    /// The word with which the record at the head names a chunk.
    #[inline(always)]
    pub fn chunk_name(&self, memory: &impl Memory, ring: &Ring) -> u32 {
        memory.staged_word(ring.line(self.position).plus(HEADER))
    }

    /// Moves past the record at the head, and says if it now sits on too much credit.
    #[inline(always)]
    pub fn advance(&mut self, ring: &Ring, is_first: bool, lines: u16) -> bool {
        self.position = self.position.plus(lines);
        if is_first {
            // The next credit carries this, and only from then on could the sender misread it.
            self.flag.set(Signals::REFUSING, false);
        }
        self.position.since(self.flag.credit()) >= half(ring.depth)
    }

    /// Raises or lowers a signal for the next credit to carry, and says if that is a change.
    #[inline(always)]
    pub fn set(&mut self, signal: Signals, is_raised: bool) -> bool {
        let is_change = self.flag.has(signal) != is_raised;
        self.flag.set(signal, is_raised);
        is_change
    }

    /// Tells the sender how far this end has read, and its signals. Returns the credit before.
    #[inline(always)]
    pub fn give_credit(&mut self, memory: &impl Memory, ring: &Ring) -> Position {
        let former = self.flag.credit();
        self.flag = self.flag.with_credit(self.position);
        memory.signal(ring.ready, self.flag.0);
        former
    }
}
