//! An endpoint's transport: a ring to and from every peer on every lane, and the chunks.

use core::fmt;
use core::ops::Range;

use super::node::Node;
use super::table::{Channel, LayoutOf, Table};
use crate::memory::data::Data;
use crate::memory::flags::Session;
use crate::memory::layout::{LaneId, Layout, Ring, Route};
use crate::memory::lines::Lines;
use crate::parts::chunk_pool::{ChunkName, ChunkPool, Vacancy};
use crate::parts::peer_state::PeerState;
use crate::parts::record;
use crate::platform::Memory;
use crate::protocol::topology::{EndpointState, Topology};
use crate::protocol::transport::{
    Decision, Fault, Found, Label, Path, Peers, Place, Receipt, Receive, Record, Sent, Transmit,
    Transport,
};
use crate::trace::Event;
use crate::{Port, Rank};

/// The [`Platform`](crate::Platform) of a rank whose peers all share memory with it.
// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub struct Local<M: Memory, P: Port, T: Table> {
    pub(super) node: Node<M, P, LayoutOf<T>>,
    pub(super) table: T,
    /// How many halves are out.
    pub(super) halves: u32,
    pub(super) chunks: ChunkPool,
    pub(super) state: EndpointState,
    pub(super) last_sent: LastSent,
}

/// Where a rank last sent, and for how many more polls it expects to send there again.
pub(super) struct LastSent(Route, u8);

impl LastSent {
    pub const NOWHERE: LastSent = LastSent(Route { peer: Rank(0), lane: LaneId::FIRST }, 0);
    /// A round trip between the most distant cores takes fewer.
    const POLLS: u8 = 32;
}

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    #[inline(always)]
    pub(super) fn channel(&mut self, route: Route) -> &mut Channel {
        self.open(route).1
    }

    /// The node beside one channel, so that both can be used at once.
    #[inline(always)]
    pub(super) fn open(&mut self, route: Route) -> (&mut Node<M, P, LayoutOf<T>>, &mut Channel) {
        let index = self.node.layout.channel(route.peer, route.lane);
        (&mut self.node, &mut self.table.channels()[index])
    }

    /// The fast path of a message that one line does not hold.
    #[inline(never)]
    fn send_lines(&mut self, route: Route, label: Label, data: impl Data) -> bool {
        let ring = self.node.outbox(route);
        let (node, Channel { peer, sender, .. }) = self.open(route);
        node.send_lines((route, peer, sender), &ring, label, data)
    }

    /// Sends as much of `rest` as one record carries: in the ring if all fits, or else in a chunk.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn send_record(&mut self, route: Route, mut label: Label, rest: impl Data) -> Sent {
        let ring = self.node.outbox(route);
        if !self.is_reachable(route)? {
            return Ok(None);
        }
        let (mut piece, mut place) = (rest.divide(ring.capacity()).0, Place::Inline);
        let mut lines = ring.lines_for(piece.size());
        if piece.size() < rest.size() {
            // Prompt credit keeps the pipeline full.
            label.wants_receipt = true;
            match self.find_chunk(route) {
                Vacancy::Free(index) => {
                    piece = rest.divide(self.node.layout.chunk_size()).0;
                    (place, lines) = (Place::Chunk(index), 1);
                }
                Vacancy::ComingBack => return Ok(None),
                Vacancy::None => {}
            }
        }
        if !self.make_room(route, lines)? {
            return Ok(None);
        }
        let (header, len) = (label.header(place, rest.size()), piece.size());
        if let Place::Chunk(index) = place {
            let Node { memory, layout, .. } = &self.node;
            let chunk = layout.chunk(self.node.rank(), index.into());
            self.node.copying(
                &ring,
                len,
                #[inline(always)]
                || memory.put_lines(chunk, piece, layout.line_size()),
            );
            self.lend_chunk(route, &ring, ChunkName { index, len });
            piece = piece.divide(0).0;
        }
        let (node, channel) = self.open(route);
        node.publish((route, &ring), &mut channel.sender, header, lines, piece);
        Ok(Some(len as u32))
    }

    /// Lends a chunk that has been filled to the next record, for which there is room.
    #[inline(always)]
    pub(super) fn lend_chunk(&mut self, route: Route, ring: &Ring, name: ChunkName) {
        let sender = self.channel(route).sender;
        sender.name_chunk(&self.node.memory, ring, name.to_word());
        self.chunks.lend(name.index, route, sender.position());
    }

    /// Whether a record may be sent on `route`.
    ///
    /// A peer that turns out to have answered is sent to at once: nothing would wake a sender that
    /// went to sleep on that news. One that turns out to have restarted must be reported first.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn is_reachable(&mut self, route: Route) -> Result<bool, Fault> {
        let (node, channel) = self.open(route);
        node.check_current()?;
        if channel.is_sender_taken {
            return Err(Fault::Taken);
        }
        if Path::HAS_FAST && channel.peer.is_reachable(&node.memory, route.peer) {
            return Ok(true);
        }
        let epoch = channel.peer.state.epoch();
        self.watch_peer(route.peer);
        let (node, Channel { peer, .. }) = self.open(route);
        Ok(peer.state.epoch() == epoch && peer.is_reachable(&node.memory, route.peer))
    }

    /// Says whether a record of `lines` lines can be written now.
    #[inline(always)]
    pub(super) fn make_room(&mut self, route: Route, lines: u16) -> Result<bool, Fault> {
        if !self.channel(route).sender.has_room(lines) {
            self.receipt(route)?;
        }
        let has_room = self.channel(route).sender.has_room(lines);
        if !has_room {
            self.node.port.trace(Event::Full(route.peer));
        }
        Ok(has_room)
    }

    #[inline]
    pub(super) fn find_chunk(&mut self, route: Route) -> Vacancy {
        if Path::HAS_FAST
            && let free @ Vacancy::Free(_) = self.chunks.vacancy(route, &self.node.layout)
        {
            return free;
        }
        for index in 0..self.node.layout.chunks() {
            if let Some(borrower) = self.chunks.borrower(index) {
                // A fault is reported to those who use that lane.
                _ = self.receipt(borrower);
            }
        }
        self.chunks.vacancy(route, &self.node.layout)
    }

    /// A rank that has sent and now waits is likely to send the same way next. The peer's polls keep
    /// taking that line, so each of this rank's claims it again. The claim then overlaps the arrival
    /// of the message, and need not follow it.
    #[inline(always)]
    pub(super) fn prepare_reply(&mut self) {
        if Path::HAS_FAST
            && let LastSent(route, polls @ 1..) = self.last_sent
        {
            self.last_sent.1 = polls - 1;
            let ring = self.node.outbox(route);
            let (node, channel) = self.open(route);
            if node.check_current().is_ok() {
                channel.sender.claim(&node.memory, &ring, 0, 1);
            }
        }
    }
}

