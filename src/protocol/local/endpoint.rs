//! An endpoint's transport: a channel for every peer and lane, and the chunks.

use core::fmt;
use core::ops::Range;

use super::table::{HoldOf, Table};
use crate::memory::data::Data;
use crate::memory::layout::{LaneId, Layout, Route};
use crate::memory::lines::Lines;
use crate::parts::chunk_pool::{ChunkPool, Vacancy};
use crate::parts::peer_state::PeerState;
use crate::parts::record::{self, Decision, Fault, Found, HEADER, Label, Place, Receipt, Record};
use crate::parts::{Channel, Ends, Node};
use crate::platform::{Location, Memory};
use crate::protocol::topology::{EndpointState, Topology};
use crate::protocol::transport::{Peers, Receive, Sent, Transmit, Transport};
use crate::{Envelope, Port, Rank, Tag};

/// The [`Platform`](crate::Platform) of a rank whose peers all share memory with it.
// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub struct Local<M: Memory, P: Port, T: Table> {
    pub(crate) node: Node<HoldOf<M, P, T>>,
    /// The peer whose health was checked last, and the count of calls that paces those checks.
    pub(super) checked: Rank,
    pub(super) calls: u8,
    /// How many halves and whole lanes are out.
    pub(super) halves: u16,
    /// What a service has asked to be run for each new incarnation of a peer, before that is greeted.
    pub(crate) on_meeting: Option<fn(&mut Self, Rank)>,
    pub(super) table: T,
    pub(super) chunks: ChunkPool,
    pub(crate) state: EndpointState,
}

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    #[inline]
    pub(crate) fn channel(&mut self, route: Route) -> &mut Channel {
        self.open(route).1
    }

    /// The node beside one channel, so that both can be used at once.
    #[inline(always)]
    pub(super) fn open(&mut self, route: Route) -> (&Node<HoldOf<M, P, T>>, &mut Channel) {
        let index = route.peer.index() * self.node.layout.lane_count() + route.lane.index();
        (&self.node, &mut self.table.channels()[index])
    }

    /// Whether a record may be sent on `route`.
    ///
    /// A peer that turns out to have answered is sent to at once: nothing would wake a sender that
    /// went to sleep on that news. One that turns out to have restarted must be reported first.
    #[inline]
    pub(super) fn is_reachable(&mut self, route: Route) -> Result<bool, Fault> {
        self.node.check_current()?;
        let before = self.channel(route).state;
        self.channel(route).check_held(Ends::SENDER)?;
        self.watch_peer(route.peer);
        Ok(self.channel(route).state.is_still_up(before))
    }

    #[inline]
    pub(super) fn find_chunk(&mut self, route: Route) -> Vacancy {
        for index in 0..self.node.layout.chunks() {
            if let free @ Vacancy::Free(_) = self.chunks.vacancy(route, &self.node.layout) {
                return free;
            }
            // A fault is reported to those who use that lane.
            _ = self.chunks.borrower(index).map(|borrower| self.receipt(borrower));
        }
        self.chunks.vacancy(route, &self.node.layout)
    }

    /// Sends a record of a message with `remaining` bytes to go, and lends the chunk that it names.
    #[inline]
    pub(super) fn send_from(
        &mut self,
        route: Route,
        label: Label,
        (place, remaining): (Place, usize),
        rest: impl Data,
    ) -> Sent {
        let (node, channel) = self.open(route);
        let position = channel.producer.position();
        let sent = channel.send(node.on(&node.outbox(route)), label, (place, remaining), rest)?;
        if let (Some(_), Place::Chunk(index)) = (sent, place) {
            self.chunks.lend(index, route, position);
        }
        Ok(sent)
    }
}

impl<M: Memory, P: Port, T: Table> Peers for Local<M, P, T> {
    #[inline]
    fn peer_state(&mut self, route: Route) -> &mut PeerState {
        &mut self.channel(route).state
    }
}

impl<M: Memory, P: Port, T: Table> Transmit for Local<M, P, T> {
    #[inline(always)]
    fn send_at_once(&mut self, route: Route, tag: Tag, data: impl Data) -> bool {
        let (node, channel) = self.open(route);
        channel.send_at_once(node.on(&node.outbox(route)), tag, data)
    }

