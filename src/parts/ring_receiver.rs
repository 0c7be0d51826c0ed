//! The receiving end of one ring. It alone writes the ring's ready flag.

use super::record::{HEADER, Kind, SentFlag};
use crate::Tag;
use crate::memory::flags::{Position, ReadyFlag, Session, Signals};
use crate::memory::layout::{Ring, WORD};
use crate::memory::lines::Lines;
use crate::platform::Intent;
use crate::platform::Memory;

/// The receiver reads ahead after so many records in a row that it did not have to wait for,
const STREAK: u8 = 2;
/// and passes over so many lines, which it would reach before they had arrived.
const LEAD: u16 = 3;
/// The lines of a record that are fetched as soon as its flag is seen. The copy keeps up with more.
const FETCHED: u16 = 8;

#[derive(Clone, Copy, Debug)]
// `position` is at an odd multiple of two bytes, as the sender's is.
#[repr(C)]
pub(crate) struct RingReceiver {
    /// This rank's own copy of the flag. Its credit is less than half a ring behind `position`, once
    /// any credit that is due has been given. Its signals may be ahead of what was written.
    flag: ReadyFlag,
    /// Until it is, the ring may hold anything.
    is_open: bool,
    /// A bit for each of the latest reads by the fast path, the last lowest, back to one that failed.
    streak: u8,
    /// Where the next record is expected.
    position: Position,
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
        RingReceiver { flag: ReadyFlag(0), position: Position::ZERO, is_open: false, streak: 0 };

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    #[inline(always)]
    pub fn session(&self) -> Session {
        self.flag.session()
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether it has read more than it has told the sender.
    #[inline(always)]
    pub fn owes_credit(&self) -> bool {
        self.position != self.flag.credit()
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
        *self = RingReceiver {
            flag: ReadyFlag::new(session, position),
            position,
            is_open: true,
            streak: 0,
        };
        memory.signal(ring.ready, self.flag.0);
    }

    /// The ring is open.
    #[inline(always)]
    pub fn head(&self, memory: &impl Memory, ring: &Ring) -> Head {
        let (line, at) = ring.focus(memory, self.position, 0);
        let flag = SentFlag(line.poll(at));
        if flag.is_record_at(self.position) {
            let remaining = line.staged_word(at.plus(WORD));
            if !flag.is(Kind::Chunk) {
                self.fetch_rest(memory, ring, remaining as usize);
            }
            Head::Record(flag, remaining)
        } else if flag.is_cut_at(ring, self.position) {
            Head::Cut
        } else {
            Head::Empty
        }
    }

    /// The ring is open.
    #[inline(always)]
    pub fn has_record(&self, memory: &impl Memory, ring: &Ring) -> bool {
        SentFlag(memory.poll(ring.line(self.position))).is_record_at(self.position)
    }

    /// Starts to fetch the later lines of a record of `len` bytes. No address here depends on `len`,
    /// so a CPU that guesses the branches does this while it still waits for the first line.
    #[inline(always)]
    fn fetch_rest(&self, memory: &impl Memory, ring: &Ring, len: usize) {
        let (mut line, mut held) = (1, ring.line_capacity());
        while held < len && line <= FETCHED {
            memory.prefetch(ring.line(self.position.plus(line)), Intent::Read);
            (line, held) = (line + 1, held + usize::from(ring.line_size));
        }
    }

    /// The fast path: copies the record at the head to `into`, if it is a whole message that fits,
    /// wants no receipt, and `is_wanted` with its tag and length. Gives those. The ring is open.
    #[inline(always)]
    pub fn read_whole(
        &mut self,
        memory: &impl Memory,
        ring: &Ring,
        into: &mut [u8],
        is_wanted: impl FnOnce(Tag, usize) -> bool,
    ) -> Option<(Tag, usize)> {
        let position = self.position;
        let (line, at) = ring.focus(memory, position, into.len());
        let flag = SentFlag(line.poll(at));
        if !flag.is_plain_start_at(position) {
            self.streak = 0;
            return None;
        }
        let len = line.staged_word(at.plus(WORD)) as usize;
        let into = into.get_mut(..len)?;
        if !((ring.fits_line(len) || len <= ring.capacity()) && is_wanted(flag.tag(), len)) {
            return None;
        }
        if ring.fits_line(len) {
            line.staged(at.plus(HEADER), into);
            self.read_ahead(memory, ring, 1);
        } else {
            self.read(memory, ring, into);
            self.read_ahead(memory, ring, ring.lines_for(len));
        }
        Some((flag.tag(), len))
    }

    /// Fills `into` with the first bytes of the record at the head.
    #[inline(always)]
    pub fn read(&self, memory: &impl Memory, ring: &Ring, into: &mut [u8]) {
        if !memory.favours_first_line() {
            return self.read_at(memory, ring, 0, into);
        }
        let start = ring.line(self.position).plus(HEADER);
        if ring.fits_line(into.len()) {
            return memory.staged(start, into);
        }
        // These have yet to be fetched, so they go first.
        let (first, rest) = into.split_at_mut(ring.line_capacity());
        self.read_at(memory, ring, first.len(), rest);
        memory.staged(start, first);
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

    /// Notes a record of `lines` lines that was there at the first look. After a run of those the
    /// sender is likely to be well ahead, so it starts to fetch as many lines further on. Fetching
    /// one that is not written yet would only take it from the sender.
    #[inline(always)]
    fn read_ahead(&mut self, memory: &impl Memory, ring: &Ring, lines: u16) {
        self.streak = self.streak << 1 | 1;
        if self.streak >> STREAK != 0 {
            for line in 0..lines {
                memory.prefetch(ring.line(self.position.plus(lines + LEAD + line)), Intent::Read);
            }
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
        2 * self.position.since(self.flag.credit()) >= ring.depth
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
