//! A lane's ring in one direction: lines in the receiver's MPB, and a flag in the sender's.

use super::HAS_FAST_PATH;
use super::node::{Hold, LocationOf, Node};
use super::record::{self, HEADER, LINE_CAPACITY};
use crate::memory::header::is_asleep;
use crate::memory::layout::{MIN_LINE, PeerWord, Route, WORD};
use crate::memory::lines::Lines;
use crate::memory::shape::KeptLayout;
use crate::on_drop::OnDrop;
use crate::platform::event::{Event, Message};
use crate::platform::{CacheLine, Intent, Location, Memory};
use crate::ring::{Flag, Kind, Position, Ring, Signals};
use crate::{Port, Tag};

/// What a line adds to a position.
pub(crate) const LINE: u32 = Position::SLOT_WITH_SESSION;

/// The longest record that is prefetched. The CPU keeps up with a longer one by itself.
pub(super) const FEW_LINES: u32 = 8;

/// The addresses of a ring, resolved.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct FastBox<L> {
    pub route: Route,
    /// The index of the last line, which also masks any line's.
    last: u32,
    lines: L,
    flag: L,
    /// Where the peer's MPB starts.
    pub theirs: L,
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

    #[inline(always)]
    fn fast_box(&self, route: Route, is_outward: bool) -> FastBox<LocationOf<H>> {
        let (Route { peer, lane }, layout, theirs) = (route, &*self.layout, self.mpb(route.peer));
        let (sender, first_box) =
            if is_outward { (self.rank, self.first_box) } else { (peer, layout.first_box(peer)) };
        let (offset, last) = layout.fast_box_after(first_box, sender, lane);
        let flag = |writer| layout.flag(writer, PeerWord::Lane(lane));
        let (lines, flag) = if is_outward {
            (theirs.plus(offset), self.flag_lines.plus(flag(peer) - layout.line_size()))
        } else {
            (self.ours.plus(offset), theirs.plus(flag(self.rank)))
        };
        FastBox { route, last, lines, flag, theirs }
    }

    /// Sends the doorbell of a peer that is asleep, or that `has_asked` and has not muted the whole
    /// lane, in the flag of its ring to itself.
    #[cfg_attr(for_speed, inline(never))]
    fn notify_receiver(&self, Route { peer, lane }: Route, has_asked: bool) {
        let theirs = self.mpb(peer);
        let is_muted = || {
            Flag(self.lines().glance(theirs.plus(self.layout.flag(peer, PeerWord::Lane(lane)))))
                .has(Signals::MUTED)
        };
        if has_asked && !is_muted() || is_asleep(&self.memory, theirs) {
            self.port.ring(peer);
        }
    }

    /// `at`, as a ring that this node uses.
    #[inline]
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

    const SLOT: u32 = LINE;

    #[inline]
    fn lines(&self) -> Lines<'_, H::Memory> {
        self.node.lines()
    }

    #[inline]
    fn lap(self) -> u32 {
        self.depth() * LINE
    }

    #[cfg_attr(for_speed, inline(always))]
    fn slot(self, position: Position) -> LocationOf<H> {
        self.at.lines.plus(self.offset(position))
    }

    #[inline]
    fn flag(self) -> LocationOf<H> {
        self.at.flag
    }

    #[inline]
    fn light_fence(self) -> bool {
        self.node.port.light_fence()
    }

    /// A message or a post notifies a half, an inbox or a router only if it is the first after a credit.
    /// The later kinds are waited for: each makes up for any doorbell that was lost, but a caller
    /// serves its own.
    #[inline]
    fn is_news(self, kind: Kind, is_first: bool) -> bool {
        if kind.0 > Kind::POST.0 { self.at.route.peer != self.node.rank } else { is_first }
    }

    /// An endpoint asks in its header, for all its rings at once.
    #[inline]
    fn is_peer_asleep(self) -> bool {
        is_asleep(&self.node.memory, self.at.theirs)
    }

    #[inline]
    fn notify(self) {
        self.node.port.ring(self.at.route.peer);
    }

    #[inline]
    fn notify_consumer(self, has_asked: bool) {
        self.node.notify_receiver(self.at.route, has_asked);
    }
}

