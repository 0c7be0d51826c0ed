//! How an endpoint hears of its peers, and asks them for the doorbell.

use super::endpoint::Local;
use super::table::ChannelTable;
use crate::memory::header::Rest;
use crate::memory::layout::{LaneId, Route};
use crate::parts::membership::News;
use crate::parts::{Channel, Ends};
use crate::platform::Memory;
use crate::protocol::events::Events;
use crate::{Port, Rank, Source, Wait};

/// A rank checks on one peer for this many polls.
const CALLS_PER_CHECK: u8 = 64;

impl<M: Memory, P: Port, T: ChannelTable> Local<M, P, T> {
    /// What is known of `rank`. All its lanes know the same, but for what their users were told.
    #[inline]
    pub(crate) fn peer(&mut self, rank: Rank) -> &mut Channel {
        self.channel(Route { peer: rank, lane: LaneId::FIRST })
    }

    /// Brings what is known of `rank` up to date, and says if that changed anything.
    pub(crate) fn watch_peer(&mut self, peer: Rank) -> bool {
        let (route, mut has_news) = (Route { peer, lane: LaneId::FIRST }, false);
        loop {
            let (node, channel) = self.open(route);
            let news = node.meet(route, channel);
            if news == News::None {
                return has_news;
            }
            if self.node.layout.lane_count() > 1 {
                self.tell_other_lanes(peer, news);
            }
            if news == News::Change {
                return true;
            }
            if let Some(answer) = self.on_meeting {
                answer(self, peer);
            }
            let (node, channel) = self.open(route);
            node.greet(peer, channel);
            has_news = true;
        }
    }

    fn tell_other_lanes(&mut self, peer: Rank, news: News) {
        let Channel { state, presence, .. } = *self.peer(peer);
        for lane in self.node.layout.lanes().skip(1) {
            let (node, channel) = self.open(Route { peer, lane });
            if news == News::Incarnation {
                channel.state.begin(state.session, state.has_restarted);
                channel.follow_session(node, Route { peer, lane }, Ends::all());
            }
            channel.presence = presence;
            channel.state.set_health(state.health);
        }
    }

    /// Gives all the credit that is owed, so that a post-mortem can tell which messages are unread, and
    /// then says so in the header. A half reads unseen. Last comes the fence before a sleep.
    pub(super) fn come_to_rest(&mut self) {
        let (mut was_busy, mut rest) = (false, Rest::empty());
        if self.publishes_credit() {
            for peer in self.node.ranks() {
                for lane in self.node.layout.lanes() {
                    let (node, channel) = self.open(Route { peer, lane });
                    if !channel.is_at_rest() {
                        was_busy |= channel.rest(node.on(&node.inbox(Route { peer, lane })));
                    }
                }
            }
            rest.set(Rest::PUBLISHED, self.halves == 0);
        }
        self.node.announce_rest(rest);
        self.node.fence_before_sleep(was_busy);
    }

    /// A build for size does not, unless it is traced or a sender may skip its fence.
    #[inline]
    fn publishes_credit(&self) -> bool {
        !cfg!(for_size) || self.node.port.is_traced() || self.node.port.light_fence()
    }

    /// Comes when a send finds no room, as those in between count nothing.
    #[inline]
    pub(super) fn make_check_due(&mut self) {
        self.calls = 0;
    }

    #[cold]
    pub(super) fn watch_next(&mut self) -> bool {
        self.checked = self.checked.next(self.node.layout.ranks());
        self.watch_peer(self.checked)
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Events for Local<M, P, T> {
    type Port = P;

    #[inline]
    fn port(&self) -> &P {
        &self.node.port
    }

    #[inline]
    fn port_mut(&mut self) -> &mut P {
        &mut self.node.port
    }

    fn watch(&mut self, peers: Source) -> bool {
        match peers {
            Source::Rank(peer) if self.node.layout.ranks() > 2 => {
                self.watch_peer(peer) | self.watch_next()
            }
            _ => self.node.ranks().fold(false, |news, it| news | self.watch_peer(it)),
        }
    }

    #[inline]
    fn check_liveness(&mut self) -> bool {
        self.calls = self.calls.wrapping_add(1);
        self.calls % CALLS_PER_CHECK == 1 && self.watch_next()
    }

    fn set_asleep(&mut self, is_asleep: bool) {
        self.node.waiters = self.node.waiters.wrapping_add_signed(if is_asleep { 1 } else { -1 });
        match self.node.check_current() {
            Ok(()) if is_asleep || !self.publishes_credit() => self.come_to_rest(),
            Ok(()) => self.node.announce_rest(Rest::empty()),
            Err(_) => {}
        }
    }

    #[inline]
    fn before_sleep(&mut self, wait: &mut Wait) {
        wait.shared |= self.halves > 0;
    }

    #[inline]
    fn is_alone_with(&self, peer: Source) -> bool {
        self.halves == 0 && (peer == self.node.rank.into() || self.node.layout.ranks() == 1)
    }
}
