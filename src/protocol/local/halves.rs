//! A half's transport: one end of one ring, with a node of its own.
//!
//! A half shares no private state with its endpoint. It watches its peer, and answers a restart, by
//! itself. It asks for the doorbell through its ring, as the header is the endpoint's.

use super::endpoint::Local;
use super::table::{ChannelTable, HoldOf};
use crate::memory::data::Data;
use crate::memory::layout::Route;
use crate::parts::node::{Hold, LocationOf};
use crate::parts::peer_state::PeerState;
use crate::parts::progress::Progress;
use crate::parts::record::{Decision, Fault, Label, Place, Receipt, Record};
use crate::parts::{Channel, Ends, FastBox, HAS_FAST_PATH, Node};
use crate::platform::Memory;
use crate::platform::event::Event;
use crate::protocol::events::Events;
use crate::protocol::transport::{Peers, Receive, Transmit};
use crate::ring::{Position, Signals};
use crate::{Envelope, Port, Source, Tag};

/// A transport with a node, out of which the ends of rings can be taken.
pub trait Split {
    type Memory: Memory + Clone;
    type Doorbell: Port + Clone;
    type ChannelTable: ChannelTable;

    fn local(&mut self) -> &mut Local<Self::Memory, Self::Doorbell, Self::ChannelTable>;
}

impl<M: Memory + Clone, P: Port + Clone, T: ChannelTable> Split for Local<M, P, T> {
    type Memory = M;
    type Doorbell = P;
    type ChannelTable = T;

    #[inline]
    fn local(&mut self) -> &mut Self {
        self
    }
}

pub(crate) type HoldIn<S> =
    HoldOf<<S as Split>::Memory, <S as Split>::Doorbell, <S as Split>::ChannelTable>;

/// It ignores the routes that it is given, which are in the ranks of the whole job.
#[repr(C)]
pub(crate) struct Half<H: Hold> {
    channel: Channel,
    /// The credit after which a sender has asked for the doorbell.
    awaited: Position,
    fast_box: FastBox<LocationOf<H>>,
    node: Node<H>,
}

impl<H: Hold> Half<H> {
    #[inline]
    pub fn eager_limit(&self) -> usize {
        self.node.on(&self.fast_box).capacity()
    }

    fn is_sender(&self) -> bool {
        self.channel.check_held(Ends::SENDER).is_ok()
    }

    /// Sends a short message, or says why it cannot now.
    pub fn try_send(&mut self, tag: Tag, data: &[u8]) -> Result<(), Fault> {
        self.refresh(self.fast_box.route)?;
        self.channel.state.check()?;
        if self.channel.state.is_up()
            && self.channel.send_at_once(self.node.on(&self.fast_box), tag, data)
        {
            return Ok(());
        }
        self.node.port.trace(Event::Full(self.fast_box.route.peer));
        Err(Fault::WouldBlock)
    }

    fn watch_peer(&mut self) -> bool {
        self.node.watch(self.fast_box.route, &mut self.channel)
    }
}

impl<H: Hold> Peers for Half<H> {
    #[inline]
    fn peer_state(&mut self, _: Route) -> &mut PeerState {
        &mut self.channel.state
    }
}

impl<H: Hold> Transmit for Half<H> {
    #[cfg_attr(for_speed, inline(always))]
    fn send_at_once(&mut self, _: Route, tag: Tag, data: impl Data) -> bool {
        let ring = self.node.on(&self.fast_box);
        ring.flush_own_lines();
        let is_sent = HAS_FAST_PATH
            && self.channel.may_send(&self.node, self.fast_box.theirs)
            && self.channel.send_at_once(ring, tag, data);
        if is_sent && self.channel.expects_credit(ring, data.size()) {
            // The next send reports any fault.
            _ = self.channel.read_credit(ring);
        }
        is_sent
    }

    /// The chunks are the endpoint's, so a long message goes through the ring.
    fn send(&mut self, _: Route, label: Label, rest: impl Data) -> Option<u32> {
        let ring = self.channel.state.is_up().then(|| self.node.on(&self.fast_box))?;
        self.channel.send(ring, label, (Place::INLINE, rest.size()), rest)
    }

    fn refresh(&mut self, _: Route) -> Result<(), Fault> {
        self.node.on(&self.fast_box).flush_own_lines();
        if !self.node.is_unmarked() {
            return Err(Fault::Detached);
        }
        self.watch_peer();
        self.channel.read_credit(self.node.on(&self.fast_box)).map(drop)
    }

    fn receipt(&mut self, _: Route) -> Receipt {
        self.channel.receipt(self.node.on(&self.fast_box))
    }

    fn cut(&mut self, _: Route) {
        self.channel.cut(self.node.on(&self.fast_box));
    }
}

impl<H: Hold> Receive for Half<H> {
    #[cfg_attr(for_speed, inline(always))]
    fn recv_at_once(
        &mut self,
        route: Route,
        into: &mut [u8],
        is_wanted: impl FnOnce(Envelope) -> bool,
        is_waiting: bool,
    ) -> Progress<Envelope> {
        let ring = self.node.on(&self.fast_box);
        ring.flush_own_lines();
        if !(HAS_FAST_PATH && self.channel.is_well(&self.node)) {
            return Progress::Advanced;
        }
        let progress = self.channel.recv_at_once(ring, route.peer, into, is_wanted, is_waiting);
        if is_waiting && matches!(progress, Progress::Done(_)) && self.channel.is_credit_due() {
            self.channel.return_credit(ring);
        }
        progress
    }