impl<H: Hold> LaneRing<'_, H> {
    /// The index of the last line. The compiler knows it for most fixed geometries.
    #[inline]
    fn last(self) -> u32 {
        H::Layout::COMMON_DEPTH.map_or(self.at.last, |depth| depth - 1)
    }

    #[inline]
    pub fn depth(self) -> u32 {
        self.last() + 1
    }

    #[cfg_attr(for_speed, inline(always))]
    pub fn offset(self, position: Position) -> usize {
        // The mask drops the sign, which RISC-V would spend two instructions to clear.
        let count = (position.word().cast_signed() >> LINE.ilog2()).cast_unsigned();
        (count & self.last()) as usize * self.node.layout.line_size()
    }

    #[inline]
    fn size(self) -> usize {
        self.depth() as usize * self.node.layout.line_size()
    }

    /// The bytes of the longest short message.
    #[inline]
    pub fn capacity(self) -> usize {
        record::capacity(self.depth(), self.node.layout.line_size())
    }

    /// Whether a message of `len` bytes is short. The compiler can tell for a small constant.
    #[inline]
    pub fn holds(self, len: usize) -> bool {
        len <= LINE_CAPACITY || len <= self.capacity()
    }

    /// Whether a record of `size` bytes is one line.
    #[inline]
    pub fn is_one_line(self, size: usize) -> bool {
        size <= HEADER + LINE_CAPACITY || size <= self.node.layout.line_size()
    }

    /// Whether a record's first line is copied by itself. That saves time and, where caches are not
    /// coherent, a flush or an invalidation.
    #[inline]
    pub fn keeps_first_line_apart(self) -> bool {
        HAS_FAST_PATH || self.node.memory.cache_line() != CacheLine::Coherent
    }

    /// The lines of a record of `size` bytes.
    #[cfg_attr(for_speed, inline(always))]
    pub fn lines_for(self, size: usize) -> u32 {
        // In two steps, so that the compiler can tell for a small constant.
        (((size - 1) / MIN_LINE) >> (self.node.layout.line_shift() - MIN_LINE.ilog2() as u8)) as u32
            + 1
    }

    /// The lines for which a receiver gives credit at once: half of the ring, and at most 64.
    #[inline]
    pub fn lines_per_credit(self) -> u8 {
        (self.last() % 128 / 2 + 1) as u8
    }

    /// Where byte `offset` of the record at `position` is, and the bytes from there to the box's end.
    #[inline]
    pub fn locate(self, position: Position, offset: usize) -> (LocationOf<H>, usize) {
        let offset = (self.offset(position) + offset) & (self.size() - 1);
        (self.at.lines.plus(offset), self.size() - offset)
    }

    /// The lines of a message that fills `capacity` bytes if they are few, and else none.
    #[cfg_attr(for_speed, inline(always))]
    pub fn few_lines_for(self, capacity: usize) -> u32 {
        let is_few = capacity <= FEW_LINES as usize * self.node.layout.line_size() - HEADER;
        match () {
            _ if capacity <= LINE_CAPACITY => 1,
            _ if is_few => self.lines_for(HEADER + capacity),
            _ => 0,
        }
    }

    /// Starts to fetch so many `lines`, from `lead` lines after `position` on.
    #[cfg_attr(for_speed, inline(always))]
    pub fn prefetch(self, position: Position, lead: u32, lines: u32, intent: Intent) {
        for line in lead..lead + lines {
            self.node.memory.prefetch(self.slot(position.plus(line * LINE)), intent);
        }
    }

    /// Flushes what the code that a handler has interrupted may be writing in this rank's ring to
    /// itself, as an invalidation may drop what was not flushed.
    #[inline]
    pub fn flush_own_lines(self) {
        let memory = self.lines();
        if memory.0.cache_line() != CacheLine::Coherent && self.at.route.peer == self.node.rank {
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

    /// A span on the timeline for a copy of `len` bytes, if that is more than a line. Dropping it ends it.
    #[inline]
    pub fn copying(self, len: usize) -> impl Drop {
        let (port, is_long) = (&self.node.port, !self.is_one_line(HEADER + len));
        is_long.then(|| port.trace(Event::Copy));
        OnDrop(move || _ = is_long.then(|| port.trace(Event::End)))
    }
}
