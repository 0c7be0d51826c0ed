//! One user lane to and from every rank, taken out of an endpoint for the doorbell's handler.
//!
//! Like a half, it has a node of its own, and watches its peers by itself. Each of its rings always
//! says *waiting*, so a sender notifies it only for the first record after a credit. One signal,
//! *muted*, overrides them all while this rank drains an inbox or wants no interrupts.

use super::attach::mark;
use super::endpoint::Local;
use super::table::{HoldOf, Table};
use crate::memory::header::{Phase, Presence};
use crate::memory::layout::{LaneId, Route};
use crate::parts::node::{Hold, LocationOf};
use crate::parts::peer_state::PeerState;
use crate::parts::record::Fault;
use crate::parts::{Channel, Ends, FastBox, LaneRing, Node};
use crate::platform::Memory;
use crate::ring::{Position, Ring, Signals};
use crate::{Exit, Port, Rank};

/// What the lane's holder keeps for each peer.
pub(crate) trait PerPeer: Copy + Send {
    /// The value for a peer that is new.
    const NEW: Self;
    /// The directions that are taken. The other stays the endpoint's.
    const ENDS: Ends;

    /// Comes when the peer has restarted.
    fn reset(&mut self) {
        *self = Self::NEW;
    }

    /// Whether it waits for something that a drain may find has come.
    fn is_waiting(&self) -> bool {
        false
    }
}

#[repr(C)]
pub(crate) struct Peer<L, X> {
    pub channel: Channel,
    /// The line that the inbox is to fill next, for a holder that keeps track of it.
    pub head: L,
    pub inbox: FastBox<L>,
    pub outbox: FastBox<L>,
    pub user: X,
}

// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub(crate) struct WholeLane<H: Hold, X, const RANKS: usize> {
    pub node: Node<H>,
    /// What the flag of this rank's ring to itself says.
    is_muted: bool,
    /// Fills the gap, which would make the compiler keep a second copy of `peers` on the stack.
    padding: [u8; align_of::<usize>() - 1],
    /// Those past the job's ranks hold no end.
    pub peers: [Peer<LocationOf<H>, X>; RANKS],
}

impl<H: Hold, X: PerPeer, const RANKS: usize> WholeLane<H, X, RANKS> {
    #[inline]
    pub fn ranks(&self) -> usize {
        self.node.layout.ranks().min(RANKS)
    }

    #[inline]
    pub fn peer_state(&mut self, rank: Rank) -> &mut PeerState {
        &mut self.peers[rank.index()].channel.state
    }

    #[inline]
    pub fn user(&mut self, rank: Rank) -> &mut X {
        &mut self.peers[rank.index()].user
    }

    /// Whether `rank` has attached, and not ended. It may have yet to answer this rank.
    #[inline]
    pub fn is_present(&mut self, rank: Rank) -> bool {
        self.watch(rank) || self.peer_state(rank).is_present()
    }

    /// The node beside one peer, so that both can be used at once.
    #[inline]
    pub fn open(&mut self, rank: Rank) -> (&Node<H>, &mut Peer<LocationOf<H>, X>) {
        self.open_at(rank.index())
    }

    #[inline]
    pub fn open_at(&mut self, index: usize) -> (&Node<H>, &mut Peer<LocationOf<H>, X>) {
        (&self.node, &mut self.peers[index])
    }

    /// The channel of `rank`, and the ring from it.
    #[inline]
    pub fn from(&mut self, rank: Rank) -> (&mut Channel, LaneRing<'_, H>) {
        let peer = &mut self.peers[rank.index()];
        (&mut peer.channel, self.node.on(&peer.inbox))
    }

    /// The channel of `rank`, and the ring to it.
    #[inline]
    pub fn to(&mut self, rank: Rank) -> (&mut Channel, LaneRing<'_, H>) {
        let peer = &mut self.peers[rank.index()];
        (&mut peer.channel, self.node.on(&peer.outbox))
    }

    /// Comes first after any other code has run on this core, and fails once this rank has ended.
    #[inline]
    pub fn enter(&self) -> Result<(), Fault> {
        self.peers
            .get(self.node.rank.index())
            .inspect(|own| self.node.on(&own.inbox).flush_own_lines());
        if self.node.is_unmarked() { Ok(()) } else { Err(Fault::Detached) }
    }

    /// Whether this rank has left in good order and not returned, so that what was sent to it before
    /// can still be served.
    #[cold]
    pub fn has_left(&self) -> bool {
        let presence = Presence::own(&self.node.memory, self.node.ours);
        presence.incarnation() == self.node.incarnation() && presence.phase() == Phase::Left
    }

