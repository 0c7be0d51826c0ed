//! Records as segments: sending, repeating and taking them.
//!
//! Each lane has a window of segments to itself in each direction, so one that is not read stalls no
//! other. After the first `mtu` bytes, which take in each datagram, the pool is those windows.

use core::ops::Range;

use zerocopy::IntoBytes;

use super::Datagrams;
use super::datagram::{Flags, HEADER, Header, LONGEST, kind};
use super::pools::PoolStorage;
use super::remote::{LinkState, Remote, StreamId};
use super::round_trip::RECEIPT_DELAY;
use super::stream::{NEVER, Outward};
use crate::Tag;
use crate::parts::record::{Fault, Label, Receipt};
use crate::protocol::{Place, Record};
use crate::ring::Kind;

impl<D: Datagrams, S: PoolStorage> Remote<D, S> {
    /// The most bytes of a message in one segment.
    pub(super) fn capacity(&self) -> usize {
        self.mtu - HEADER
    }

    fn slot(&self, id: StreamId, is_inward: bool, sequence: u32) -> Range<usize> {
        let window = (id.peer * self.streams + id.lane) * 2 + usize::from(is_inward);
        let start = (1 + window * self.window as usize + (sequence & (self.window - 1)) as usize)
            * self.mtu;
        start..start + self.mtu
    }

    /// Whether a segment can be sent now.
    pub(super) fn has_room(&mut self, id: StreamId) -> bool {
        let is_full = self.stream(id).outward.untaken() == self.window;
        if is_full {
            self.await_credit(id);
        }
        !is_full && self.is_up(id.peer)
    }

    fn await_credit(&mut self, id: StreamId) {
        self.stream(id).outward.is_waiting = true;
        self.arm(id);
    }

    /// The payload of the next segment, for which there is room.
    pub(super) fn next_payload(&mut self, id: StreamId) -> &mut [u8] {
        let next = self.stream(id).outward.next;
        let slot = self.slot(id, false, next);
        &mut self.storage.parts().1[slot][HEADER..]
    }

    /// How many segments may go together now. They have room, and lie end to end in the pool.
    ///
    /// With half a window in each batch, the receiver works on one while the next is made.
    pub(super) fn batch_limit(&mut self, id: StreamId) -> usize {
        let (window, outward) = (self.window, &self.stream(id).outward);
        let (room, before_wrap) = (window - outward.untaken(), window - outward.next % window);
        (room.min(before_wrap).min(window.div_ceil(2)) as usize).min(LONGEST / self.mtu)
    }

    /// Sends the first `len` bytes of the next payload, as the start of the `remaining` ones.
    pub(super) fn send_segment(
        &mut self,
        id: StreamId,
        label: Label,
        len: usize,
        remaining: usize,
    ) {
        self.queue_segment(id, label, len, remaining);
        self.send_queued(id, 1);
    }

    /// As `send_segment`, but the segment waits for `send_queued`.
    pub(super) fn queue_segment(
        &mut self,
        id: StreamId,
        label: Label,
        len: usize,
        remaining: usize,
    ) {
        let (outward, is_urgent) =
            (&mut self.stream(id).outward, label.kind != Kind::PLAIN || len < remaining);
        if label.is_first() {
            (outward.id, outward.size, outward.owes_cut) =
                (outward.id.wrapping_add(1), remaining as u32, false);
            if is_urgent {
                outward.expect_receipt();
            }
        }
        let header =
            Header::new(kind::DATA, if is_urgent { Flags::URGENT } else { Flags::empty() });
        let offset = outward.size.wrapping_sub(remaining as u32);
        self.push(id, Header { tag: label.tag.0.into(), offset: offset.into(), ..header }, len);
    }

    fn push(&mut self, id: StreamId, header: Header, len: usize) {
        let Outward { next, id: message, size, .. } = self.stream(id).outward;
        let mut header = Header {
            sequence: next.into(),
            id: message.into(),
            size: size.into(),
            lane: id.lane as u8,
            ..header
        };
        header.prefix.len.set((HEADER + len) as u16);
        let (slot, now) = (self.slot(id, false, next), self.now);
        self.storage.parts().1[slot][..HEADER].copy_from_slice(header.as_bytes());
        let outward = &mut self.stream(id).outward;
        (outward.next, outward.has_asked) = (next.wrapping_add(1), false);
        outward.timed.get_or_insert((next, now));
    }