impl<M: Memory, P: Port, T: Table> Peers for Local<M, P, T> {
    #[inline(always)]
    fn peer_state(&mut self, route: Route) -> &mut PeerState {
        &mut self.channel(route).peer.state
    }
}

impl<M: Memory, P: Port, T: Table> Transmit for Local<M, P, T> {
    #[inline(always)]
    fn send(&mut self, route: Route, label: Label, rest: impl Data, path: Path) -> Sent {
        let (node, Channel { peer, sender, .. }) = self.open(route);
        let is_sent = Path::HAS_FAST
            && if node.outbox(route).fits_line(rest.size()) {
                node.send_whole(
                    (route, peer, sender),
                    #[inline(always)]
                    || node.outbox(route),
                    label,
                    (rest, 1),
                )
            } else {
                self.send_lines(route, label, rest)
            };
        if is_sent {
            self.last_sent = LastSent(route, LastSent::POLLS);
        }
        if is_sent || path == Path::Fast {
            return Ok(is_sent.then_some(rest.size() as u32));
        }
        self.send_record(route, label, rest)
    }

    #[inline(never)]
    fn receipt(&mut self, route: Route) -> Result<Receipt, Fault> {
        let (node, Channel { peer, sender, .. }) = self.open(route);
        let receipt = node.read_credit(route, peer, sender)?;
        let ring = node.outbox(route);
        let (credit, unread) = (sender.credit(&ring), sender.in_flight(&ring));
        self.chunks.reclaim(route, credit, unread);
        Ok(receipt)
    }

