//! How an endpoint hears of its peers, and asks them for the doorbell.

use super::rings::Local;
use super::table::Table;
use crate::memory::flags::{Position, Signals};
use crate::memory::header::Rest;
use crate::memory::layout::{LaneId, Route};
use crate::parts::membership::Peer;
use crate::parts::notifier;
use crate::parts::ring_sender::RingSender;
use crate::platform::Memory;
use crate::protocol::events::Events;
use crate::protocol::transport::Path;
use crate::{Port, Rank, Source, Wait};

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    /// What is known of `rank`. All its lanes know the same, but for what their users were told.
    #[inline(always)]
    pub(super) fn peer(&mut self, rank: Rank) -> &mut Peer {
        &mut self.channel(Route { peer: rank, lane: LaneId::FIRST }).peer
    }

    /// Brings what is known of `rank` up to date, and says if that changed anything.
    #[inline(never)]
    pub(super) fn watch_peer(&mut self, rank: Rank) -> bool {
        let before = self.peer(rank).status();
        // It goes round again only for a peer that has restarted meanwhile.
        while self.look_at(rank) {
            self.answer_owner(rank);
            let (node, first) = self.open(Route { peer: rank, lane: LaneId::FIRST });
            node.greet(rank, &first.peer);
            self.wake_queues(rank);
        }
        self.peer(rank).status() != before
    }

    /// Tells each lane what the header of `rank` says, and says if that is a new incarnation.
    #[inline(always)]
    fn look_at(&mut self, rank: Rank) -> bool {
        let (node, first) = self.open(Route { peer: rank, lane: LaneId::FIRST });
        let Some(seen) = node.membership.look(&node.memory, &node.layout, rank, &first.peer) else {
            return false;
        };
        let mut lane = LaneId::FIRST;
        loop {
            let route = Route { peer: rank, lane };
            let inbox = self.node.inbox(route);
            let (node, channel) = self.open(route);
            let is_new = node.membership.update(&mut channel.peer, &seen);
            if is_new {
                channel.sender = RingSender::CLOSED;
                if !channel.is_receiver_taken {
                    channel.receiver.open(
                        &node.memory,
                        &inbox,
                        node.membership.session(&channel.peer),
                    );
                }
            }
            // A peer that is new or gone will read no chunk that it was lent.
            if is_new || channel.peer.state.is_gone() {
                self.chunks.reclaim(route, Position::ZERO, 0);
            }
            let Some(next) = self.node.layout.lane_after(lane) else { break is_new };
            lane = next;
        }
    }

    /// A microcontroller would rather have the code space.
    #[inline(always)]
    fn publishes(&self) -> bool {
        Path::HAS_FAST || self.node.port.is_traced()
    }

    /// Gives all the credit that is owed, so that a post-mortem can tell which messages are unread.
    /// Says whether that is all: a half reads unseen.
    #[inline]
    pub(super) fn publish_positions(&mut self) -> bool {
        if !self.publishes() {
            return false;
        }
        let (node, mut channels) = (&self.node, self.table.channels().iter_mut());
        for lane in node.layout.lanes() {
            for (peer, channel) in Rank::all(node.layout.ranks()).zip(&mut channels) {
                if channel.receiver.owes_credit() {
                    node.tell_position(Route { peer, lane }, &mut channel.receiver);
                }
            }
        }
        self.halves == 0
    }

    /// Comes last before this rank leaves.
    #[inline]
    pub(super) fn publish_last_positions(&mut self) {
        if self.publishes() && self.node.check_current().is_ok() && self.publish_positions() {
            Rest::PUBLISHED.announce(&self.node.memory, self.node.rank());
        }
    }

    #[inline(never)]
    fn watch_next(&mut self) -> bool {
        let next = self.node.membership.next_to_check(self.node.layout.ranks());
        self.watch_peer(next)
    }
}

impl<M: Memory, P: Port, T: Table> Events for Local<M, P, T> {
    type Port = P;

    #[inline(always)]
    fn port(&self) -> &P {
        &self.node.port
    }

    #[inline(always)]
    fn port_mut(&mut self) -> &mut P {
        &mut self.node.port
    }

    fn watch(&mut self, peers: Source) -> bool {
        match peers {
            Source::Any => Rank::all(self.node.layout.ranks())
                .fold(false, |news, it| news | self.watch_peer(it)),
            Source::Rank(peer) => self.watch_peer(peer) | self.watch_next(),
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn check_liveness(&mut self) -> bool {
        self.node.membership.is_check_due() && self.watch_next()
    }

    #[inline(always)]
    fn before_poll(&mut self) {
        self.prepare_reply();
    }

    fn enable_notifications(&mut self) {
        if self.node.check_current().is_err() {
            return;
        }
        let was_busy = self.node.notifier.stop_being_busy(&self.node.port);
        for lane in self.node.layout.lanes().filter(|_| was_busy) {
            for peer in Rank::all(self.node.layout.ranks()) {
                let (node, channel) = self.open(Route { peer, lane });
                if channel.receiver.set(Signals::BUSY, false) {
                    node.tell_sender(Route { peer, lane }, &mut channel.receiver);
                }
            }
        }
        let has_published = self.publish_positions();
        let node = &mut self.node;
        node.notifier.enable(&node.memory, node.membership.rank(), has_published);
        notifier::fence(&node.memory, &node.port, was_busy);
    }

    fn disable_notifications(&mut self) {
        let node = &mut self.node;
        if node.check_current().is_ok() {
            node.notifier.disable(&node.memory, node.membership.rank());
        }
    }

    #[inline(always)]
    fn before_sleep(&mut self, wait: &mut Wait) {
        wait.shared |= self.halves > 0;
    }

    #[inline(always)]
    fn is_alone_with(&self, peer: Source) -> bool {
        self.halves == 0 && (peer == self.node.rank().into() || self.node.layout.ranks() == 1)
    }
}