    /// Brings what is known of `rank` up to date, and says if it can be sent to.
    #[inline]
    pub fn watch(&mut self, rank: Rank) -> bool {
        let (channel, ring) = self.from(rank);
        channel.is_reachable(ring) || self.meet(rank)
    }

    #[cold]
    fn meet(&mut self, rank: Rank) -> bool {
        let Peer { channel, inbox, user, .. } = &mut self.peers[rank.index()];
        let is_muted = self.is_muted && rank == self.node.rank;
        self.node.watch(inbox.route, channel, |node, channel| {
            user.reset();
            ask_for_records(channel, node.on(inbox), is_muted);
        });
        channel.state.is_up()
    }

    #[inline]
    pub fn has_record(&mut self, rank: Rank) -> bool {
        let (channel, ring) = self.from(rank);
        channel.consumer.is_full(ring)
    }

    /// Asks all senders not to notify this rank.
    #[inline]
    pub fn mute(&mut self) {
        if !self.is_muted {
            self.set_muted(true);
        }
    }

    /// Asks each sender to notify this rank of its next record, and says if that is a change. If so,
    /// look at each ring once more.
    #[inline]
    pub fn unmute(&mut self) -> bool {
        let was_muted = self.is_muted;
        if was_muted {
            self.give_all_credit();
            self.set_muted(false);
        }
        was_muted
    }

    fn give_all_credit(&mut self) {
        for Peer { channel, inbox, .. } in self.peers.iter_mut().take(self.node.layout.ranks()) {
            if channel.consumer.owes_credit() {
                channel.give_credit(self.node.on(inbox));
            }
        }
    }

    fn set_muted(&mut self, is_muted: bool) {
        self.is_muted = is_muted;
        let (channel, ring) = self.from(self.node.rank);
        channel.consumer.set(Signals::MUTED, is_muted);
        channel.consumer.write_signals(ring);
        if !is_muted {
            self.node.lines().signal_before_poll();
        }
    }

    /// Tells all ranks that this one has failed.
    #[cold]
    pub fn fail(&self) {
        let Node { memory, layout, port, rank, .. } = &self.node;
        if self.enter().is_ok() || self.has_left() {
            mark(memory, layout.geometry(), *rank, port, Exit::Failed);
        }
    }
}

/// Puts the signals of a ring as they are for as long as its lane is taken.
fn ask_for_records<H: Hold>(channel: &mut Channel, ring: LaneRing<'_, H>, is_muted: bool) {
    channel.consumer.set(Signals::WAITING, true);
    channel.consumer.set(Signals::MUTED, is_muted);
    ring.node.fence_before_sleep(channel.rest(ring));
}

impl<M: Memory + Clone, P: Port + Clone, T: Table> Local<M, P, T> {
    /// Takes `lane`, muted. Each of its routes [is free](Self::is_free), and `RANKS` is enough.
    #[inline]
    pub(crate) fn take_lane<X: PerPeer, const RANKS: usize>(
        &mut self,
        lane: LaneId,
    ) -> WholeLane<HoldOf<M, P, T>, X, RANKS> {
        self.halves += 1;
        let peers = core::array::from_fn(|index| {
            let last = self.node.layout.ranks() - 1;
            let route = Route { peer: Rank(index.min(last) as u8), lane };
            let (node, ours) = self.open(route);
            let (mut channel, inbox) = (ours.take(X::ENDS), node.inbox(route));
            ask_for_records(&mut channel, node.on(&inbox), route.peer == node.rank);
            Peer {
                channel,
                head: node.on(&inbox).slot(Position::ZERO),
                inbox,
                outbox: node.outbox(route),
                user: X::NEW,
            }
        });
        WholeLane { node: self.node.share(), is_muted: true, padding: [0; _], peers }
    }

    /// Says whether `whole` was taken from this incarnation. If so, it must not be used again.
    pub(crate) fn restore_lane<X: PerPeer, const RANKS: usize>(
        &mut self,
        whole: &mut WholeLane<HoldOf<M, P, T>, X, RANKS>,
    ) -> bool {
        let is_ours = self.node.is_same(&whole.node)
            && whole
                .peers
                .iter()
                .all(|it| self.channel(it.inbox.route).check_held(X::ENDS).is_err());
        if is_ours {
            for peer in whole.peers.iter_mut().take(self.node.layout.ranks()) {
                self.restore(peer.inbox.route, &mut peer.channel, X::ENDS);
            }
            self.halves -= 1;
        }
        is_ours
    }
}