    fn cut(&mut self, route: Route) {
        let (node, channel) = self.open(route);
        node.cut(route, &channel.sender);
    }
}

impl<M: Memory, P: Port, T: Table> Receive for Local<M, P, T> {
    fn position(&mut self, route: Route) -> Option<u16> {
        Some(self.channel(route).receiver.position().to_word() as u16)
    }

    #[inline(always)]
    fn recv(
        &mut self,
        route: Route,
        into: &mut [u8],
        path: Path,
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Result<Found, Fault> {
        let ring = self.node.inbox(route);
        let (node, channel) = self.open(route);
        if !channel.receiver.is_open() {
            core::hint::cold_path();
            node.check_current()?;
            return if channel.is_receiver_taken { Err(Fault::Taken) } else { Ok(Found::Nothing) };
        }
        if path == Path::Fast || !Path::HAS_FAST {
            return node.recv((route, &ring), &mut channel.receiver, (into, path), decide);
        }
        let found = node.read(&ring, &mut channel.receiver, into, decide)?;
        // This comes before any credit, whose fence would wait for it otherwise. After a longer record,
        // the peer's polling would take the line back before the reply.
        if matches!(found, Found::Record(record, _) if ring.fits_line(record.len)) {
            self.prepare_reply();
        }
        let (node, channel) = self.open(route);
        node.pass((route, &ring), &mut channel.receiver, found);
        Ok(found)
    }
}

impl<M: Memory, P: Port, T: Table> Transport for Local<M, P, T> {
    #[inline]
    fn find_news(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank> {
        let (layout, me) = (&*self.node.layout, self.node.rank());
        let (channels, ours) = (self.table.channels(), self.node.memory.focus(me));
        // Where code is dear, each rank gets the closer look.
        let is_usual = Path::HAS_FAST && self.node.membership.is_current(&ours);
        let (first, mut ring) = (Rank(peers.start), layout.ring(me, Rank(peers.start), lane));
        let mut channels = channels[layout.channel(first, lane)..].iter().take(peers.len());
        let has_news = |Channel { peer, receiver, .. }: &Channel| {
            let is_quiet = is_usual
                && peer.state.is_untroubled()
                && receiver.is_open()
                && !receiver.has_record(&ours, &ring);
            // A lane's boxes follow one another.
            ring.lines = ring.lines.plus(ring.mask as usize + 1);
            !is_quiet
        };
        channels.position(has_news).map(|index| Rank(first.0 + index as u8))
    }

    #[inline(always)]
    fn surely_has_record(&mut self, route: Route) -> bool {
        let ring = self.node.inbox(route);
        let (node, Channel { peer, receiver, .. }) = self.open(route);
        Path::HAS_FAST
            && peer.state.is_untroubled()
            && receiver.is_open()
            && receiver.has_record(&node.memory, &ring)
    }

    fn session(&mut self, peer: Rank) -> Session {
        // The membership forgets its incarnation when this rank leaves.
        let own = self.peer(self.node.rank()).incarnation();
        Session::between(own, self.peer(peer).incarnation())
    }

    fn has_sender_half(&mut self, route: Route) -> bool {
        self.channel(route).is_sender_taken
    }
}

impl<M: Memory, P: Port, T: Table> Topology for Local<M, P, T> {
    #[inline(always)]
    fn layout(&self) -> &Layout {
        &self.node.layout
    }

    #[inline(always)]
    fn rank(&self) -> Rank {
        self.node.rank()
    }

    #[inline(always)]
    fn ranks(&self) -> usize {
        self.node.layout.ranks()
    }

    #[inline(always)]
    fn in_node(&self, rank: Rank) -> Option<Rank> {
        Some(rank)
    }

    #[inline]
    fn eager_limit(&self, lane: Option<LaneId>) -> usize {
        let layout = &*self.node.layout;
        let depth =
            lane.map_or(layout.box_depth(), |lane| layout.ring(Rank(0), Rank(0), lane).depth);
        record::capacity(depth, layout.line_size())
    }

    #[inline(always)]
    fn state(&mut self) -> &mut EndpointState {
        &mut self.state
    }
}

impl<M: Memory, P: Port, T: Table> fmt::Debug for Local<M, P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local").field("rank", &self.node.rank()).finish_non_exhaustive()
    }
}