    /// A message that one record does not hold goes through chunks, while there are any.
    fn send(&mut self, route: Route, label: Label, rest: impl Data) -> Sent {
        if !self.is_reachable(route)? {
            return Ok(None);
        }
        let (outbox, mut place) = (self.node.outbox(route), Place::Inline);
        if rest.size() > self.node.on(&outbox).capacity() {
            match self.find_chunk(route) {
                Vacancy::Free(index) => place = Place::Chunk(index),
                Vacancy::ComingBack => return Ok(None),
                Vacancy::None => {}
            }
        }
        let (node, channel) = self.open(route);
        if let Place::Chunk(index) = place {
            if channel.make_room(node.on(&outbox), HEADER)?.is_none() {
                return Ok(None);
            }
            let (chunk, piece) =
                (node.ours.plus(node.layout.chunk(index)), rest.divide(node.layout.chunk_size()).0);
            node.on(&outbox).copying(piece.size(), || {
                node.memory.put_lines(chunk, piece, node.layout.line_size())
            });
        }
        self.send_from(route, label, (place, rest.size()), rest)
    }

    fn receipt(&mut self, route: Route) -> Result<Receipt, Fault> {
        let (node, channel) = self.open(route);
        let outbox = node.outbox(route);
        let receipt = channel.receipt(node.on(&outbox))?;
        let (credit, unread) =
            (channel.producer.credit(node.on(&outbox)), channel.in_flight(node.on(&outbox)));
        self.chunks.reclaim(route, credit, unread);
        Ok(receipt)
    }

    fn cut(&mut self, route: Route) {
        let (node, channel) = self.open(route);
        channel.cut(node.on(&node.outbox(route)));
    }
}

impl<M: Memory, P: Port, T: Table> Receive for Local<M, P, T> {
    #[inline(always)]
    fn recv_at_once(
        &mut self,
        route: Route,
        into: &mut [u8],
        is_wanted: impl FnOnce(Envelope) -> bool,
    ) -> Option<Envelope> {
        let (node, channel) = self.open(route);
        channel.recv_at_once(node.on(&node.inbox(route)), route.peer, into, is_wanted)
    }

    #[inline]
    fn recv(
        &mut self,
        route: Route,
        into: &mut [u8],
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Result<Found, Fault> {
        let (node, channel) = self.open(route);
        channel.recv(node.on(&node.inbox(route)), into, decide)
    }

    fn position(&mut self, route: Route) -> Option<u16> {
        Some(self.channel(route).consumer.position().count())
    }
}

impl<M: Memory, P: Port, T: Table> Transport for Local<M, P, T> {
    #[inline]
    fn find_news(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank> {
        let is_unmarked = self.node.is_unmarked();
        peers.map(Rank).find(|&peer| {
            let (node, Channel { state, consumer, .. }) = self.open(Route { peer, lane });
            !(is_unmarked && state.is_untroubled() && consumer.position().is_open())
                || consumer.peek(node.on(&node.inbox(Route { peer, lane }))).is_some()
        })
    }

    fn has_sender_half(&mut self, route: Route) -> bool {
        self.channel(route).check_held(Ends::SENDER).is_err()
    }
}

impl<M: Memory, P: Port, T: Table> Topology for Local<M, P, T> {
    #[inline]
    fn layout(&self) -> &Layout {
        &self.node.layout
    }

    #[inline]
    fn rank(&self) -> Rank {
        self.node.rank
    }

    #[inline]
    fn ranks(&self) -> usize {
        self.node.layout.ranks()
    }

    #[inline]
    fn in_node(&self, rank: Rank) -> Option<Rank> {
        Some(rank)
    }

    #[inline]
    fn eager_limit(&self, lane: Option<LaneId>) -> usize {
        let layout = &*self.node.layout;
        let size = lane.map_or(layout.box_size(), |lane| layout.fast_box(Rank(0), lane).1);
        record::capacity(size, layout.line_size())
    }

    #[inline]
    fn state(&mut self) -> &mut EndpointState {
        &mut self.state
    }
}

impl<M: Memory, P: Port, T: Table> fmt::Debug for Local<M, P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local").field("rank", &self.node.rank).finish_non_exhaustive()
    }
}
