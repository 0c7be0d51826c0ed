//! Gives each call to the transport that reaches its rank.

use core::ops::Range;

use super::job::{Linked, Via};
use crate::link::Datagrams;
use crate::link::pools::Storage;
use crate::memory::data::Data;
use crate::memory::flags::Session;
use crate::memory::layout::LaneId;
use crate::parts::peer_state::PeerState;
use crate::protocol::local::halves::Split;
use crate::protocol::local::whole_lane::HasNode;
use crate::protocol::{
    Decision, Fault, Found, InPlace, Label, Local, Path, Peers, Place, Platform, Receipt, Receive,
    Record, Route, Sent, Transmit, Transport,
};
use crate::{Rank, Tag};

/// Calls a method of the transport for `$route`, with that route in the transport's own ranks.
macro_rules! routed {
    ($self:ident.$method:ident($route:ident $(, $argument:expr)*)) => {
        match $self.via($route.peer) {
            Via::Mpbs(local, peer) => local.$method(Route { peer, ..$route } $(, $argument)*),
            Via::Link(remote, peer) => remote.$method(Route { peer, ..$route } $(, $argument)*),
        }
    };
}

impl<P: Platform, D: Datagrams, S: Storage> Peers for Linked<P, D, S> {
    #[inline(always)]
    fn peer_state(&mut self, route: Route) -> &mut PeerState {
        routed!(self.peer_state(route))
    }
}

impl<P: Platform, D: Datagrams, S: Storage> Transmit for Linked<P, D, S> {
    #[inline(always)]
    fn send(&mut self, route: Route, label: Label, rest: impl Data, path: Path) -> Sent {
        if !self.may_send(route) {
            return Ok(None);
        }
        routed!(self.send(route, label, rest, path))
    }

    fn receipt(&mut self, route: Route) -> Result<Receipt, Fault> {
        routed!(self.receipt(route))
    }

    fn cut(&mut self, route: Route) {
        routed!(self.cut(route));
    }
}

impl<P: Platform, D: Datagrams, S: Storage> Receive for Linked<P, D, S> {
    fn position(&mut self, route: Route) -> Option<u16> {
        routed!(self.position(route))
    }

    #[inline(always)]
    fn recv(
        &mut self,
        route: Route,
        into: &mut [u8],
        path: Path,
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Result<Found, Fault> {
        routed!(self.recv(route, into, path, decide))
    }
}

impl<P: Platform, D: Datagrams, S: Storage> Transport for Linked<P, D, S> {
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

    #[inline(always)]
    fn surely_has_record(&mut self, route: Route) -> bool {
        let Via::Mpbs(local, peer) = self.via(route.peer) else { return false };
        local.surely_has_record(Route { peer, ..route })
    }

    fn session(&mut self, peer: Rank) -> Session {
        match self.via(peer) {
            Via::Mpbs(local, peer) => local.session(peer),
            Via::Link(remote, peer) => {
                let own = remote.epoch as u16;
                Session(own.wrapping_add(remote.peer(peer.index()).incarnations))
            }
        }
    }

    fn has_sender_half(&mut self, route: Route) -> bool {
        let Via::Mpbs(local, peer) = self.via(route.peer) else { return false };
        local.has_sender_half(Route { peer, ..route })
    }
}

impl<P: Platform, D: Datagrams, S: Storage> InPlace for Linked<P, D, S> {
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

/// Halves are made of rings, so their routes are in the node's own ranks already.
impl<P: Platform<Transport: Split>, D: Datagrams, S: Storage> Split for Linked<P, D, S> {
    type Sender = <P::Transport as Split>::Sender;
    type Receiver = <P::Transport as Split>::Receiver;

    fn take_sender(&mut self, route: Route) -> Result<Option<Self::Sender>, Fault> {
        self.local.transport_mut().take_sender(route)
    }

    fn take_receiver(&mut self, route: Route) -> Result<Self::Receiver, Fault> {
        self.local.transport_mut().take_receiver(route)
    }

    fn restore_sender(&mut self, half: &mut Self::Sender) -> bool {
        self.local.transport_mut().restore_sender(half)
    }

    fn restore_receiver(&mut self, half: &mut Self::Receiver) -> bool {
        self.local.transport_mut().restore_receiver(half)
    }
}

impl<P: Platform<Transport: HasNode>, D: Datagrams, S: Storage> HasNode for Linked<P, D, S> {
    type Memory = <P::Transport as HasNode>::Memory;
    type Interrupts = <P::Transport as HasNode>::Interrupts;
    type Table = <P::Transport as HasNode>::Table;

    fn local(&mut self) -> &mut Local<Self::Memory, Self::Interrupts, Self::Table> {
        self.local.transport_mut().local()
    }
}
