//! One user lane to and from every rank, taken out of an endpoint for the doorbell's handler.
//!
//! Like a half, it has a node of its own, and watches its peers by itself. Each of its rings always
//! says *waiting*, so a sender notifies it only for the first record after a credit. One signal,
//! *muted*, overrides them all while this rank drains an inbox or wants no interrupts.

use core::mem::MaybeUninit;

use super::attach::mark;
use super::endpoint::Local;
use super::peers::Peers;
use super::table::{ChannelTable, HoldOf};
use crate::memory::header::{Phase, Presence};
use crate::memory::layout::{LaneId, Route};
use crate::memory::region::fill;
use crate::parts::node::{Hold, LocationOf};
use crate::parts::peer_state::PeerState;
use crate::parts::{Channel, Ends, FastBox, HAS_FAST_PATH, LaneRing, Node};
use crate::platform::Memory;
use crate::ring::{Ring, Signals};
use crate::{Exit, Port, Rank};

/// What the lane's holder keeps for each peer. `L` is a place in the MPBs.
pub(crate) trait PerPeer<L> {
    /// The directions that are taken. The other stays the endpoint's.
    const ENDS: Ends;

    fn new(anywhere: L) -> Self;

    /// Comes when the peer has restarted.
    fn reset(&mut self) {}
}

// Here and below in this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub(crate) struct Peer<H: Hold, X> {
    pub channel: Channel,
    pub inbox: FastBox<LocationOf<H>>,
    pub outbox: FastBox<LocationOf<H>>,
    pub user: X,
}

type Unfilled<H, X> = [MaybeUninit<Peer<H, X>>];

impl<H: Hold, X: PerPeer<LocationOf<H>>> Peer<H, X> {
    /// Brings what is known of the peer up to date, and says if it can be sent to.
    #[inline]
    pub fn watch(&mut self, node: &mut Node<H>) -> bool {
        HAS_FAST_PATH
            && self.channel.is_unchanged(node, self.inbox.theirs)
            && self.channel.state.is_up()
            || self.meet(node)
    }

    #[cold]
    fn meet(&mut self, node: &mut Node<H>) -> bool {
        let session = self.channel.state.session;
        node.watch(self.inbox.route, &mut self.channel);
        if self.channel.state.session != session {
            self.user.reset();
        }
        self.channel.state.is_up()
    }

    #[inline]
    pub fn has_record(&self, node: &Node<H>) -> bool {
        self.channel.consumer.is_full(node.on(&self.inbox))
    }
}

#[repr(C)]
pub(crate) struct WholeLane<H: Hold, X, const RANKS: usize> {
    pub is_enabled: bool,
    /// What that was before the first of the calls of `serving` that are under way, and their number.
    pub was_enabled: bool,
    pub servers: u16,
    /// The callers that may be asleep. They want the doorbell even while delivery is disabled.
    pub sleepers: u16,
    /// The sender whose turn is next.
    turn: Rank,
    pub node: Node<H>,
    /// Those past the job's ranks repeat this rank, and hold no end.
    pub peers: Peers<Peer<H, X>, RANKS>,
}

impl<H: Hold, X: PerPeer<LocationOf<H>>, const RANKS: usize> WholeLane<H, X, RANKS> {
    #[inline]
    fn new(node: Node<H>, peers: Peers<Peer<H, X>, RANKS>) -> Self {
        WholeLane {
            is_enabled: false,
            was_enabled: false,
            servers: 0,
            sleepers: 0,
            turn: Rank(0),
            node,
            peers,
        }
    }

    #[inline]
    pub fn ranks(&self) -> usize {
        self.node.layout.ranks().min(self.peers.len())
    }

    /// The node beside one peer, so that both can be used at once.
    #[inline]
    pub fn open(&mut self, rank: Rank) -> (&mut Node<H>, &mut Peer<H, X>) {
        (&mut self.node, &mut self.peers[rank.index()])
    }