    /// Sends the latest `count` segments, of which all but the last are full.
    pub(super) fn send_queued(&mut self, id: StreamId, count: u32) {
        let first = self.stream(id).outward.next.wrapping_sub(count);
        let mut batch = self.seal(id, first, Flags::empty());
        for later in 1..count {
            batch.end = self.seal(id, first.wrapping_add(later), Flags::empty()).end;
        }
        self.transmit(id, batch);
        self.arm(id);
    }

    fn transmit(&mut self, id: StreamId, batch: Range<usize>) {
        let to = self.peer(id.peer).rank;
        match &self.storage.parts().1[batch] {
            one if one.len() <= self.mtu => self.datagrams.send(to, one),
            several => self.datagrams.send_batch(to, several, self.mtu),
        }
    }

    /// Gives a segment a fresh receipt and its checksum, and says where it is in the pool.
    fn seal(&mut self, id: StreamId, sequence: u32, flags: Flags) -> Range<usize> {
        let (slot, receipt) = (self.slot(id, false, sequence), self.stream(id).inward.tell());
        let stored = Header::of(&self.storage.parts().1[slot.clone()]);
        let header =
            self.address(id.peer, Header { receipt, flags: stored.flags | flags.bits(), ..stored });
        let datagram = slot.start..slot.start + usize::from(header.prefix.len.get());
        header.seal(&self.key, &mut self.storage.parts().1[datagram.clone()]);
        self.counts.sent += 1;
        datagram
    }

    pub(super) fn send_receipt(&mut self, id: StreamId, flags: Flags) {
        self.send_receipt_in(id, Header::new(kind::RECEIPT, flags));
    }

    fn send_receipt_in(&mut self, id: StreamId, header: Header) {
        let receipt = self.stream(id).inward.tell();
        self.send_note(id.peer, Header { receipt, lane: id.lane as u8, ..header }, &[]);
    }

    fn arm(&mut self, id: StreamId) {
        let outward = self.stream(id).outward;
        if outward.alarm == NEVER && outward.needs_alarm() {
            let timeout = self.peer(id.peer).round_trip.timeout(outward.timeouts);
            self.stream(id).outward.alarm = self.alarm_in(timeout);
        }
    }

    /// Sends again what has not arrived, and a probe, whose answer also replaces a lost receipt.
    pub(super) fn time_out(&mut self, id: StreamId) {
        let before = self.stream(id).outward;
        let timeouts = if before.has_all_arrived() {
            // A receiver that is slow to take says nothing about the network.
            before.timeouts.saturating_add(1)
        } else {
            self.peer(id.peer).round_trip.back_off(before.timeouts)
        };
        let outward = &mut self.stream(id).outward;
        (outward.alarm, outward.timed, outward.timeouts) = (NEVER, None, timeouts);
        for sequence in before.missing() {
            self.counts.resent += 1;
            let datagram = self.seal(id, sequence, Flags::ASK);
            self.transmit(id, datagram);
        }
        self.send_receipt_in(id, Header::new(kind::RECEIPT, Flags::empty()).probing(self.now));
        self.arm(id);
    }

    /// Whether all that was sent on these lanes has arrived. If not, it asks to be told soon.
    pub(super) fn has_flushed(&mut self, is_wanted: impl Fn(usize) -> bool) -> bool {
        let mut has_flushed = true;
        for id in self.all_streams().filter(|id| is_wanted(id.lane)) {
            if self.is_up(id.peer) && !self.stream(id).outward.has_all_arrived() {
                has_flushed = false;
                if !core::mem::replace(&mut self.stream(id).outward.has_asked, true) {
                    self.send_receipt(id, Flags::ASK);
                }
            }
        }
        has_flushed
    }

    pub(super) fn stream_receipt(&mut self, id: StreamId) -> Receipt {
        let outward = self.stream(id).outward;
        if outward.is_refused() {
            Receipt::Refused
        } else if outward.untaken() == 0 {
            Receipt::Taken
        } else {
            self.await_credit(id);
            Receipt::Pending
        }
    }

    pub(super) fn cut_stream(&mut self, id: StreamId) {
        self.stream(id).outward.owes_cut = !self.has_room(id);
        if !self.stream(id).outward.owes_cut {
            self.push(id, Header::new(kind::DATA, Flags::CUT), 0);
            self.send_queued(id, 1);
        }
    }

