//! The sender's half of a lane: room, records, chunks and receipts.

use super::chunks::{ChunkName, Vacancy};
use super::fast_box::{self, FastBox, Header, Kind};
use super::{Local, Table, channel_index};
use crate::Port;
use crate::memory::flags::{Position, Signals};
use crate::memory::lines::Lines;
use crate::memory::parts::Data;
use crate::platform::Memory;
use crate::protocol::wire::{Corrupt, Label, Receipt, Route};

/// A stream of small messages fetches so many lines at once, and as far ahead.
const BATCH: u16 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Outbound {
    /// Where the next record goes.
    position: Position,
    /// The latest credit read; at most a box's depth behind `position`.
    credit: Position,
    /// The lines ahead that may start with stale bytes rather than with an older header.
    unscrubbed: u16,
    /// The lines that must be credited before a refusal is about the latest message.
    before_receipt: u16,
}

impl Outbound {
    pub const UNUSED: Outbound =
        Outbound { position: Position(0), credit: Position(0), unscrubbed: 0, before_receipt: 0 };

    pub fn start_at(&mut self, position: Position) {
        (self.position, self.credit) = (position, position);
        (self.unscrubbed, self.before_receipt) = (0, 0);
    }

    #[inline]
    fn in_flight(&self) -> u16 {
        self.position.since(self.credit)
    }

    #[inline]
    pub fn position(self) -> Position {
        self.position
    }

    /// Notes that any line of the box may now start with bytes that look like a header.
    #[inline]
    pub fn soil(&mut self, depth: u16) {
        self.unscrubbed = depth;
    }

    #[inline(always)]
    pub fn has_room(&self, depth: u16, lines: u16) -> bool {
        self.in_flight() <= depth - lines
    }

    /// Moves past a record of `lines` lines, for which there is room, and returns where it goes.
    #[inline(always)]
    fn claim(&mut self, memory: &impl Memory, outbox: FastBox, lines: u16) -> Position {
        let (position, depth) = (self.position, outbox.depth());
        self.position = position.plus(lines);
        // The receiver polls the next line as soon as it has this record. In a full box that line
        // is the header of an older record, and must stay.
        if self.unscrubbed > lines && self.in_flight() < depth {
            outbox.scrub(memory, self.position);
        }
        self.unscrubbed = if lines > 1 { depth } else { self.unscrubbed.saturating_sub(1) };
        position
    }