    /// The node beside all peers.
    #[inline]
    pub fn open_all(&mut self) -> (&mut Node<H>, &mut [Peer<H, X>]) {
        let ranks = self.ranks();
        (&mut self.node, &mut self.peers[..ranks])
    }

    #[inline]
    pub fn peer_state(&mut self, rank: Rank) -> &mut PeerState {
        &mut self.peers[rank.index()].channel.state
    }

    /// The channel of `rank`, and the ring from it.
    #[inline]
    pub fn from(&mut self, rank: Rank) -> (&mut Channel, LaneRing<'_, H>) {
        let peer = &mut self.peers[rank.index()];
        (&mut peer.channel, self.node.on(&peer.inbox))
    }

    #[inline]
    pub fn has_record(&self, rank: Rank) -> bool {
        self.peers[rank.index()].has_record(&self.node)
    }

    /// Comes first after any other code has run on this core, and says if this rank has yet to end.
    #[inline]
    pub fn enter(&self) -> bool {
        self.flush_own_lines();
        self.node.is_unmarked()
    }

    #[inline]
    pub fn flush_own_lines(&self) {
        if let Some(own) = self.peers.get(self.node.rank.index()) {
            self.node.on(&own.inbox).flush_own_lines();
        }
    }

    /// Whether this rank has left in good order and not returned, so that what was sent to it before
    /// can still be served.
    pub fn has_left(&self) -> bool {
        let presence = Presence::own(&self.node.memory, self.node.ours);
        presence.in_phase(presence.phase()) == self.node.presence.in_phase(Phase::Left)
    }

    /// Tells all ranks that this one has failed.
    #[cold]
    pub fn fail(&mut self) {
        let Node { memory, layout, port, rank, .. } = &self.node;
        if self.enter() || self.has_left() {
            mark(memory, layout.geometry(), *rank, port, Exit::Failed);
        }
    }

    /// Sends this rank's own doorbell if anybody listens, for what a drain has left.
    pub fn come_back(&mut self) {
        if self.wants_doorbell() {
            self.node.port.ring(self.node.rank);
        }
    }

    #[inline]
    fn wants_doorbell(&self) -> bool {
        self.is_enabled || self.sleepers > 0
    }

    /// Counts a caller that may go to sleep, or one that has woken. Look once more before sleeping.
    pub fn set_asleep(&mut self, is_asleep: bool) {
        self.sleepers = self.sleepers.saturating_add_signed(if is_asleep { 1 } else { -1 });
        if is_asleep || !self.wants_doorbell() {
            self.listen();
        }
    }

    /// Mutes the lane unless anybody wants the doorbell. Look at each ring once more afterwards.
    pub fn listen(&mut self) {
        if self.enter() {
            self.set_muted(!self.wants_doorbell());
        }
    }

    /// Says if that is a change.
    #[inline]
    pub fn set_muted(&mut self, is_muted: bool) -> bool {
        let (channel, ring) = self.from(self.node.rank);
        let has_changed = channel.consumer.set(Signals::MUTED, is_muted) != is_muted;
        if has_changed {
            channel.consumer.write_signals(ring);
            if !is_muted {
                self.give_all_credit();
                self.node.lines().signal_before_poll();
            }
        }
        has_changed
    }

    /// Gives the credit that was held back, and says if a record has come meanwhile with no doorbell.
    pub fn give_all_credit(&mut self) -> bool {
        let ((node, peers), mut has_more) = (self.open_all(), false);
        for peer in peers.iter_mut().filter(|peer| peer.channel.consumer.owes_credit()) {
            // A sender that had no room reads this credit first, and so knows to notify.
            let was_full = peer.channel.consumer.owed() >= node.on(&peer.inbox).lap();
            peer.channel.give_credit(node.on(&peer.inbox));
            has_more = has_more || !was_full && peer.has_record(node);
        }
        has_more
    }

