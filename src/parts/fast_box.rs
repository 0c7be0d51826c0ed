//! A lane's ring in one direction: lines in the receiver's MPB, and a flag in the sender's.

use super::node::{Hold, LocationOf, Node};
use super::record::{self, HEADER, LINE_CAPACITY};
use crate::memory::header::is_asleep;
use crate::memory::layout::{PeerWord, Route, WORD};
use crate::memory::lines::Lines;
use crate::platform::{CacheLine, Location, Memory};
use crate::ring::{Flag, Kind, Position, Ring, Signals};
use crate::trace::{Event, Message};
use crate::{Port, Tag};

/// The addresses of a ring, resolved.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct FastBox<L> {
    pub route: Route,
    lines: L,
    flag: L,
    /// Where the peer's MPB starts.
    pub theirs: L,
    /// The offset of the last line, which also masks any line's.
    last_line: u32,
    lap: u32,
}

impl<H: Hold> Node<H> {
    /// The ring on which this rank sends.
    #[inline(always)]
    pub fn outbox(&self, route: Route) -> FastBox<LocationOf<H>> {
        self.fast_box(route, true)
    }

    /// The ring on which this rank receives.
    #[inline(always)]
    pub fn inbox(&self, route: Route) -> FastBox<LocationOf<H>> {
        self.fast_box(route, false)
    }

    #[inline]
    fn fast_box(&self, route: Route, is_outward: bool) -> FastBox<LocationOf<H>> {
        let (us, them) = ((self.rank, self.ours), (route.peer, self.mpb(route.peer)));
        let (sender, receiver) = if is_outward { (us, them) } else { (them, us) };
        let (offset, size) = self.layout.fast_box(sender.0, route.lane);
        FastBox {
            route,
            lines: receiver.1.plus(offset),
            flag: sender.1.plus(self.layout.flag(receiver.0, PeerWord::Lane(route.lane))),
            theirs: them.1,
            last_line: (size - self.layout.line_size()) as u32,
            lap: (size as u32) << self.layout.count_shift(),
        }
    }

    /// `at`, as a ring that this node uses.
    #[inline(always)]
    pub fn on<'a>(&'a self, at: &'a FastBox<LocationOf<H>>) -> LaneRing<'a, H> {
        LaneRing { node: self, at }
    }
}

/// A fast box, and the node through which it is reached.
pub(crate) struct LaneRing<'a, H: Hold> {
    pub node: &'a Node<H>,
    pub at: &'a FastBox<LocationOf<H>>,
}

impl<H: Hold> Copy for LaneRing<'_, H> {}

impl<H: Hold> Clone for LaneRing<'_, H> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H: Hold> Ring for LaneRing<'_, H> {
    type Memory = H::Memory;

    const SLOT: u32 = Position::SLOT_WITH_SESSION;

    #[inline(always)]
    fn memory(&self) -> &H::Memory {
        &self.node.memory
    }

    #[inline(always)]
    fn lap(self) -> u32 {
        self.at.lap
    }

    #[inline(always)]
    fn slot(self, position: Position) -> LocationOf<H> {
        self.at.lines.plus(self.offset(position))
    }

    #[inline(always)]
    fn flag(self) -> LocationOf<H> {
        self.at.flag
    }

    #[inline(always)]
    fn light_fence(self) -> bool {
        self.node.port.light_fence()
    }

    /// A caller that waits makes up for any doorbell that was lost, and serves its own call itself.
    #[inline]
    fn is_news(self, kind: Kind, is_first: bool) -> bool {
        match kind {
            Kind::CALL | Kind::COLLECT | Kind::RESULT => self.at.route.peer != self.node.rank,
            _ => is_first,
        }
    }

    #[inline]
    fn notify_consumer(self, has_asked: bool) {
        self.notify_producer(has_asked && !self.is_muted());
    }

    /// An endpoint asks in its header, for all its rings at once.
    #[inline]
    fn notify_producer(self, has_asked: bool) {
        if has_asked || is_asleep(self.memory(), self.at.theirs) {
            core::hint::cold_path();
            self.node.port.ring(self.at.route.peer);
        }
    }
}

impl<H: Hold> LaneRing<'_, H> {
    #[inline(always)]
    fn offset(self, position: Position) -> usize {
        (position.word() >> self.node.layout.count_shift() & self.at.last_line) as usize
    }

    #[inline]
    fn size(self) -> usize {
        self.at.last_line as usize + self.node.layout.line_size()
    }

    /// The bytes of the longest short message.
    #[inline]
    pub fn capacity(self) -> usize {
        record::capacity(self.size(), self.node.layout.line_size())
    }

    /// Whether a record of `size` bytes is one line. The compiler can tell for a small constant.
    #[inline(always)]
    pub fn is_one_line(self, size: usize) -> bool {
        size <= HEADER + LINE_CAPACITY || size <= self.node.layout.line_size()
    }

    /// The lines of a record of `size` bytes.
    #[inline(always)]
    pub fn lines_for(self, size: usize) -> u32 {
        if self.is_one_line(size) {
            1
        } else {
            ((size - 1) >> self.node.layout.line_shift()) as u32 + 1
        }
    }

    /// Where byte `offset` of the record at `position` is, and the bytes from there to the box's end.
    #[inline]
    pub fn locate(self, position: Position, offset: usize) -> (LocationOf<H>, usize) {
        let offset = (self.offset(position) + offset) & (self.size() - 1);
        (self.at.lines.plus(offset), self.size() - offset)
    }

    /// Whether the receiver has muted the whole lane, in the flag of its ring to itself.
    #[inline]
    pub fn is_muted(self) -> bool {
        let Route { peer, lane } = self.at.route;
        let flag = self.at.theirs.plus(self.node.layout.flag(peer, PeerWord::Lane(lane)));
        Flag(self.memory().poll(flag)).has(Signals::MUTED)
    }

    /// Flushes what the code that a handler has interrupted may be writing in this rank's ring to
    /// itself, as an invalidation may drop what was not flushed.
    #[inline]
    pub fn flush_own_lines(self) {
        let memory = self.memory();
        if memory.cache_line() != CacheLine::Coherent && self.at.route.peer == self.node.rank {
            memory.write_back(self.node.ours, self.node.layout.line_size());
            memory.write_back(self.at.flag, WORD);
            memory.write_back(self.at.lines, self.size());
        }
    }

    /// The message that starts at `position`, for a trace.
    #[inline]
    pub fn message(self, position: Position, tag: Tag, len: usize) -> Message {
        let Route { peer, lane } = self.at.route;
        Message { peer, lane: lane.to_user(), tag, len: len as u32, position: position.count() }
    }

    /// Runs `copy`, which is a span on the timeline if it moves more than a line.
    #[inline]
    pub fn copying<R>(self, len: usize, copy: impl FnOnce() -> R) -> R {
        let (port, is_long) = (&self.node.port, !self.is_one_line(HEADER + len));
        is_long.then(|| port.trace(Event::Copy));
        let result = copy();
        is_long.then(|| port.trace(Event::End));
        result
    }
}
