//! The sender's half of a lane: room, records, chunks and receipts.

use super::chunks::ChunkName;
use super::fast_box::{self, FastBox, Header, Kind};
use super::{Local, Table, channel_index};
use crate::Port;
use crate::memory::flags::{Position, Signals};
use crate::memory::lines::Lines;
use crate::memory::parts::Parts;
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
    pub const fn at(position: Position) -> Self {
        Outbound { position, credit: position, unscrubbed: 0, before_receipt: 0 }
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
        if header.kind.contains(Kind::FIRST | Kind::URGENT) {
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

    #[inline(never)]
    pub(super) fn send_record(
        &mut self,
        route: Route,
        label: Label,
        rest: Parts<'_>,
    ) -> Result<Option<usize>, Corrupt> {
        if !self.is_reachable(route) {
            Ok(None)
        } else if rest.len() <= fast_box::capacity(&self.layout) {
            self.send_in_box(route, label, rest, rest.len())
        } else {
            self.send_piece(route, label, rest)
        }
    }

    fn send_in_box(
        &mut self,
        route: Route,
        label: Label,
        piece: Parts<'_>,
        remaining: usize,
    ) -> Result<Option<usize>, Corrupt> {
        let lines = fast_box::lines(&self.layout, piece.len());
        if !self.make_room(route, lines)? {
            return Ok(None);
        }
        self.publish(route, lines, Header::new(label, Kind::empty(), remaining), Some(piece));
        Ok(Some(piece.len()))
    }

    /// Sends the next piece of what is too much for one record in the box.
    fn send_piece(
        &mut self,
        route: Route,
        label: Label,
        rest: Parts<'_>,
    ) -> Result<Option<usize>, Corrupt> {
        // Prompt credit keeps the pipeline full, and brings a chunk back.
        let label = Label { wants_receipt: true, ..label };
        let capacity = fast_box::capacity(&self.layout);
        let chunk = self.find_chunk(route);
        if chunk.is_none() && self.chunks.is_borrowing(route) {
            return Ok(None);
        }
        let lines = if chunk.is_some() { 1 } else { fast_box::half(&self.layout) };
        if !self.make_room(route, lines)? {
            return Ok(None);
        }
        if label.first {
            // Only now is a record sure to follow, which tells of the cut in the signal's place.
            self.set_signal(route, Signals::CUT, false);
        }
        let Some(index) = chunk else {
            // Other lanes have all the chunks and may never give them back, so use the box.
            return self.send_in_box(route, label, rest.split_at(capacity).0, rest.len());
        };
        let (piece, _) = rest.split_at(self.layout.chunk_size());

        let chunk = self.layout.chunk(self.rank, index.into());
        self.memory.put_lines(chunk, piece, self.layout.line_size());
        let name = ChunkName { index, len: piece.len() };
        self.publish_chunk(route, name, Header::new(label, Kind::CHUNK, rest.len()));
        Ok(Some(piece.len()))
    }

    /// Lends a chunk that has been filled, in a record for which there is room.
    pub(super) fn publish_chunk(&mut self, route: Route, name: ChunkName, header: Header) {
        let position = self.channel(route).outbound.position;
        self.chunks.lend(name.index, route, position);
        self.publish(route, 1, header, Some(name.to_bytes()[..].into()));
    }

    pub(super) fn find_chunk(&mut self, route: Route) -> Option<u8> {
        self.chunks.free_for(route.peer, &self.layout).or_else(|| {
            for index in 0..self.layout.chunks() {
                if let Some(borrower) = self.chunks.borrower(index) {
                    // A corrupt credit is reported to those who use that lane.
                    let _ = self.read_credit(borrower);
                }
            }
            self.chunks.free_for(route.peer, &self.layout)
        })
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

    /// Sends a record for which there is room. With no `bytes`, they are in place already.
    pub(super) fn publish(
        &mut self,
        route: Route,
        lines: u16,
        header: Header,
        bytes: Option<Parts<'_>>,
    ) {
        let outbox = self.outbox(route);
        {
            let memory = self.memory.focus(route.peer);
            let outbound = &mut self.table.channels()[channel_index(&self.layout, route)].outbound;
            outbound.put(&memory, outbox, lines, header, |position| {
                if let Some(bytes) = bytes {
                    outbox.fill(&memory, position, bytes);
                }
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
        let outbound = self.channel(route).outbound;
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
        let outbound = self.channel(route).outbound;
        self.chunks.reclaim(route, outbound.credit, outbound.in_flight());
    }
}
