//! An endpoint's transport: a channel for every peer and lane, and the chunks.

use core::fmt;
use core::ops::Range;

use super::table::{ChannelTable, HoldOf};
use crate::memory::data::Data;
use crate::memory::layout::{LaneId, Layout, Route};
use crate::parts::chunk_pool::{ChunkPool, Loan};
use crate::parts::peer_state::PeerState;
use crate::parts::progress::Progress;
use crate::parts::record::{self, Decision, Fault, Label, Place, Receipt, Record};
use crate::parts::{Channel, Ends, HAS_FAST_PATH, Node};
use crate::platform::Memory;
use crate::protocol::topology::{EndpointState, Topology};
use crate::protocol::transport::{Peers, Receive, Transmit, Transport};
use crate::ring::Producer;
use crate::{Envelope, Port, Rank, Tag};

/// The [`Platform`](crate::Platform) of a rank whose peers all share memory with it.
// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub struct Local<M: Memory, P: Port, T: ChannelTable> {
    pub(crate) node: Node<HoldOf<M, P, T>>,
    /// How many halves and whole lanes are out.
    pub(super) halves: u16,
    /// The count of calls that paces the checks of peers' health, and the rank that was checked last.
    pub(super) calls: u8,
    pub(super) checked: Rank,
    /// What a service has asked to be run for each new incarnation of a peer, before that is greeted.
    pub(crate) on_meeting: Option<fn(&mut Self, Rank)>,
    /// The producer of the latest reservation as it was then, and the lines that were reserved.
    pub(super) reserved: (Producer, u32),
    pub(super) chunks: ChunkPool,
    pub(crate) state: EndpointState,
    pub(super) table: T,
}

impl<M: Memory, P: Port, T: ChannelTable> Local<M, P, T> {
    #[inline]
    pub(crate) fn channel(&mut self, route: Route) -> &mut Channel {
        self.open(route).1
    }

    /// The node beside one channel, so that both can be used at once.
    #[inline]
    #[expect(unsafe_code)]
    pub(super) fn open(&mut self, route: Route) -> (&mut Node<HoldOf<M, P, T>>, &mut Channel) {
        let index = route.lane.index() * self.node.layout.ranks() + route.peer.index();
        // SAFETY: a route is checked where it is made, and `check` has measured the table.
        (&mut self.node, unsafe { self.table.channels().get_unchecked_mut(index) })
    }

    /// Reads the credit of `route`, and takes back chunks. A peer that is gone will read none that it
    /// was lent, and the first credit of one that is new passes a whole ring.
    pub(super) fn read_credit(&mut self, route: Route) -> Result<(), Fault> {
        let (node, channel) = self.open(route);
        let freed = channel.read_credit(node.on(&node.outbox(route)));
        let lines = if channel.state.is_gone() { u16::MAX } else { freed.unwrap_or(0) };
        if cfg!(for_size) || lines > 0 {
            self.chunks.repay(route, lines);
        }
        freed.map(drop)
    }

    /// The pool's [vacancy](ChunkPool::vacancy) for `route`, whose credit has just been read.
    #[inline]
    pub(super) fn find_chunk(&mut self, route: Route) -> Option<Place> {
        for index in 0..self.node.layout.chunks() {
            let Loan { route: borrower, lines } = *self.chunks.loan(index);
            if lines > 0 && (cfg!(for_size) || borrower != route) {
                // A fault is reported to those who use that lane.
                _ = self.read_credit(borrower);
            }
        }
        self.chunks.vacancy(route, &self.node.layout)
    }

    /// It also checks on a peer, as the receives in between count nothing.
    #[cold]
    fn return_credit(&mut self, route: Route) {
        let (node, channel) = self.open(route);
        channel.return_credit(node.on(&node.inbox(route)));
        self.watch_next();
    }

