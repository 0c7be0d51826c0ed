//! Taking records out of a lane's ring.

use super::channel::{Channel, Ends};
use super::fast_box::LaneRing;
use super::node::Hold;
use super::record::{
    Decision, Fault, Found, HEADER, LINE_CAPACITY, Label, PIECE_HEADER, Place, Record,
};
use crate::memory::header::Presence;
use crate::memory::layout::{Layout, WORD};
use crate::memory::lines::Lines;
use crate::platform::Location;
use crate::ring::{Consumer, Kind, Ring, Signals, Stamp};
use crate::trace::Event;
use crate::{Envelope, Port, Rank, Tag};

/// A receiver counts as busy once it has given credit so often with no sleep in between. It then pays
/// for a heavy fence at most once for so many credits.
const BUSY_AFTER: u8 = 16;

impl Record {
    /// The record of `kind` whose later words `read` gives by their offsets, and the bytes before its
    /// own. The words are the sender's claim, so `None` says that they make no record.
    #[inline]
    pub(crate) fn decode(
        kind: Kind,
        read: impl Fn(usize) -> u32,
        layout: &Layout,
        capacity: usize,
    ) -> Option<(Record, usize)> {
        let (word, is_piece) = (read(WORD), matches!(kind, Kind::FIRST_PIECE | Kind::NEXT_PIECE));
        let (named, header) = if is_piece { (read(HEADER), PIECE_HEADER) } else { (word, HEADER) };
        let (low, mut place) = (usize::from(named as u16), Place::Inline);
        let (remaining, most) = match kind {
            Kind::PLAIN | Kind::URGENT => (Some(low).filter(|&len| len <= capacity)?, capacity),
            _ if !is_piece => (LINE_CAPACITY, capacity),
            _ if low == 0 => (word as usize, capacity - WORD),
            _ => {
                place = Place::Chunk(Some(low - 1).filter(|&it| it < layout.chunks())? as u8);
                (word as usize, layout.chunk_size())
            }
        };
        let tag = Tag((named >> 16) as u16);
        let label =
            Label { tag, first: kind != Kind::NEXT_PIECE, wants_receipt: kind != Kind::PLAIN };
        Some((Record { label, remaining, len: remaining.min(most), place }, header))
    }

    /// The bytes that it takes in its ring, after `header`.
    #[inline]
    pub(crate) fn inline_len(&self) -> usize {
        if self.place == Place::Inline { self.len } else { 0 }
    }
}