    /// Takes in a receipt and perhaps a segment, which is at the start of the pool.
    pub(super) fn hear_lane(&mut self, id: StreamId, header: Header, len: usize) -> bool {
        let (now, window, sequence) = (self.now, self.window, header.sequence.get());
        self.hear_echo(id.peer, header);
        let outward = &mut self.stream(id).outward;
        let has_learnt = outward.learn(header.receipt);
        if has_learnt {
            (outward.alarm, outward.timeouts) = (NEVER, 0);
            if let Some(sent) = outward.take_timing() {
                self.peer(id.peer).round_trip.measure(now.since(sent));
            }
            // A farewell cuts all that is unfinished.
            if self.stream(id).outward.owes_cut && self.link_state == LinkState::Running {
                self.cut_stream(id);
            }
            self.arm(id);
        }
        let is_data = header.kind == kind::DATA;
        let is_new = is_data && self.stream(id).inward.admit(sequence, window);
        if is_new {
            let slot = self.slot(id, true, sequence);
            self.storage.parts().1.copy_within(..len, slot.start);
            self.owe_receipt(id);
        }
        if header.has(Flags::ASK) || is_data && (!is_new || self.stream(id).inward.has_gap()) {
            self.send_receipt_in(id, Header::new(kind::RECEIPT, Flags::empty()).answering(header));
        }
        self.has_accesses |= id.lane >= self.access_lane();
        has_learnt || is_new
    }

    fn owe_receipt(&mut self, id: StreamId) {
        if self.stream(id).inward.alarm == NEVER {
            self.stream(id).inward.alarm = self.alarm_in(RECEIPT_DELAY);
        }
    }

    /// The header and the payload of the segment that is next to be taken, which is there.
    pub(super) fn front(&mut self, id: StreamId) -> (Header, &[u8]) {
        let taken = self.stream(id).inward.taken;
        let slot = self.slot(id, true, taken);
        let segment = &self.storage.parts().1[slot];
        let header = Header::of(segment);
        (header, &segment[HEADER..header.prefix.len.get().into()])
    }

    pub(super) fn next_record(&mut self, id: StreamId) -> Result<Option<Record>, Fault> {
        while !self.stream(id).inward.is_empty() {
            let (header, payload) = self.front(id);
            let (len, wants_receipt) = (payload.len(), header.has(Flags::URGENT));
            if header.has(Flags::CUT) {
                self.stream(id).inward.was_cut = true;
                self.pop(id, false);
                continue;
            }
            let remaining =
                header.size.get().checked_sub(header.offset.get()).map(|it| it as usize);
            let remaining = remaining.filter(|&remaining| len == remaining.min(self.capacity()));
            let remaining = remaining.ok_or(Fault::Corrupt)?;
            let first = if wants_receipt { Kind::URGENT } else { Kind::PLAIN };
            let kind = if header.offset == 0 { first } else { Kind::NEXT_PIECE };
            let label = Label { tag: Tag(header.tag.get()), kind };
            return Ok(Some(Record { label, remaining, len, place: Place::INLINE }));
        }
        Ok(None)
    }

    pub(super) fn take(&mut self, id: StreamId, record: &Record, into: &mut [u8]) {
        into.copy_from_slice(&self.front(id).1[..into.len()]);
        if record.label.is_first() {
            let inward = &mut self.stream(id).inward;
            (inward.is_refusing, inward.was_cut) = (false, false);
        }
        self.pop(id, record.label.kind != Kind::PLAIN && record.len == record.remaining);
    }

    /// Gives the front segment's room back. A sender that `is_waiting` is told at once.
    pub(super) fn pop(&mut self, id: StreamId, is_waiting: bool) {
        let half = self.window.div_ceil(2);
        let inward = &mut self.stream(id).inward;
        inward.taken = inward.taken.wrapping_add(1);
        if is_waiting || inward.untold() >= half {
            self.send_receipt(id, Flags::empty());
        } else {
            self.owe_receipt(id);
        }
    }

    pub(super) fn refuse_stream(&mut self, id: StreamId) {
        if !core::mem::replace(&mut self.stream(id).inward.is_refusing, true) {
            self.send_receipt(id, Flags::empty());
        }
    }
}
