//! Taking records out of a lane's ring.

use super::channel::{Channel, Ends};
use super::fast_box::{FEW_LINES, LINE, LaneRing};
use super::node::{Hold, LocationOf};
use super::progress::Progress;
use super::record::{Decision, Fault, HEADER, LINE_CAPACITY, Label, Place, Record};
use crate::memory::header::Presence;
use crate::memory::layout::{Layout, WORD};
use crate::platform::event::Event;
use crate::platform::{Intent, Location};
use crate::ring::{Kind, Next, Position, Ring, Signals, Stamp};
use crate::{Envelope, Port, Rank, Tag};

/// A receiver counts as busy once it has given credit so often with no sleep in between. It then pays
/// for a heavy fence at most once for so many credits.
const BUSY_AFTER: u8 = 16;

impl Record {
    /// The record of `kind` whose later words `read` gives by their offsets. The words are the sender's
    /// claim, so `None` says that they make no record.
    #[inline(always)]
    pub(crate) fn decode(
        kind: Kind,
        read: impl Fn(usize) -> u32,
        layout: &Layout,
        capacity: usize,
    ) -> Option<Record> {
        let (word, mut place) = (read(WORD), Place::INLINE);
        let (label, low) =
            (Label { tag: Tag((word >> 16) as u16), kind }, usize::from(word as u16));
        let (mut remaining, mut len) = (low, low);
        if label.is_piece() {
            (remaining, place) = (read(HEADER) as usize, Place(low));
            len = remaining.min(if low > 0 { layout.chunk_size() } else { capacity - WORD });
        } else if kind.0 >= Kind::POST.0 {
            (remaining, len) = (LINE_CAPACITY, LINE_CAPACITY);
        } else if low > capacity {
            return None;
        }
        (place.0 <= layout.chunks()).then_some(Record { label, remaining, len, place })
    }
}