    /// Sends a record of a message with `remaining` bytes to go, and lends the chunk that it names.
    #[inline]
    pub(super) fn send_from(
        &mut self,
        route: Route,
        label: Label,
        (place, remaining): (Place, usize),
        rest: impl Data,
    ) -> Option<u32> {
        let (node, channel) = self.open(route);
        let outbox = node.outbox(route);
        let sent = channel.send(node.on(&outbox), label, (place, remaining), rest)?;
        if let Some(index) = place.chunk() {
            let lines = channel.in_flight(node.on(&outbox));
            self.chunks.lend(index, route, lines);
        }
        Some(sent)
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Peers for Local<M, P, T> {
    #[inline]
    fn peer_state(&mut self, route: Route) -> &mut PeerState {
        &mut self.channel(route).state
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Transmit for Local<M, P, T> {
    #[cfg_attr(for_speed, inline(always))]
    fn send_at_once(&mut self, route: Route, tag: Tag, data: impl Data) -> bool {
        let (node, channel) = self.open(route);
        let is_sent = HAS_FAST_PATH
            && channel.may_send(node, node.mpb(route.peer))
            && channel.send_at_once(node.on(&node.outbox(route)), tag, data);
        if is_sent && channel.expects_credit(node.on(&node.outbox(route)), data.size()) {
            // The next send reports any fault.
            _ = self.read_credit(route);
        } else if HAS_FAST_PATH && !is_sent {
            self.make_check_due();
        }
        is_sent
    }

    /// A message that one record does not hold goes through chunks, while there are any.
    #[inline]
    fn send(&mut self, route: Route, label: Label, rest: impl Data) -> Option<u32> {
        if !self.channel(route).state.is_up() {
            return None;
        }
        let is_long = rest.size() > self.eager_limit(Some(route.lane));
        let place = if is_long { self.find_chunk(route)? } else { Place::INLINE };
        self.send_from(route, label, (place, rest.size()), rest)
    }

    #[inline]
    fn refresh(&mut self, route: Route) -> Result<(), Fault> {
        self.watch_peer(route.peer);
        self.read_credit(route)
    }

    #[inline]
    fn receipt(&mut self, route: Route) -> Receipt {
        let (node, channel) = self.open(route);
        channel.receipt(node.on(&node.outbox(route)))
    }

    #[inline]
    fn cut(&mut self, route: Route) {
        let (node, channel) = self.open(route);
        channel.cut(node.on(&node.outbox(route)));
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Receive for Local<M, P, T> {
    #[cfg_attr(for_speed, inline(always))]
    fn recv_at_once(
        &mut self,
        route: Route,
        into: &mut [u8],
        is_wanted: impl FnOnce(Envelope) -> bool,
        is_waiting: bool,
    ) -> Progress<Envelope> {
        let (node, channel) = self.open(route);
        if !(HAS_FAST_PATH && channel.is_well(node)) {
            return Progress::Advanced;
        }
        let inbox = node.inbox(route);
        let progress =
            channel.recv_at_once(node.on(&inbox), route.peer, into, is_wanted, is_waiting);
        if let (true, Progress::Done(Envelope { len, .. })) = (is_waiting, progress) {
            channel.prepare_reply(node.on(&node.outbox(route)), len);
            if channel.is_credit_due() {
                self.return_credit(route);
            }
        }
        progress
    }

    #[cfg_attr(for_size, inline(always))]
    fn head(&mut self, route: Route) -> Result<Record, Fault> {
        let (node, channel) = self.open(route);
        channel.head(node.on(&node.inbox(route)))
    }

    #[inline]
    fn pass(&mut self, route: Route, record: &Record, decision: Decision, into: &mut [u8]) -> bool {
        let (node, channel) = self.open(route);
        if HAS_FAST_PATH && record.label.is_first() {
            channel.prepare_reply(node.on(&node.outbox(route)), record.len);
        }
        channel.pass(node.on(&node.inbox(route)), record, decision, into)
    }

    #[inline]
    fn end_turn(&mut self, route: Route) {
        self.pass_turn(route);
    }

    fn position(&mut self, route: Route) -> Option<u16> {
        Some(self.channel(route).consumer.position().count())
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Transport for Local<M, P, T> {
    #[inline]
    fn find_news(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank> {
        let is_unmarked = self.node.is_unmarked();
        peers.map(Rank).find(|&peer| {
            let (node, Channel { state, consumer, .. }) = self.open(Route { peer, lane });
            !(is_unmarked && state.is_untroubled() && consumer.position().is_open())
                || consumer.is_full(node.on(&node.inbox(Route { peer, lane })))
        })
    }

    fn has_sender_half(&mut self, route: Route) -> bool {
        self.channel(route).check_held(Ends::SENDER).is_err()
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Topology for Local<M, P, T> {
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
        let depth = lane.map_or(layout.box_depth(), |lane| layout.fast_box(Rank(0), lane).1 + 1);
        record::capacity(depth, layout.line_size())
    }

    #[inline]
    fn state(&mut self) -> &mut EndpointState {
        &mut self.state
    }
}

impl<M: Memory, P: Port, T: ChannelTable> fmt::Debug for Local<M, P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local").field("rank", &self.node.rank).finish_non_exhaustive()
    }
}
