//! Putting records in a lane's ring.

use super::channel::{Channel, Ends};
use super::fast_box::{FEW_LINES, LINE, LaneRing};
use super::node::{Hold, LocationOf, Node};
use super::record::{Fault, HEADER, Label, PIECE_HEADER, Place, Receipt};
use crate::memory::data::Data;
use crate::memory::layout::WORD;
use crate::platform::event::Event;
use crate::platform::{CacheLine, Intent, Location, Memory};
use crate::ring::{Kind, Position, Producer, Ring, Signals, Stamp};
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
            && self.in_flight(ring).wrapping_sub(u16::from(ring.lines_per_credit()) + latest)
                < latest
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
        if !cfg!(for_size) && !ring.is_one_line(size) {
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

    /// Writes a record that is one line in any geometry, and for which there is room.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn put_line<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        kind: Kind,
        word: u32,
        bytes: &[u8],
    ) {
        let line = ring.slot(self.producer.position());
        ring.lines().stage(line, HEADER, bytes);
        ring.lines().stage_word(line.plus(WORD), word);
        self.producer.publish(ring, line, kind, 1);
    }

    /// Sends a message of one line, whose `len` bytes are in place.
    #[inline]
    pub(crate) fn send_written<H: Hold>(&mut self, ring: LaneRing<'_, H>, tag: Tag, len: usize) {
        ring.node.port.trace(Event::Sent(ring.message(self.producer.position(), tag, len)));
        self.put_line(ring, Kind::PLAIN, short_word(tag, len), &[]);
    }

    /// Sends a record with the start of `rest`, which is all that remains of a message, and gives the
    /// bytes that it took. `None` if the latest credit that was read leaves no room.
    #[inline]
    pub(crate) fn send<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        Label { tag, mut kind }: Label,
        (place, remaining): (Place, usize),
        rest: impl Data,
    ) -> Option<u32> {
        let (layout, position) = (&*ring.node.layout, self.producer.position());
        let (mut low, mut header, mut len) = (remaining, HEADER, remaining);
        if kind == Kind::NEXT_PIECE || remaining > ring.capacity() || place != Place::INLINE {
            (low, header, len) = (place.0, PIECE_HEADER, len.min(ring.capacity() - WORD));
            kind = if kind == Kind::NEXT_PIECE { kind } else { Kind::FIRST_PIECE };
        }
        let inline = if place == Place::INLINE { len } else { 0 };
        if !self.has_room(ring.lines_for(header + inline)) {
            ring.node.port.trace(Event::Full(ring.at.route.peer));
            return None;
        }
        if let Some(index) = place.chunk() {
            len = remaining.min(layout.chunk_size());
            let (chunk, piece) = (ring.node.ours.plus(layout.chunk(index)), rest.divide(len).0);
            let _span = ring.copying(piece.size());
            ring.lines().put_lines(chunk, piece, layout.line_size());
        }
        if header == PIECE_HEADER {
            ring.lines().stage_word(ring.slot(position).plus(HEADER), remaining as u32);
        }
        if kind != Kind::NEXT_PIECE {
            ring.node.port.trace(Event::Sent(ring.message(position, tag, remaining)));
        }
        // The mask tells the compiler that it is no call.
        self.put(
            ring,
            Kind(kind.0 & 3),
            short_word(tag, low),
            (header, header + inline),
            rest.divide(inline).0,
        );
        Some(len as u32)
    }

    #[inline]
    pub(crate) fn has_room(&self, lines: u32) -> bool {
        self.producer.room() > (lines - 1) * LINE
    }

    /// Writes bytes from `offset` on in the next record, inside the room that there is for it.
    #[inline]
    pub(crate) fn write<H: Hold>(&self, ring: LaneRing<'_, H>, offset: usize, data: impl Data) {
        let (start, until_wrap) = ring.locate(self.producer.position(), offset);
        let (now, later) = data.divide(until_wrap);
        ring.lines().put(start, now);
        if later.size() > 0 {
            ring.lines().put(ring.slot(Position::ZERO), later);
        }
    }

    /// Starts to claim the lines of a likely reply to a message that was received into `capacity` bytes.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn prepare_reply<H: Hold>(&self, ring: LaneRing<'_, H>, capacity: usize) {
        let lines = ring.few_lines_for(capacity);
        if lines > 0 && self.has_room(lines) {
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

    /// Reads the receiver's credit, and gives the lines that this frees.
    #[inline]
    pub(crate) fn read_credit<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> Result<u16, Fault> {
        ring.node.check_current()?;
        self.check_held(Ends::SENDER)?;
        let flag = Producer::flag(ring);
        if flag.session() != self.state.session {
            return Ok(0);
        }
        let freed = self.producer.take_credit(ring, flag).ok_or(Fault::Corrupt)?;
        let lines = (freed / LINE) as u16;
        // A build for size scrubs whether or not it must.
        if cfg!(for_size) || self.dirty > 0 {
            // The first of the lines starts a record, and may tell of a cut.
            scrub(ring, flag.credit().plus(ring.lap()).minus(freed), lines.into());
        }
        if !cfg!(for_size) {
            self.dirty = self.dirty.saturating_sub(lines);
        }
        Ok(lines)
    }

    #[inline]
    pub(crate) fn receipt<H: Hold>(&self, ring: LaneRing<'_, H>) -> Receipt {
        match Producer::flag(ring) {
            // Until all is credited, the signals may be about an earlier message.
            flag if flag.credit() != self.producer.position() => Receipt::Pending,
            flag if flag.has(Signals::REJECTING) => Receipt::Rejected,
            flag if flag.has(Signals::RESEND) => Receipt::Refused,
            _ => Receipt::Taken,
        }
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
            self.read_credit(ring)?;
        }
        Ok(self.has_room(lines))
    }

    /// Asks for the doorbell at the receiver's next credit, and says if any has come since the latest
    /// that was read.
    #[inline]
    pub(crate) fn await_credit<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> bool {
        self.producer.await_credit(ring);
        self.read_credit(ring).is_ok_and(|lines| lines > 0)
    }

    /// Tells the receiver that the rest of the message under way will never come.
    #[inline]
    pub(crate) fn cut<H: Hold>(&self, ring: LaneRing<'_, H>) {
        if self.producer.position().is_open() && ring.node.check_current().is_ok() {
            self.producer.cut(ring);
        }
    }
}

/// Has all but the first of so many free `lines` start with a word of this session that passes for no stamp.
#[inline]
pub(crate) fn scrub<H: Hold>(ring: LaneRing<'_, H>, mut position: Position, lines: u32) {
    for _ in 1..lines {
        position = position.plus(LINE);
        // Between coherent caches the store also claims the line, ahead of its use. Between others,
        // to read a line costs less than to write it back, and the stamp of the lap before can stay.
        let (line, after) = (ring.slot(position), ring.after(position).minus(ring.lap()));
        if ring.lines().0.cache_line() == CacheLine::Coherent
            || !Stamp(ring.lines().glance(line)).is_uncut(after)
        {
            ring.lines().scrub(line, position.word());
        }
    }
}

#[inline]
fn short_word(Tag(tag): Tag, len: usize) -> u32 {
    u32::from(tag) << 16 | len as u32
}