    /// Sends a record of `lines` lines, for which there is room. `fill` writes its bytes.
    #[inline(always)]
    pub fn put(
        &mut self,
        memory: &impl Memory,
        outbox: FastBox,
        lines: u16,
        header: Header,
        fill: impl FnOnce(Position),
    ) {
        if header.kind().contains(Kind::FIRST | Kind::URGENT) {
            self.before_receipt = self.in_flight() + lines;
        }
        let position = self.claim(memory, outbox, lines);
        fill(position);
        outbox.publish(memory, position, header);
        // The receiver is about to poll the next line, so that one is left alone.
        let (lead, count) = match lines {
            1 if self.position.0.is_multiple_of(BATCH) => (BATCH, BATCH),
            1 => return,
            _ => (1, lines),
        };
        if self.in_flight() + lead + count <= outbox.depth() {
            outbox.prepare(memory, self.position.plus(lead), count);
        }
    }
}

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    #[inline]
    pub(super) fn outbox(&self, route: Route) -> FastBox {
        FastBox::new(&self.layout, route.peer, self.rank, route.lane)
    }

    /// Sends as much of `rest` as one record carries: in the box if all fits, or else in a chunk.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    pub(super) fn send_record(
        &mut self,
        route: Route,
        mut label: Label,
        rest: impl Data,
    ) -> Result<Option<usize>, Corrupt> {
        if !self.is_reachable(route) {
            return Ok(None);
        }
        let capacity = fast_box::capacity(&self.layout);
        let is_long = rest.size() > capacity;
        let chunk = match if is_long { self.find_chunk(route) } else { Vacancy::None } {
            Vacancy::Free(index) => Some(index),
            Vacancy::ComingBack => return Ok(None),
            Vacancy::None => None,
        };
        let (piece, _) =
            rest.divide(if chunk.is_some() { self.layout.chunk_size() } else { capacity });
        let lines = if chunk.is_some() { 1 } else { fast_box::lines(&self.layout, piece.size()) };
        if !self.make_room(route, lines)? {
            return Ok(None);
        }
        if is_long && label.first {
            // Only now is a record sure to follow, which tells of the cut in the signal's place.
            self.set_signal(route, Signals::CUT, false);
        }
        // Prompt credit keeps the pipeline full, and brings a chunk back.
        label.wants_receipt |= is_long;
        let header = Header::new(label, rest.size());
        if let Some(index) = chunk {
            let chunk = self.layout.chunk(self.rank, index.into());
            self.memory.put_lines(chunk, piece, self.layout.line_size());
            self.publish_chunk(route, ChunkName { index, len: piece.size() }, header);
        } else {
            self.publish(route, lines, header, piece);
        }
        Ok(Some(piece.size()))
    }

    /// Lends a chunk that has been filled, in a record for which there is room.
    pub(super) fn publish_chunk(&mut self, route: Route, name: ChunkName, header: Header) {
        let position = self.channel(route).outbound.position;
        self.chunks.lend(name.index, route, position);
        self.publish(route, 1, header.with(Kind::CHUNK), &name.to_bytes()[..]);
    }

    pub(super) fn find_chunk(&mut self, route: Route) -> Vacancy {
        if let free @ Vacancy::Free(_) = self.chunks.vacancy(route, &self.layout) {
            return free;
        }
        for index in 0..self.layout.chunks() {
            if let Some(borrower) = self.chunks.borrower(index) {
                // A corrupt credit is reported to those who use that lane.
                let _ = self.read_credit(borrower);
            }
        }
        self.chunks.vacancy(route, &self.layout)
    }

    /// Says whether a record of `lines` lines can be written now.
    pub(super) fn make_room(&mut self, route: Route, lines: u16) -> Result<bool, Corrupt> {
        let depth = self.layout.box_depth();
        if !self.channel(route).outbound.has_room(depth, lines) {
            self.read_credit(route)?;
        }
        if !self.channel(route).flag.signals.contains(Signals::OPEN) {
            self.open(route);
        }
        Ok(self.channel(route).outbound.has_room(depth, lines))
    }

    /// Lets the receiver start polling the box. Until now no one has had to touch its pages.
    #[cold]
    fn open(&mut self, route: Route) {
        let depth = self.layout.box_depth();
        let outbound = &mut self.channel(route).outbound;
        outbound.unscrubbed = depth;
        let position = outbound.position;
        self.outbox(route).scrub(&self.memory, position);
        self.set_signal(route, Signals::OPEN, true);
    }

    /// Sends a record for which there is room. Any bytes beyond `bytes` are in place already.
    pub(super) fn publish(&mut self, route: Route, lines: u16, header: Header, bytes: impl Data) {
        let outbox = self.outbox(route);
        {
            let memory = self.memory.focus(route.peer);
            let outbound = &mut self.table.channels()[channel_index(&self.layout, route)].outbound;
            outbound.put(&memory, outbox, lines, header, |position| {
                outbox.fill(&memory, position, bytes);
            });
        }
        self.notify(route.peer);
    }

    /// Takes back the lines and chunks that the receiver has finished with. Returns its signals.
    fn read_credit(&mut self, route: Route) -> Result<Signals, Corrupt> {
        let flag = self.read_flag(route);
        let outbound = &mut self.channel(route).outbound;
        let (start, lines) = (outbound.credit, flag.credit.since(outbound.credit));
        if lines > outbound.in_flight() {
            return Err(Corrupt(route.peer));
        }
        outbound.credit = flag.credit;
        outbound.before_receipt = outbound.before_receipt.saturating_sub(lines);
        if lines > 0 && self.chunks.any_lent() {
            self.chunks.reclaim(route, start, lines);
        }
        Ok(flag.signals)
    }

    pub(super) fn read_receipt(&mut self, route: Route) -> Result<Receipt, Corrupt> {
        let is_refusing = self.read_credit(route)?.contains(Signals::REFUSING);
        let outbound = &self.channel(route).outbound;
        Ok(if is_refusing && outbound.before_receipt == 0 {
            Receipt::Refused
        } else if outbound.in_flight() == 0 {
            Receipt::Taken
        } else {
            Receipt::Pending
        })
    }

    /// Takes back every chunk lent on a lane whose receiver will not read them.
    pub(super) fn write_off(&mut self, route: Route) {
        let outbound = &self.channel(route).outbound;
        let (start, lines) = (outbound.credit, outbound.in_flight());
        self.chunks.reclaim(route, start, lines);
    }
}