impl Channel {
    /// Takes the next message if it is short, wants no receipt, fits `into` and `is_wanted`, and both
    /// ranks are well. Else it changes nothing.
    #[inline(always)]
    pub(crate) fn recv_at_once<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        from: Rank,
        into: &mut [u8],
        is_wanted: impl FnOnce(Envelope) -> bool,
    ) -> Option<Envelope> {
        let (memory, position) = (ring.memory(), self.consumer.position());
        let line = ring.slot(position);
        if !(self.state.is_untroubled()
            && ring.node.is_unmarked()
            && Stamp(memory.poll(line)).is_plain_at(position))
        {
            return None;
        }
        let word = memory.staged_word(line.plus(WORD));
        let (tag, len) = (Tag((word >> 16) as u16), usize::from(word as u16));
        let envelope = Envelope { from, tag, len };
        let into = into.get_mut(..len)?;
        if !((ring.is_one_line(HEADER + len) || len <= ring.capacity()) && is_wanted(envelope)) {
            return None;
        }
        self.read(ring, HEADER, into);
        ring.node.port.trace(Event::Received(ring.message(position, tag, len)));
        if self.consumer.advance(ring, ring.lines_for(HEADER + len)) {
            core::hint::cold_path();
            self.return_credit(ring);
        }
        Some(envelope)
    }

    /// Looks at the next record, and does with it what the caller decides.
    #[inline]
    pub(crate) fn recv<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        into: &mut [u8],
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Result<Found, Fault> {
        let (record, header) = match self.peek(ring)? {
            Ok(found) => found,
            Err(nothing) => return Ok(nothing),
        };
        let decision = decide(&record);
        let is_done =
            decision == Decision::Leave || self.pass(ring, (&record, header), decision, into);
        Ok(if is_done { Found::Record(record, decision) } else { Found::Nothing })
    }

    /// Takes the next record, and gives its kind and second word. `into` gets the rest of the shortest
    /// line. It gives no credit.
    #[inline]
    pub(crate) fn take_line<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        into: &mut [u8; LINE_CAPACITY],
    ) -> Option<(Kind, u32)> {
        let (memory, position) = (ring.memory(), self.consumer.position());
        let (kind, line) = (self.consumer.peek(ring)?.kind(), ring.slot(position));
        let (word, mut lines) = (memory.staged_word(line.plus(WORD)), 1);
        memory.staged(line, HEADER, into);
        if kind.0 < Kind::POST.0 {
            lines = self.lines_of_message(ring);
        }
        let message = ring.message(position, Tag((word >> 16) as u16), LINE_CAPACITY);
        ring.node.port.trace(Event::Received(message));
        self.consumer.advance(ring, lines);
        Some((kind, word))
    }

    #[cold]
    fn lines_of_message<H: Hold>(&self, ring: LaneRing<'_, H>) -> u32 {
        let Ok(Ok((record, header))) = self.peek(ring) else { return 1 };
        ring.lines_for(header + record.inline_len())
    }

    /// The next record and the bytes before its own, or why there is none.
    #[inline]
    fn peek<H: Hold>(
        &self,
        ring: LaneRing<'_, H>,
    ) -> Result<Result<(Record, usize), Found>, Fault> {
        ring.node.check_current()?;
        let (memory, position) = (ring.memory(), self.consumer.position());
        if !position.is_open() {
            return self.check_held(Ends::RECEIVER).map(|()| Err(Found::Nothing));
        }
        let line = ring.slot(position);
        let stamp = Stamp(memory.poll(line));
        if !stamp.is_at(position) {
            let is_cut = stamp.is_cut_after(position.minus(ring.lap()));
            return Ok(Err(if is_cut { Found::Cut } else { Found::Nothing }));
        }
        let read = |offset| memory.staged_word(line.plus(offset));
        Record::decode(stamp.kind(), read, &ring.node.layout, ring.capacity())
            .map(Ok)
            .ok_or(Fault::Corrupt)
    }

    /// Moves past the record just peeked. `false` if its chunk was void, and it stays.
    #[inline]
    fn pass<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        (record, header): (&Record, usize),
        decision: Decision,
        into: &mut [u8],
    ) -> bool {
        let Record { label, len, place, remaining } = *record;
        let into = into.split_at_mut(len.min(into.len())).0;
        if label.first && label.wants_receipt {
            self.consumer.set(Signals::RESEND | Signals::REJECTING, false);
        }
        match (decision, place) {
            (Decision::Refuse, _) => _ = self.consumer.set(Signals::RESEND, true),
            (Decision::Reject, _) if !label.wants_receipt => {}
            (Decision::Reject, _) => _ = self.consumer.set(Signals::REJECTING, true),
            (_, Place::Inline) => self.read(ring, header, into),
            (_, Place::Chunk(index)) => {
                let chunk = ring.at.theirs.plus(ring.node.layout.chunk(index));
                let line_size = ring.node.layout.line_size();
                ring.copying(len, || ring.memory().get_lines(chunk, into, line_size));
                if !self.is_in_session(ring) {
                    return false;
                }
            }
        }
        if label.first {
            let message = ring.message(self.consumer.position(), label.tag, remaining);
            ring.node.port.trace(Event::Received(message));
        }
        if self.consumer.advance(ring, ring.lines_for(header + record.inline_len()))
            || label.wants_receipt
        {
            self.return_credit(ring);
        }
        true
    }

    /// Fills `into` from byte `header` of the next record on.
    #[inline(always)]
    fn read<H: Hold>(&self, ring: LaneRing<'_, H>, header: usize, mut into: &mut [u8]) {
        if !ring.is_one_line(header + into.len()) {
            // The later lines have yet to be fetched, so they go first.
            let (line_size, len, rest);
            (line_size, len) = (ring.node.layout.line_size(), into.len());
            (into, rest) = into.split_at_mut(len.min(line_size - header));
            ring.copying(len, || self.read_at(ring, line_size, rest));
        }
        ring.memory().staged(ring.slot(self.consumer.position()), header, into);
    }

    /// Fills `into` from byte `offset` of the next record on, across the box's end if need be.
    pub(crate) fn read_at<H: Hold>(
        &self,
        ring: LaneRing<'_, H>,
        mut offset: usize,
        mut into: &mut [u8],
    ) {
        while !into.is_empty() {
            let (start, until_wrap) = ring.locate(self.consumer.position(), offset);
            let (now, later) = into.split_at_mut(into.len().min(until_wrap));
            ring.memory().get(start, now);
            (offset, into) = (offset + until_wrap, later);
        }
    }

    /// Whether the chunk just read still held its message. A sender that has restarted may fill it
    /// again before this end has heard of that, as another holder may have greeted it.
    #[inline]
    pub(crate) fn is_in_session<H: Hold>(&self, ring: LaneRing<'_, H>) -> bool {
        ring.memory().signal_before_poll();
        Presence::of(ring.memory(), ring.at.theirs).incarnation() == self.presence.incarnation()
    }

    /// Gives credit. After many with no sleep, that also spares the sender its fence.
    #[inline]
    fn return_credit<H: Hold>(&mut self, ring: LaneRing<'_, H>) {
        if ring.light_fence() && ring.node.waiters == 0 && !self.consumer.has(Signals::WAITING) {
            self.credits = BUSY_AFTER.min(self.credits + 1);
            self.consumer.set(Signals::BUSY, self.credits == BUSY_AFTER);
        }
        self.consumer.give_credit(ring);
    }

    /// Whether [`rest`](Self::rest) has nothing to tell the sender.
    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.credits == 0 && !self.consumer.owes_credit() && !self.consumer.has(Signals::BUSY)
    }

    /// Comes before a sleep, and writes the flag. Says whether the sender may have skipped a fence, so
    /// that a heavy one must follow.
    #[inline]
    pub(crate) fn rest<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> bool {
        self.credits = 0;
        let was_busy = ring.light_fence() && self.consumer.set(Signals::BUSY, false);
        if self.consumer.position().is_open() {
            let (is_due, former) =
                (self.consumer.owed() >= ring.lap() / 2, self.consumer.write_flag(ring));
            // A sender that has yet to fill the ring reads this credit before it sleeps for room.
            ring.memory().signal_before_poll();
            if is_due || self.consumer.peek(ring).is_some() {
                Consumer::notify(ring, former);
            }
        }
        was_busy
    }
}
