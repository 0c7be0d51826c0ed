//! The transports of halves: one end of one ring each, with a hold on the node of their own.
//!
//! A half shares no private state with its endpoint. It watches its peer, and answers a restart, by
//! itself. It sleeps by a word in its ring, as the header's is the endpoint's.

use core::fmt;
use core::ops::Deref;

use super::node::Node;
use super::rings::Local;
use super::table::{LayoutOf, Table};
use crate::memory::data::Data;
use crate::memory::flags::{Position, Signals};
use crate::memory::layout::{Layout, Ring, Route, WORD};
use crate::memory::lines::Lines;
use crate::parts::membership::Peer;
use crate::parts::notifier;
use crate::parts::peer_state::PeerState;
use crate::parts::ring_receiver::RingReceiver;
use crate::parts::ring_sender::RingSender;
use crate::platform::{Address, CacheLine, Memory};
use crate::protocol::events::Events;
use crate::protocol::transport::{
    Decision, Fault, Found, Label, Path, Peers, Place, Receipt, Receive, Record, Sent, Transmit,
};
use crate::trace::Event;
use crate::{Port, Source, Wait};

/// A transport out of which the ends of a ring can be taken.
pub trait Split {
    type Sender: Transmit + Events + Eager;
    type Receiver: Receive + Events + Eager;

    /// `None` while a chunk is lent on `route`, which is in the node's own ranks.
    fn take_sender(&mut self, route: Route) -> Result<Option<Self::Sender>, Fault>;

    fn take_receiver(&mut self, route: Route) -> Result<Self::Receiver, Fault>;

    /// Says whether it was taken from here. If so, it must not be used again.
    fn restore_sender(&mut self, half: &mut Self::Sender) -> bool;

    /// As `restore_sender`.
    fn restore_receiver(&mut self, half: &mut Self::Receiver) -> bool;
}

/// A half knows the eager limit of its ring.
pub trait Eager {
    fn eager_limit(&self) -> usize;
}

pub struct Half<M, P, L, E> {
    node: Node<M, P, L>,
    /// In the node's own ranks. The routes that its callers give it are ignored.
    route: Route,
    peer: Peer,
    end: E,
    ring: Ring,
}

#[derive(Debug)]
pub struct SendEnd {
    sender: RingSender,
    /// The credit after which it has asked to be rung.
    awaited: Position,
}

#[derive(Debug)]
pub struct ReceiveEnd(RingReceiver);

/// What the two kinds of half do differently.
pub trait End: Sized {
    /// Starts the ring again for a new incarnation of the peer.
    fn restart<M: Memory, P: Port, L: Deref<Target = Layout>>(half: &mut Half<M, P, L, Self>);

    /// Asks to be rung, and fences.
    fn enable<M: Memory, P: Port, L: Deref<Target = Layout>>(half: &mut Half<M, P, L, Self>);

    /// Whether what it asked for has gone by, so that it must ask again before it sleeps.
    fn must_ask_again(&self, _: &Ring) -> bool {
        false
    }

    /// A request that stands costs at most one ring, so it is not withdrawn in shared memory.
    fn disable(&mut self) {}
}

impl End for SendEnd {
    fn restart<M: Memory, P: Port, L: Deref<Target = Layout>>(half: &mut Half<M, P, L, Self>) {
        half.end.sender = RingSender::CLOSED;
    }

    fn enable<M: Memory, P: Port, L: Deref<Target = Layout>>(half: &mut Half<M, P, L, Self>) {
        let Half { node, end, ring, .. } = half;
        end.sender.await_credit(&node.memory, ring);
        end.awaited = end.sender.credit(ring);
        notifier::fence(&node.memory, &node.port, false);
    }

    fn must_ask_again(&self, ring: &Ring) -> bool {
        self.awaited != self.sender.credit(ring)
    }
}

impl End for ReceiveEnd {
    fn restart<M: Memory, P: Port, L: Deref<Target = Layout>>(half: &mut Half<M, P, L, Self>) {
        let session = half.node.membership.session(&half.peer);
        half.end.0.open(&half.node.memory, &half.ring, session);
    }

    fn enable<M: Memory, P: Port, L: Deref<Target = Layout>>(half: &mut Half<M, P, L, Self>) {
        half.end.0.set(Signals::WAITING, true);
        half.stop_being_busy();
    }

