//! Putting records in a lane's ring.

use super::channel::{Channel, Ends};
use super::fast_box::LaneRing;
use super::node::Hold;
use super::record::{Fault, HEADER, Label, PIECE_HEADER, Place, Receipt};
use crate::memory::data::Data;
use crate::memory::layout::WORD;
use crate::memory::lines::Lines;
use crate::platform::{CacheLine, Location, Memory};
use crate::ring::{BadCredit, Kind, Position, Ring, Signals, Stamp};
use crate::trace::Event;
use crate::{Port, Tag};

const LINE: u32 = Position::SLOT_WITH_SESSION;

/// The wraps after which a whole lap has passed, wherever it began.
const DIRTY: u8 = 2;

impl Channel {
    /// Sends a short message if there is room and both ranks are well, and else changes nothing.
    #[inline(always)]
    pub(crate) fn send_at_once<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        tag: Tag,
        data: impl Data,
    ) -> bool {
        let (len, size) = (data.size(), HEADER + data.size());
        let can_send = (ring.is_one_line(size) || len <= ring.capacity())
            && self.has_room(ring.lines_for(size))
            && self.state.is_untroubled()
            && ring.node.is_unmarked()
            && self.is_unchanged(ring);
        if can_send {
            ring.node.port.trace(Event::Sent(ring.message(self.producer.position(), tag, len)));
            self.put(ring, Kind::PLAIN, short_word(tag, len), (HEADER, size), data);
        }
        can_send
    }

    /// Sends a record with the start of `rest`, which is all that remains of a message, and gives the
    /// bytes that it took. In a chunk, they are there already. `None` if there is no room.
    #[inline]
    pub(crate) fn send<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        label: Label,
        (place, remaining): (Place, usize),
        rest: impl Data,
    ) -> Result<Option<u32>, Fault> {
        let is_short = label.first && place == Place::Inline && remaining <= ring.capacity();
        let (kind, word, header) = match (is_short, label.first) {
            (true, _) => {
                (Kind(label.wants_receipt.into()), short_word(label.tag, remaining), HEADER)
            }
            (false, true) => (Kind::FIRST_PIECE, remaining as u32, PIECE_HEADER),
            (false, false) => (Kind::NEXT_PIECE, remaining as u32, PIECE_HEADER),
        };
        let (chunk, inline, len) = match place {
            Place::Chunk(index) => {
                (u32::from(index) + 1, 0, remaining.min(ring.node.layout.chunk_size()))
            }
            Place::Inline => {
                let len = remaining.min(HEADER + ring.capacity() - header);
                (0, len, len)
            }
        };
        let (lines, position) =
            (ring.lines_for(header + inline), self.make_room(ring, header + inline)?);
        let Some(position) = position else { return Ok(None) };
        if !is_short {
            let word = u32::from(label.tag.0) << 16 | chunk;
            ring.memory().stage_word(ring.slot(position).plus(HEADER), word);
        }
        if label.first {
            ring.node.port.trace(Event::Sent(ring.message(position, label.tag, remaining)));
            if kind != Kind::PLAIN {
                self.expect_receipt(ring, lines);
            }
        }
        self.put(ring, kind, word, (header, header + inline), rest.divide(inline).0);
        Ok(Some(len as u32))
    }

    #[inline(always)]
    fn has_room(&self, lines: u32) -> bool {
        if lines == 1 { self.producer.room() != 0 } else { self.producer.room() >= lines * LINE }
    }

    /// Where a record of `size` bytes would start, if there is room for it now.
    #[inline]
    pub(crate) fn make_room<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        size: usize,
    ) -> Result<Option<Position>, Fault> {
        let lines = ring.lines_for(size);
        if !self.has_room(lines) {
            self.receipt(ring)?;
            if !self.has_room(lines) {
                ring.node.port.trace(Event::Full(ring.at.route.peer));
                return Ok(None);
            }
        }
        Ok(Some(self.producer.position()))
    }

    /// Writes a record of `size` bytes, for which there is room, with `data` from byte `header` on.
    /// Any further bytes are in place already.
    #[inline(always)]
    pub(crate) fn put<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        kind: Kind,
        word: u32,
        (header, size): (usize, usize),
        mut data: impl Data,
    ) {
        let (memory, lines) = (ring.memory(), ring.lines_for(size));
        if self.dirty_laps > 0 {
            self.scrub_after(ring, lines);
        }
        if !ring.is_one_line(size) {
            // The receiver polls the first line, so that one is written last and all at once.
            let (line_size, rest);
            line_size = ring.node.layout.line_size();
            (data, rest) = data.divide(line_size - header);
            ring.copying(size - header, || self.write(ring, line_size, rest));
        }
        let line = ring.slot(self.producer.position());
        memory.stage(line, header, data);
        memory.stage_word(line.plus(WORD), word);
        self.producer.publish(ring, line, kind, lines);
    }

    /// Writes bytes from `offset` on in the next record, inside the room that there is for it.
    pub(crate) fn write<H: Hold>(&mut self, ring: LaneRing<'_, H>, offset: usize, data: impl Data) {
        if offset + data.size() > ring.node.layout.line_size()
            || offset == ring.node.layout.line_size()
        {
            self.dirty_laps = DIRTY;
        }
        let (start, until_wrap) = ring.locate(self.producer.position(), offset);
        let (before, after) = data.divide(until_wrap);
        ring.memory().put(start, before);
        if after.size() > 0 {
            ring.memory().put(ring.slot(Position::ZERO), after);
        }
    }

    /// Keeps old payload in the line after the next record from passing for a stamp, as the receiver
    /// polls that line once it has the record.
    #[inline]
    fn scrub_after<H: Hold>(&mut self, ring: LaneRing<'_, H>, lines: u32) {
        let (memory, position) = (ring.memory(), self.producer.position());
        let next = ring.after(position, lines);
        let (line, harmless) = (ring.slot(next), next.minus(ring.lap()));
        // Between coherent caches, a load that misses would hold up the record, which a store does not.
        // Between others, reading a line costs less than writing it back.
        let may_mislead = || {
            memory.cache_line() == CacheLine::Coherent || {
                let old = Stamp(memory.poll(line));
                old.is_at(next) || old.is_cut_after(harmless)
            }
        };
        // A line that is not free starts with the stamp of the oldest record.
        if self.producer.room() > lines * LINE && may_mislead() {
            memory.signal(line, harmless.word());
        }
        self.dirty_laps -= u8::from((position.word() ^ next.word()) & ring.lap() != 0);
    }

    /// Makes the next record, of `lines` lines, the one that a receipt is about.
    #[inline]
    pub(crate) fn expect_receipt<H: Hold>(&mut self, ring: LaneRing<'_, H>, lines: u32) {
        self.before_receipt = (self.in_flight(ring) / LINE + lines) as u16;
    }

    /// Whether the latest credit that was read covers the record which a receipt is about.
    #[inline]
    pub(crate) fn has_receipt(&self) -> bool {
        self.before_receipt == 0
    }

    /// What the latest credit that was read does not cover, as a distance between positions.
    #[inline]
    pub(crate) fn in_flight<H: Hold>(&self, ring: LaneRing<'_, H>) -> u32 {
        ring.lap() - self.producer.room()
    }

    /// Reads the receiver's credit, and what became of the latest message that wants a receipt.
    #[inline]
    pub(crate) fn receipt<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> Result<Receipt, Fault> {
        ring.node.check_current()?;
        self.check_held(Ends::SENDER)?;
        let (room, was_open) = (self.producer.room(), self.producer.position().is_open());
        let signals = self.producer.read_credit_in(ring, self.state.session());
        let Some(signals) = signals.map_err(|BadCredit| Fault::Corrupt)? else {
            return Ok(Receipt::Pending);
        };
        if !was_open {
            self.dirty_laps = DIRTY;
        }
        let freed = (self.producer.room() - room) / LINE;
        self.before_receipt = self.before_receipt.saturating_sub(freed as u16);
        Ok(match signals {
            _ if !self.has_receipt() => Receipt::Pending,
            _ if signals.contains(Signals::REJECTING) => Receipt::Rejected,
            _ if signals.contains(Signals::RESEND) => Receipt::Refused,
            _ if self.in_flight(ring) == 0 => Receipt::Taken,
            _ => Receipt::Pending,
        })
    }

    /// Tells the receiver that the rest of the message under way will never come.
    #[inline]
    pub(crate) fn cut<H: Hold>(&self, ring: LaneRing<'_, H>) {
        if self.producer.position().is_open() && ring.node.check_current().is_ok() {
            self.producer.cut(ring);
        }
    }
}

#[inline(always)]
fn short_word(Tag(tag): Tag, len: usize) -> u32 {
    u32::from(tag) << 16 | len as u32
}
