//! Gives each call to the transport that reaches its rank.

use core::ops::Range;

use super::job::{Linked, Via};
use crate::link::Datagrams;
use crate::link::pools::PoolStorage;
use crate::memory::data::Data;
use crate::memory::layout::LaneId;
use crate::parts::peer_state::PeerState;
use crate::parts::record::{Fault, Label, Receipt};
use crate::protocol::local::halves::Split;
use crate::protocol::{
    Decision, InPlace, Local, Peers, Place, Platform, Progress, Receive, Record, Route, Topology,
    Transmit, Transport,
};
use crate::{Envelope, Rank, Tag};

/// Calls a method of the transport for `$route`, with that route in the transport's own ranks.
macro_rules! routed {
    ($self:ident.$method:ident($route:ident $(, $argument:expr)*)) => {
        match $self.via($route.peer) {
            Via::Mpbs(local, peer) => local.$method(Route { peer, ..$route } $(, $argument)*),
            Via::Link(remote, peer) => remote.$method(Route { peer, ..$route } $(, $argument)*),
        }
    };
}

impl<P: Platform, D: Datagrams, S: PoolStorage> Peers for Linked<P, D, S> {
    #[inline]
    fn peer_state(&mut self, route: Route) -> &mut PeerState {
        routed!(self.peer_state(route))
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> Transmit for Linked<P, D, S> {
    #[cfg_attr(for_speed, inline(always))]
    fn send_at_once(&mut self, route: Route, tag: Tag, data: impl Data) -> bool {
        let is_sent = self.may_send(route) && routed!(self.send_at_once(route, tag, data));
        is_sent.then(|| self.check_link()).is_some()
    }

    #[inline]
    fn send(&mut self, route: Route, label: Label, rest: impl Data) -> Option<u32> {
        if !self.may_send(route) {
            return None;
        }
        routed!(self.send(route, label, rest))
    }

    fn refresh(&mut self, route: Route) -> Result<(), Fault> {
        routed!(self.refresh(route))
    }

    fn receipt(&mut self, route: Route) -> Receipt {
        routed!(self.receipt(route))
    }

    fn cut(&mut self, route: Route) {
        routed!(self.cut(route));
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> Receive for Linked<P, D, S> {
    #[inline]
    fn end_turn(&mut self, route: Route) {
        self.pass_turn(route);
    }

    fn position(&mut self, route: Route) -> Option<u16> {
        routed!(self.position(route))
    }

    #[cfg_attr(for_speed, inline(always))]
    fn recv_at_once(
        &mut self,
        route: Route,
        into: &mut [u8],
        is_wanted: impl FnOnce(Envelope) -> bool,
        is_waiting: bool,
    ) -> Progress<Envelope> {
        let in_job = |envelope| Envelope { from: route.peer, ..envelope };
        let progress =
            routed!(self.recv_at_once(route, into, |it| is_wanted(in_job(it)), is_waiting));
        progress.map(|envelope| (self.check_link(), in_job(envelope)).1)
    }

    #[inline]
    fn head(&mut self, route: Route) -> Result<Record, Fault> {
        routed!(self.head(route))
    }

    #[inline]
    fn pass(&mut self, route: Route, record: &Record, decision: Decision, into: &mut [u8]) -> bool {
        routed!(self.pass(route, record, decision, into))
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> Transport for Linked<P, D, S> {
    #[inline]
    fn find_news(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank> {
        if self.remote.is_none() {
            return self.local.transport_mut().find_news(lane, peers);
        }
        peers.map(Rank).find(|&peer| match self.via(peer) {
            Via::Mpbs(local, Rank(peer)) => local.find_news(lane, peer..peer + 1).is_some(),
            Via::Link(remote, peer) => {
                remote.until_step = 0;
                let stream = remote.stream(Route { peer, lane }.into());
                !(stream.state.is_untroubled() && stream.inward.is_empty())
            }
        })
    }

    fn has_sender_half(&mut self, route: Route) -> bool {
        let Via::Mpbs(local, peer) = self.via(route.peer) else { return false };
        local.has_sender_half(Route { peer, ..route })
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> InPlace for Linked<P, D, S> {
    fn in_place_limit(&self) -> usize {
        self.remote
            .as_ref()
            .map_or(self.local.transport().in_place_limit(), InPlace::in_place_limit)
    }

    fn reserve(&mut self, route: Route, len: usize) -> Result<Option<Place>, Fault> {
        routed!(self.reserve(route, len))
    }

    fn write_in(&mut self, route: Route, place: Place, offset: usize, bytes: &[u8]) {
        routed!(self.write_in(route, place, offset, bytes));
    }

    fn deliver(&mut self, route: Route, place: Place, tag: Tag, len: usize) -> Result<bool, Fault> {
        Ok(self.may_send(route) && routed!(self.deliver(route, place, tag, len))?)
    }

    fn read_in(&mut self, route: Route, place: Place, offset: usize, into: &mut [u8]) -> bool {
        routed!(self.read_in(route, place, offset, into))
    }
}

/// Halves are made of rings, so their routes are in the node's own ranks.
impl<P: Platform<Transport: Split>, D: Datagrams, S: PoolStorage> Split for Linked<P, D, S> {
    type Memory = <P::Transport as Split>::Memory;
    type Doorbell = <P::Transport as Split>::Doorbell;
    type ChannelTable = <P::Transport as Split>::ChannelTable;

    fn local(&mut self) -> &mut Local<Self::Memory, Self::Doorbell, Self::ChannelTable> {
        self.local.transport_mut().local()
    }
}