    fn disable(&mut self) {
        self.0.set(Signals::WAITING, false);
    }
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>, E: End> Half<M, P, L, E> {
    /// A half of a ring to its own rank reads lines that the code which it has interrupted may be
    /// writing. They are flushed first, as an invalidation may drop what was not.
    #[inline(always)]
    fn flush_own_lines(&self) {
        let (memory, ring) = (&self.node.memory, &self.ring);
        if memory.cache_line() != CacheLine::Coherent && self.route.peer == self.node.rank() {
            let line_size = usize::from(ring.line_size);
            memory.write_back(Address { offset: 0, ..ring.lines }, line_size);
            memory.write_back(ring.ready, WORD);
            memory.write_back(ring.lines, usize::from(ring.depth) * line_size);
        }
    }

    #[inline(never)]
    fn watch_peer(&mut self) -> bool {
        let before = self.peer.status();
        // It goes round again only for a peer that has restarted meanwhile.
        while let Half { node, route, peer, .. } = self
            && let Some(seen) = node.membership.look(&node.memory, &node.layout, route.peer, peer)
            && node.membership.update(peer, &seen)
        {
            E::restart(self);
            self.node.greet(self.route.peer, &self.peer);
        }
        self.peer.status() != before
    }
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>> Half<M, P, L, SendEnd> {
    /// The fast path of a message that one line does not hold.
    #[inline(never)]
    fn send_lines(&mut self, label: Label, data: impl Data) -> bool {
        self.node.send_lines(
            (self.route, &self.peer, &mut self.end.sender),
            &self.ring,
            label,
            data,
        )
    }

    /// Sends as much of `rest` as one record carries. The chunks are the endpoint's, so a long
    /// message goes through the ring.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn send_record(&mut self, mut label: Label, rest: impl Data) -> Sent {
        if !self.node.membership.is_unmarked(&self.node.memory) {
            return Err(Fault::Detached);
        }
        if !self.peer.is_reachable(&self.node.memory, self.route.peer) {
            let epoch = self.peer.state.epoch();
            self.watch_peer();
            let peer = &self.peer;
            if peer.state.epoch() != epoch || !peer.is_reachable(&self.node.memory, self.route.peer)
            {
                return Ok(None);
            }
        }
        let Half { node, peer, end: SendEnd { sender, .. }, ring, route } = self;
        let (piece, _) = rest.divide(ring.capacity());
        let lines = ring.lines_for(piece.size());
        if !sender.has_room(lines) {
            node.read_credit(*route, peer, sender)?;
            if !sender.has_room(lines) {
                node.port.trace(Event::Full(route.peer));
                return Ok(None);
            }
        }
        label.wants_receipt |= piece.size() < rest.size();
        node.publish(
            (*route, ring),
            sender,
            label.header(Place::Inline, rest.size()),
            lines,
            piece,
        );
        Ok(Some(piece.size() as u32))
    }
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>> Half<M, P, L, ReceiveEnd> {
    /// Writes the ready flag, and makes sure that the sender fences from its next record on.
    fn stop_being_busy(&mut self) {
        let Half { node, end: ReceiveEnd(receiver), route, .. } = self;
        node.notifier.stop_being_busy(&node.port);
        let was_busy = receiver.set(Signals::BUSY, false);
        node.tell_sender(*route, receiver);
        notifier::fence(&node.memory, &node.port, was_busy);
    }
}

impl<M, P, L, E: fmt::Debug> fmt::Debug for Half<M, P, L, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Half").field(&self.route).field(&self.end).finish()
    }
}

impl<M, P, L, E> Peers for Half<M, P, L, E> {
    #[inline(always)]
    fn peer_state(&mut self, _: Route) -> &mut PeerState {
        &mut self.peer.state
    }
}