    #[inline]
    fn head(&mut self, _: Route) -> Result<Record, Fault> {
        let ring = self.node.on(&self.fast_box);
        ring.flush_own_lines();
        let head = self.channel.head(ring);
        // Once this rank has left, nothing more will come, and its peer takes the chunks back.
        let is_inline = matches!(head, Ok(Record { place: Place::INLINE, .. }));
        if is_inline || self.node.is_unmarked() { head } else { Err(Fault::Detached) }
    }

    #[inline]
    fn pass(&mut self, _: Route, record: &Record, decision: Decision, into: &mut [u8]) -> bool {
        self.channel.pass(self.node.on(&self.fast_box), record, decision, into)
            && (record.place == Place::INLINE || self.node.is_unmarked())
    }
}

impl<H: Hold> Events for Half<H> {
    type Port = H::Port;

    #[inline]
    fn port(&self) -> &H::Port {
        &self.node.port
    }

    #[inline]
    fn port_mut(&mut self) -> &mut H::Port {
        &mut self.node.port
    }

    /// A wait watches all peers just before it sleeps. If the credit that a sender asked about has
    /// gone by, it must ask again first.
    #[inline]
    fn watch(&mut self, peers: Source) -> bool {
        let credit = self.channel.producer.credit(self.node.on(&self.fast_box));
        self.watch_peer() || peers == Source::Any && self.is_sender() && self.awaited != credit
    }

    /// Each send looks at the peer, and a receiver that never idles has messages of a live one.
    #[inline]
    fn while_idle(&mut self, polls: u32) -> bool {
        polls.is_multiple_of(64) && self.watch_peer()
    }

    /// A request that stands costs at most one doorbell, so it is not withdrawn in shared memory.
    fn set_asleep(&mut self, is_asleep: bool) {
        let ring = self.node.on(&self.fast_box);
        self.channel.consumer.set(Signals::WAITING, is_asleep);
        if is_asleep && self.node.check_current().is_ok() {
            self.awaited = self.channel.producer.credit(ring);
            self.channel.producer.await_credit(ring);
            self.node.fence_before_sleep(self.channel.rest(ring));
        }
    }
}

impl<M: Memory, P: Port, T: ChannelTable> Local<M, P, T> {
    /// Fails unless `ends` of `route` can be taken now. A chunk comes back with the ring's credit, which
    /// only the sender's next holder would read, so that end cannot while one is lent.
    #[inline]
    pub(crate) fn check_free(&mut self, route: Route, ends: Ends) -> Result<(), Fault> {
        if ends.contains(Ends::SENDER) {
            self.read_credit(route)
        } else {
            self.node.check_current()
        }?;
        self.channel(route).check_held(ends & Ends::RECEIVER)?;
        let mut loans = (0..self.node.layout.chunks()).map(|index| self.chunks.loan(index));
        let is_lent =
            ends.contains(Ends::SENDER) && loans.any(|it| it.lines > 0 && it.route == route);
        if is_lent { Err(Fault::WouldBlock) } else { Ok(()) }
    }

    /// Puts back the `ends` that `channel` has of `route`, with their news.
    pub(super) fn restore(&mut self, route: Route, channel: &mut Channel, ends: Ends) {
        // This endpoint then knows the peer at least as well as the other holder did.
        self.watch_peer(route.peer);
        let (node, ours) = self.open(route);
        ours.exchange(channel, ends);
        ours.state.merge(channel.state);
        if node.check_current().is_ok() {
            if ours.state.is_met() && ours.state.session != channel.state.session {
                ours.follow_session(node, route, ends);
                node.notify_rank(route.peer);
            }
            if ends.contains(Ends::RECEIVER) {
                ours.consumer.set(Signals::WAITING | Signals::MUTED, false);
                node.fence_before_sleep(ours.rest(node.on(&node.inbox(route))));
            }
        }
    }
}

impl<M: Memory + Clone, P: Port + Clone, T: ChannelTable> Local<M, P, T> {
    /// Takes one end of `route`, which [is free](Self::check_free).
    #[inline]
    pub(crate) fn take_half(&mut self, route: Route, is_sender: bool) -> Half<HoldOf<M, P, T>> {
        self.halves += 1;
        let (node, channel) = self.open(route);
        let (end, fast_box) = if is_sender {
            (Ends::SENDER, node.outbox(route))
        } else {
            (Ends::RECEIVER, node.inbox(route))
        };
        Half { channel: channel.take(end), awaited: Position::ZERO, fast_box, node: node.share() }
    }

    /// Says whether `half` was taken from this incarnation. If so, it must not be used again.
    pub(crate) fn restore_half(&mut self, half: &mut Half<HoldOf<M, P, T>>) -> bool {
        let (route, end) =
            (half.fast_box.route, if half.is_sender() { Ends::SENDER } else { Ends::RECEIVER });
        let is_ours = self.node.is_same(&half.node) && self.channel(route).check_held(end).is_err();
        if is_ours {
            self.restore(route, &mut half.channel, end);
            self.halves -= 1;
        }
        is_ours
    }
}
