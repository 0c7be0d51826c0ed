//! Putting records in a lane's ring.

use super::channel::{Channel, Ends};
use super::fast_box::{FEW_LINES, LINE, LaneRing};
use super::node::{Hold, LocationOf, Node};
use super::record::{Fault, HEADER, Label, PIECE_HEADER, Place, Receipt};
use crate::memory::data::Data;
use crate::memory::layout::WORD;
use crate::platform::event::Event;
use crate::platform::{CacheLine, Intent, Location, Memory};
use crate::ring::{BadCredit, Consumer, Kind, Next, Position, Producer, Ring, Signals};
use crate::{Port, Tag};

/// How far ahead a sender claims lines: well beyond those that its receiver reads ahead.
const LEAD: u32 = 12;

impl Channel {
    /// Whether there is room for a line, both ranks are well, and the peer's `header` is as it was.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn may_send<H: Hold>(&self, node: &Node<H>, header: LocationOf<H>) -> bool {
        self.is_well(node) && self.is_unchanged(node, header) && self.producer.room() != 0
    }

    /// Sends a short message if there is room, and else changes nothing. Both ranks are well.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn send_at_once<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        tag: Tag,
        data: impl Data,
    ) -> bool {
        let (len, size) = (data.size(), HEADER + data.size());
        let can_send = ring.holds(len) && self.has_room(ring.lines_for(size));
        if can_send {
            ring.node.port.trace(Event::Sent(ring.message(self.producer.position(), tag, len)));
            self.put(ring, Kind::PLAIN, short_word(tag, len), (HEADER, size), data);
            // With no fence to wait for, a stream is as fast as its sender gets hold of lines.
            let lines = ring.lines_for(size);
            if ring.light_fence() && lines <= FEW_LINES && self.has_room(LEAD + lines) {
                ring.prefetch(self.producer.position(), LEAD, lines, Intent::Write);
                // The receiver may have fetched these since. It is about to poll the one before them.
                ring.prefetch(self.producer.position(), 1, lines - 1, Intent::Write);
            }
        }
        can_send
    }

    /// Whether to read the credit just after a message of `len` bytes was sent. The freed lines are
    /// then scrubbed while the receiver is busy, and not when a later message waits for them.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn expects_credit<H: Hold>(&self, ring: LaneRing<'_, H>, len: usize) -> bool {
        let latest = ring.lines_for(HEADER + len) as u16;
        !ring.is_one_line(HEADER + len)
            && self.in_flight(ring) >= u16::from(ring.lines_per_credit()) + latest
    }

    /// Writes a record of `size` bytes, for which there is room, with `data` from byte `header` on.
    /// Any further bytes are in place already.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn put<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        kind: Kind,
        word: u32,
        (header, size): (usize, usize),
        mut data: impl Data,
    ) {
        let line = ring.slot(self.producer.position());
        if !ring.is_one_line(size) {
            self.dirty = ring.depth() as u16;
        }
        if !ring.keeps_first_line_apart() {
            let _span = ring.copying(size - header);
            self.write(ring, header, data);
        } else {
            if !ring.is_one_line(size) {
                // The receiver polls the first line, so that one is written last and all at once.
                let (_span, line_size, rest);
                (_span, line_size) = (ring.copying(size - header), ring.node.layout.line_size());
                (data, rest) = data.divide(line_size - header);
                self.write(ring, line_size, rest);
            }
            ring.lines().stage(line, header, data);
        }
        ring.lines().stage_word(line.plus(WORD), word);
        self.producer.publish(ring, line, kind, ring.lines_for(size));
    }

    /// Sends a record with the start of `rest`, which is all that remains of a message, and gives the
    /// bytes that it took. `None` if the latest credit that was read leaves no room.
    #[inline]
    pub(crate) fn send<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        label: Label,
        (place, remaining): (Place, usize),
        mut rest: impl Data,
    ) -> Option<u32> {
        let (layout, position) = (&*ring.node.layout, self.producer.position());
        let is_inline = place == Place::Inline;
        let is_short = label.first & is_inline & (remaining <= ring.capacity());
        let (kind, mut low, header) = if is_short {
            (if label.wants_receipt { Kind::URGENT } else { Kind::PLAIN }, remaining, HEADER)
        } else {
            (if label.first { Kind::FIRST_PIECE } else { Kind::NEXT_PIECE }, 0, PIECE_HEADER)
        };
        let inline = remaining.min(HEADER + ring.capacity() - header) * usize::from(is_inline);
        let (mut len, lines) = (inline, ring.lines_for(header + inline));
        if !self.has_room(lines) {
            ring.node.port.trace(Event::Full(ring.at.route.peer));
            return None;
        }
        if let Place::Chunk(index) = place {
            (len, low) = (remaining.min(layout.chunk_size()), usize::from(index) + 1);
            let (chunk, piece) = (ring.node.ours.plus(layout.chunk(index)), rest.divide(len).0);
            let _span = ring.copying(piece.size());
            ring.lines().put_lines(chunk, piece, layout.line_size());
        }
        if !is_short {
            ring.lines().stage_word(ring.slot(position).plus(HEADER), remaining as u32);
        }
        if label.first {
            ring.node.port.trace(Event::Sent(ring.message(position, label.tag, remaining)));
            if kind != Kind::PLAIN {
                self.before_receipt = self.in_flight(ring) + lines as u16;
            }
        }
        rest = rest.divide(inline).0;
        self.put(ring, kind, short_word(label.tag, low), (header, header + inline), rest);
        Some(len as u32)
    }

    #[inline]
    pub(crate) fn has_room(&self, lines: u32) -> bool {
        self.producer.room() > (lines - 1) * LINE
    }

    /// Writes bytes from `offset` on in the next record, inside the room that there is for it.
    #[inline]
    pub(crate) fn write<H: Hold>(
        &self,
        ring: LaneRing<'_, H>,
        mut offset: usize,
        mut data: impl Data,
    ) {
        while data.size() > 0 {
            let (start, until_wrap) = ring.locate(self.producer.position(), offset);
            let (now, later) = data.divide(until_wrap);
            ring.lines().put(start, now);
            (offset, data) = (offset + until_wrap, later);
        }
    }

    /// Starts to claim the lines of a likely reply to a message that was received into `capacity` bytes.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn prepare_reply<H: Hold>(&self, ring: LaneRing<'_, H>, capacity: usize) {
        let lines = ring.few_lines_for(capacity);
        if self.has_room(lines) {
            ring.prefetch(self.producer.position(), 0, lines, Intent::Write);
        }
    }

    /// Gives up the room, so that the next credit has it scrubbed, and says how many lines that was.
    /// Lines were written that may never be sent.
    #[inline]
    pub(crate) fn spoil_room<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> u16 {
        let lines = (self.producer.room() / LINE) as u16;
        (self.producer, self.dirty) = (Producer::at(self.producer.position()), ring.depth() as u16);
        lines
    }

    /// The lines that the latest credit that was read does not cover.
    #[inline]
    pub(crate) fn in_flight<H: Hold>(&self, ring: LaneRing<'_, H>) -> u16 {
        (ring.depth() - self.producer.room() / LINE) as u16
    }

    /// Reads the receiver's credit, and what became of the latest message that wants a receipt.
    #[inline]
    pub(crate) fn receipt<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> Result<Receipt, Fault> {
        ring.node.check_current()?;
        self.check_held(Ends::SENDER)?;
        if self.producer.position() == Position::CLOSED {
            self.dirty = ring.depth() as u16;
        }
        let flag = Producer::flag(ring);
        let freed = self.producer.take_credit(ring, flag, self.state.session());
        let Some(freed) = freed.map_err(|BadCredit| Fault::Corrupt)? else {
            return Ok(Receipt::Pending);
        };
        let lines = (freed / LINE) as u16;
        if self.dirty > 0 {
            // The first of the lines starts a record, and may tell of a cut.
            scrub(ring, flag.credit().plus(ring.lap()).minus(freed), lines.into());
        }
        self.dirty = self.dirty.saturating_sub(lines);
        self.before_receipt = self.before_receipt.saturating_sub(lines);
        Ok(match flag {
            _ if self.before_receipt > 0 => Receipt::Pending,
            _ if flag.has(Signals::REJECTING) => Receipt::Rejected,
            _ if flag.has(Signals::RESEND) => Receipt::Refused,
            _ if flag.credit() == self.producer.position() => Receipt::Taken,
            _ => Receipt::Pending,
        })
    }

    /// Whether there is room for `lines` lines. It reads the credit only if the latest leaves too few.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn find_room<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        lines: u32,
    ) -> Result<bool, Fault> {
        if !self.has_room(lines) {
            core::hint::cold_path();
            self.receipt(ring)?;
        }
        Ok(self.has_room(lines))
    }

    /// Asks for the doorbell at the receiver's next credit, and says if any has come since the latest
    /// that was read.
    #[inline]
    pub(crate) fn await_credit<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> bool {
        let room = self.producer.room();
        self.producer.await_credit(ring);
        self.receipt(ring).is_ok() && self.producer.room() != room
    }

    /// Tells the receiver that the rest of the message under way will never come.
    #[inline]
    pub(crate) fn cut<H: Hold>(&self, ring: LaneRing<'_, H>) {
        if self.producer.position().is_open() && ring.node.check_current().is_ok() {
            self.producer.cut(ring);
        }
    }
}

/// Keeps old payload from passing for a stamp, in all but the first of so many free `lines`.
#[inline]
pub(crate) fn scrub<H: Hold>(ring: LaneRing<'_, H>, mut position: Position, lines: u32) {
    for _ in 1..lines {
        position = position.plus(LINE);
        // Between coherent caches the store also claims the line, ahead of its use. Between others,
        // to read a line costs less than to write it back.
        if ring.lines().0.cache_line() == CacheLine::Coherent
            || Consumer::at(position).peek(ring) != Next::Empty
        {
            ring.lines().scrub(ring.slot(position), position.word());
        }
    }
}

#[inline]
fn short_word(Tag(tag): Tag, len: usize) -> u32 {
    u32::from(tag) << 16 | len as u32
}