impl<M, P, L, E> Eager for Half<M, P, L, E> {
    #[inline(always)]
    fn eager_limit(&self) -> usize {
        self.ring.capacity()
    }
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>> Transmit for Half<M, P, L, SendEnd> {
    #[inline(always)]
    fn send(&mut self, _: Route, label: Label, rest: impl Data, path: Path) -> Sent {
        self.flush_own_lines();
        let Half { node, route, peer, end: SendEnd { sender, .. }, ring } = self;
        let is_sent = Path::HAS_FAST
            && if ring.fits_line(rest.size()) {
                node.send_whole((*route, peer, sender), || &*ring, label, (rest, 1))
            } else {
                self.send_lines(label, rest)
            };
        if is_sent || path == Path::Fast {
            return Ok(is_sent.then_some(rest.size() as u32));
        }
        self.send_record(label, rest)
    }

    fn receipt(&mut self, _: Route) -> Result<Receipt, Fault> {
        self.node.read_credit(self.route, &self.peer, &mut self.end.sender)
    }

    fn cut(&mut self, _: Route) {
        self.node.cut(self.route, &self.end.sender);
    }
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>> Receive for Half<M, P, L, ReceiveEnd> {
    #[inline(always)]
    fn recv(
        &mut self,
        _: Route,
        into: &mut [u8],
        path: Path,
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Result<Found, Fault> {
        self.flush_own_lines();
        let mut found = Found::Nothing;
        if self.end.0.is_open() {
            found =
                self.node.recv((self.route, &self.ring), &mut self.end.0, (into, path), decide)?;
        }
        // Once this rank has left, nothing more will come, and its peer takes the chunks back.
        let is_sound = path == Path::Fast
            || matches!(found, Found::Record(Record { place: Place::Inline, .. }, _))
            || self.node.membership.is_unmarked(&self.node.memory);
        if is_sound { Ok(found) } else { Err(Fault::Detached) }
    }
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>, E: End> Events for Half<M, P, L, E> {
    type Port = P;

    #[inline(always)]
    fn port(&self) -> &P {
        &self.node.port
    }

    #[inline(always)]
    fn port_mut(&mut self) -> &mut P {
        &mut self.node.port
    }

    #[inline]
    fn watch(&mut self, peers: Source) -> bool {
        // A wait watches all peers just before it sleeps.
        self.watch_peer() || peers == Source::Any && self.end.must_ask_again(&self.ring)
    }

    #[inline(always)]
    fn check_liveness(&mut self) -> bool {
        self.node.membership.is_check_due() && self.watch_peer()
    }

    fn enable_notifications(&mut self) {
        if self.node.check_current().is_ok() {
            E::enable(self);
        }
    }

    #[inline]
    fn disable_notifications(&mut self) {
        self.end.disable();
    }

    #[inline(always)]
    fn before_sleep(&mut self, wait: &mut Wait) {
        wait.shared = true;
    }

    #[inline(always)]
    fn is_alone_with(&self, _: Source) -> bool {
        false
    }
}

impl<M: Memory + Clone, P: Port + Clone, T: Table> Local<M, P, T> {
    #[inline]
    fn half<E>(&mut self, route: Route, ring: Ring, end: E) -> Half<M, P, LayoutOf<T>, E> {
        self.halves += 1;
        let (node, channel) = self.open(route);
        let Node { memory, membership, layout, port, .. } = &*node;
        let (memory, layout, port) = (memory.clone(), layout.clone(), port.clone());
        let node = Node {
            memory,
            membership: *membership,
            notifier: notifier::Notifier::AWAKE,
            layout,
            port,
        };
        Half { node, route, peer: channel.peer, end, ring }
    }

    /// Whether `half` was taken from this incarnation. If so, both then know the same of its peer,
    /// unless that has restarted yet again, which the half alone has missed.
    fn catch_up<E: End>(&mut self, half: &mut Half<M, P, LayoutOf<T>, E>) -> bool {
        let is_ours = self.node.is_same(&half.node);
        if is_ours {
            self.watch_peer(half.route.peer);
            let known = self.channel(half.route).peer;
            let is_behind = half.peer.incarnation() != known.incarnation();
            self.channel(half.route).peer.state.inherit(half.peer.state, is_behind);
            if is_behind && self.node.check_current().is_ok() {
                half.peer = known;
                E::restart(half);
                notifier::after_news(&half.node.memory, &half.node.port, half.route.peer);
            }
        }
        is_ours
    }
}

impl<M: Memory + Clone, P: Port + Clone, T: Table> Split for Local<M, P, T> {
    type Sender = Half<M, P, LayoutOf<T>, SendEnd>;
    type Receiver = Half<M, P, LayoutOf<T>, ReceiveEnd>;

    #[inline]
    fn take_sender(&mut self, route: Route) -> Result<Option<Self::Sender>, Fault> {
        if self.channel(route).is_sender_taken {
            return Err(Fault::Taken);
        }
        // A chunk comes back with the ring's credit, which only the half would read.
        self.receipt(route)?;
        if (0..self.node.layout.chunks()).any(|index| self.chunks.borrower(index) == Some(route)) {
            return Ok(None);
        }
        let channel = self.channel(route);
        channel.is_sender_taken = true;
        let sender = core::mem::replace(&mut channel.sender, RingSender::CLOSED);
        Ok(Some(self.half(
            route,
            self.node.outbox(route),
            SendEnd { sender, awaited: Position::ZERO },
        )))
    }

    #[inline]
    fn take_receiver(&mut self, route: Route) -> Result<Self::Receiver, Fault> {
        let channel = self.channel(route);
        if core::mem::replace(&mut channel.is_receiver_taken, true) {
            return Err(Fault::Taken);
        }
        let receiver = core::mem::replace(&mut channel.receiver, RingReceiver::CLOSED);
        Ok(self.half(route, self.node.inbox(route), ReceiveEnd(receiver)))
    }

    fn restore_sender(&mut self, half: &mut Self::Sender) -> bool {
        let is_ours = self
            .table
            .channels()
            .get(self.node.layout.channel(half.route.peer, half.route.lane))
            .is_some_and(|channel| channel.is_sender_taken)
            && self.catch_up(half);
        if is_ours {
            let channel = self.channel(half.route);
            (channel.sender, channel.is_sender_taken) = (half.end.sender, false);
            self.halves -= 1;
        }
        is_ours
    }

    fn restore_receiver(&mut self, half: &mut Self::Receiver) -> bool {
        let is_ours = self
            .table
            .channels()
            .get(self.node.layout.channel(half.route.peer, half.route.lane))
            .is_some_and(|channel| channel.is_receiver_taken)
            && self.catch_up(half);
        if is_ours {
            half.end.disable();
            half.stop_being_busy();
            let channel = self.channel(half.route);
            (channel.receiver, channel.is_receiver_taken) = (half.end.0, false);
            self.halves -= 1;
        }
        is_ours
    }
}