    /// What `take` finds for the next rank in turn for which it finds anything. If there is none, it
    /// listens and looks once again, so that each record is either seen or notifies.
    #[inline]
    pub fn next<T>(&mut self, mut take: impl FnMut(&mut Self, Rank) -> Option<T>) -> Option<T> {
        self.enter().then_some(())?;
        loop {
            for _ in 0..self.ranks() {
                let rank = self.turn;
                self.turn = rank.next(self.ranks());
                self.peers[rank.index()].watch(&mut self.node);
                if let Some(found) = take(self, rank) {
                    return Some(found);
                }
            }
            (self.wants_doorbell() && self.set_muted(false)).then_some(())?;
        }
    }
}

impl<M: Memory + Clone, P: Port + Clone, T: ChannelTable> Local<M, P, T> {
    /// Takes `lane`, muted. Each of its routes [is free](Self::check_free), and `RANKS` is enough.
    #[cfg_attr(any(for_size, for_speed), inline(always))]
    #[expect(unsafe_code)]
    pub(crate) fn take_lane<X: PerPeer<M::Location>, const RANKS: usize>(
        &mut self,
        lane: LaneId,
    ) -> WholeLane<HoldOf<M, P, T>, X, RANKS> {
        // Filled by a call, which the compiler can have write to where the lane will end up.
        let mut peers = MaybeUninit::uninit();
        self.take_peers::<X>(lane, Peers::room(&mut peers));
        // SAFETY: each has been written, and a job has at least one rank.
        WholeLane::new(self.node.share(), unsafe { peers.as_ptr().read() })
    }

    /// As `take_lane`, with the peers in `room`, unless that is too small.
    #[expect(unsafe_code)]
    pub(crate) fn take_lane_into<X: PerPeer<M::Location>>(
        &mut self,
        lane: LaneId,
        room: &'static mut [MaybeUninit<u8>],
    ) -> Option<WholeLane<HoldOf<M, P, T>, X, 0>> {
        let peers = fill(&mut &mut *room, self.node.layout.ranks(), MaybeUninit::uninit)?;
        self.take_peers::<X>(lane, peers);
        // SAFETY: each has been written, and the room is lent for good.
        Some(WholeLane::new(self.node.share(), unsafe { Peers::lent(peers.assume_init_mut()) }))
    }

    #[inline(never)]
    fn take_peers<X: PerPeer<M::Location>>(
        &mut self,
        lane: LaneId,
        peers: &mut Unfilled<HoldOf<M, P, T>, X>,
    ) {
        self.halves += 1;
        for (index, place) in peers.iter_mut().enumerate() {
            let peer =
                if index < self.node.layout.ranks() { Rank(index as u8) } else { self.node.rank };
            let route = Route { peer, lane };
            let (node, ours) = self.open(route);
            let Peer { channel, inbox, .. } = place.write(Peer {
                channel: ours.take(X::ENDS),
                inbox: node.inbox(route),
                outbox: node.outbox(route),
                user: X::new(node.ours),
            });
            channel.consumer.set(Signals::WAITING, true);
            channel.consumer.set(Signals::MUTED, peer == node.rank);
            let was_busy = channel.stop_being_busy(node.on(inbox));
            if channel.consumer.position().is_open() {
                channel.give_credit(node.on(inbox));
            }
            node.fence_before_sleep(was_busy);
        }
    }

    /// Says whether `whole` was taken from this incarnation. If so, it must not be used again.
    pub(crate) fn restore_lane<X: PerPeer<M::Location>, const RANKS: usize>(
        &mut self,
        whole: &mut WholeLane<HoldOf<M, P, T>, X, RANKS>,
    ) -> bool {
        let (node, peers) = whole.open_all();
        let is_ours = self.node.is_same(node)
            && peers.iter().all(|it| self.channel(it.inbox.route).check_held(X::ENDS).is_err());
        if is_ours {
            peers.iter_mut().for_each(|it| self.restore(it.inbox.route, &mut it.channel, X::ENDS));
            self.halves -= 1;
        }
        is_ours
    }
}