impl Channel {
    /// Takes the next message if it is short, wants no receipt, fits `into` and `is_wanted`. Else it changes
    /// nothing, and is idle only if the ring is open and empty. Both ranks are well.
    ///
    /// It leaves a message that makes credit due, unless the caller `is_waiting`, and so sees to that.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn recv_at_once<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        from: Rank,
        into: &mut [u8],
        is_wanted: impl FnOnce(Envelope) -> bool,
        is_waiting: bool,
    ) -> Progress<Envelope> {
        let (memory, position) = (ring.lines(), self.consumer.position());
        let (line, after) = (ring.slot(position), ring.after(position));
        let stamp = Stamp(memory.poll(line));
        if !stamp.is(after, Kind::PLAIN) {
            return Progress::advanced_if(stamp.is_before(after) || !position.is_open());
        }
        if is_waiting {
            // These addresses do not depend on the line just polled, so all can be on their way at once.
            ring.prefetch(position, 1, ring.few_lines_for(into.len()).max(1) - 1, Intent::Read);
        }
        let word = memory.staged_word(line.plus(WORD));
        let (tag, len) = (Tag((word >> 16) as u16), usize::from(word as u16));
        let envelope = Envelope { from, tag, len };
        let capacity = into.len();
        // The compiler knows the size of a small value, so a message that fills one has the shortest path.
        if !is_waiting && capacity <= LINE_CAPACITY && len != capacity {
            return Progress::Advanced;
        }
        let (true, Some(into)) = (is_wanted(envelope), into.get_mut(..len)) else {
            return Progress::Advanced;
        };
        let lines = ring.lines_for(HEADER + len);
        if !ring.holds(len) || !is_waiting && lines >= self.until_credit.into() {
            return Progress::Advanced;
        }
        if is_waiting && len == capacity {
            // This copy need not wait for the length.
            self.read(ring, line, HEADER, &mut into[..capacity]);
        } else {
            self.read(ring, line, HEADER, into);
        }
        ring.node.port.trace(Event::Received(ring.message(position, tag, len)));
        if ring.light_fence() && !is_waiting && lines <= FEW_LINES {
            // The sender is ahead, so the record after the next is likely to be there too.
            ring.prefetch(position, 2 * lines, lines, Intent::Read);
        }
        self.advance(position, lines);
        Progress::Done(envelope)
    }

    /// The next record. An empty ring `WouldBlock`, or is `Aborted` if its sender has cut it.
    #[cfg_attr(for_size, inline(always))]
    pub(crate) fn head<H: Hold>(&self, ring: LaneRing<'_, H>) -> Result<Record, Fault> {
        ring.node.check_current()?;
        self.check_held(Ends::RECEIVER)?;
        let kind = match self.consumer.peek(ring) {
            Next::Full(kind) => kind,
            Next::Empty => return Err(Fault::WouldBlock),
            Next::Cut => return Err(Fault::Aborted),
        };
        let line = ring.slot(self.consumer.position());
        let read = |offset| ring.lines().staged_word(line.plus(offset));
        Record::decode(kind, read, &ring.node.layout, ring.capacity()).ok_or(Fault::Corrupt)
    }

    /// Copies as much of the `record` at the head as fits `into`, and moves past it. `false` if its chunk
    /// was void, and it stays.
    #[inline]
    pub(crate) fn pass<H: Hold>(
        &mut self,
        ring: LaneRing<'_, H>,
        record: &Record,
        decision: Decision,
        into: &mut [u8],
    ) -> bool {
        let (position, into) =
            (self.consumer.position(), into.split_at_mut(record.len.min(into.len())).0);
        let (label, (header, size)) = (record.label, record.extent());
        if decision != Decision::Take {
            // Nothing is read, so the record goes even if its chunk is void.
        } else if let Some(index) = record.place.chunk() {
            let (layout, _span) = (&*ring.node.layout, ring.copying(into.len()));
            ring.lines().get_lines(
                ring.at.theirs.plus(layout.chunk(index)),
                into,
                layout.line_size(),
            );
            if !self.is_in_session(ring) {
                return false;
            }
        } else {
            self.read(ring, ring.slot(position), header, into);
        }
        if label.is_first() {
            let message = ring.message(position, label.tag, record.remaining);
            ring.node.port.trace(Event::Received(message));
        }
        self.advance(position, ring.lines_for(size));
        if label.kind != Kind::PLAIN {
            self.consumer.set(Signals::RESEND | Signals::REJECTING, false);
            self.consumer.set(Signals::from_bits_retain(decision as u32), true);
        }
        // A build for size counts no lines, and so gives credit for each record.
        if cfg!(for_size) || label.kind != Kind::PLAIN || self.is_credit_due() {
            self.return_credit(ring);
        }
        true
    }

    /// Fills `into` from byte `header` of the next record on, which starts at `line`.
    #[cfg_attr(for_speed, inline(always))]
    fn read<H: Hold>(
        &self,
        ring: LaneRing<'_, H>,
        line: LocationOf<H>,
        header: usize,
        into: &mut [u8],
    ) {
        if ring.keeps_first_line_apart() {
            return self.read_first_line_last(ring, line, header, into);
        }
        let _span = ring.copying(into.len());
        self.read_at(ring, header, into);
    }

    #[cfg_attr(for_speed, inline(always))]
    fn read_first_line_last<H: Hold>(
        &self,
        ring: LaneRing<'_, H>,
        line: LocationOf<H>,
        header: usize,
        mut into: &mut [u8],
    ) {
        if !ring.is_one_line(header + into.len()) {
            // The later lines have yet to be fetched, so they go first.
            let (line_size, _span, rest);
            (line_size, _span) = (ring.node.layout.line_size(), ring.copying(into.len()));
            (into, rest) = into.split_at_mut(into.len().min(line_size - header));
            self.read_at(ring, line_size, rest);
        }
        ring.lines().staged(line, header, into);
    }

    /// Fills `into` from byte `offset` of the next record on, across the box's end if need be.
    pub(crate) fn read_at<H: Hold>(&self, ring: LaneRing<'_, H>, offset: usize, into: &mut [u8]) {
        let (start, until_wrap) = ring.locate(self.consumer.position(), offset);
        let (now, later) = into.split_at_mut(into.len().min(until_wrap));
        ring.lines().get(start, now);
        if !later.is_empty() {
            ring.lines().get(ring.slot(Position::ZERO), later);
        }
    }

    /// Whether the chunk just read still held its message. A sender that has restarted may fill it
    /// again before this end has heard of that, as another holder may have greeted it.
    #[inline]
    pub(crate) fn is_in_session<H: Hold>(&self, ring: LaneRing<'_, H>) -> bool {
        ring.lines().signal_before_poll();
        Presence::of(&ring.node.memory, ring.at.theirs).incarnation() == self.presence.incarnation()
    }

    #[inline]
    fn advance(&mut self, position: Position, lines: u32) {
        self.consumer.advance(position.plus(lines * LINE));
        if !cfg!(for_size) {
            self.until_credit = u32::from(self.until_credit).saturating_sub(lines) as u8;
        }
    }

    #[inline]
    pub(crate) fn is_credit_due(&self) -> bool {
        self.until_credit == 0
    }

    /// Gives credit. After many with no sleep, that also spares the sender its fence.
    #[inline]
    pub(crate) fn return_credit<H: Hold>(&mut self, ring: LaneRing<'_, H>) {
        if ring.light_fence() && ring.node.waiters == 0 && !self.consumer.has(Signals::WAITING) {
            self.credits = BUSY_AFTER.min(self.credits + 1);
            self.consumer.set(Signals::BUSY, self.credits == BUSY_AFTER);
        }
        self.give_credit(ring);
    }

    #[inline]
    pub(crate) fn give_credit<H: Hold>(&mut self, ring: LaneRing<'_, H>) {
        if self.write_flag(ring) || ring.is_peer_asleep() {
            ring.notify();
        }
    }

    /// Gives all credit, and says if the sender has asked through the ring to be notified.
    #[inline]
    fn write_flag<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> bool {
        self.until_credit = ring.lines_per_credit();
        self.consumer.write_flag(ring)
    }

    /// Whether [`rest`](Self::rest) has nothing to tell the sender.
    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.credits == 0 && !self.consumer.owes_credit()
    }

    /// Comes before a sleep, and writes the flag. Says whether the sender may have skipped a fence, so
    /// that a heavy one must follow.
    #[inline]
    pub(crate) fn rest<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> bool {
        let was_busy = self.stop_being_busy(ring);
        if self.consumer.position().is_open() {
            // An endpoint that waits for room has sent more than this one has read.
            if self.write_flag(ring) || ring.is_peer_asleep() && self.consumer.is_full(ring) {
                ring.notify();
            }
        }
        was_busy
    }

    /// Has the next flag ask the sender for its fence again, and says if the latest did not.
    #[inline]
    pub(crate) fn stop_being_busy<H: Hold>(&mut self, ring: LaneRing<'_, H>) -> bool {
        ring.light_fence() && {
            self.credits = 0;
            self.consumer.set(Signals::BUSY, false)
        }
    }
}
