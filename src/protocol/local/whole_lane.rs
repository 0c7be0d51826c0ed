//! One user lane to and from every rank, taken out of an endpoint for the doorbell's handler.
//!
//! Like a half, it has a hold on the node of its own, and watches its peers by itself. Each of its
//! rings always says *waiting*, so a sender rings only for the first record after a credit. One
//! signal, *muted*, overrides them all while this rank drains the lane or wants no interrupts.

use core::ops::Deref;

use super::attach::mark;
use super::node::Node;
use super::rings::Local;
use super::table::{LayoutOf, Table};
use crate::memory::flags::Signals;
use crate::memory::layout::{LaneId, Layout, Route, WORD};
use crate::memory::lines::Lines;
use crate::parts::membership::Peer;
use crate::parts::notifier::{self, Notifier};
use crate::parts::peer_state::{Health, PeerState};
use crate::parts::record::Kind;
use crate::parts::ring_receiver::{Head, RingReceiver};
use crate::parts::ring_sender::RingSender;
use crate::platform::{Address, CacheLine, Interruptible, Memory};
use crate::protocol::transport::{Fault, Label, Path, Place, Receipt, Transmit};
use crate::trace::Event;
use crate::{Envelope, Exit, Port, Rank, Tag};

/// A transport with a node whose lanes an interrupt handler can take over.
pub trait HasNode {
    type Memory: Memory + Clone + Send;
    type Interrupts: Interruptible;
    type Table: Table;

    fn local(&mut self) -> &mut Local<Self::Memory, Self::Interrupts, Self::Table>;
}

impl<M: Memory + Clone + Send, P: Interruptible, T: Table> HasNode for Local<M, P, T> {
    type Memory = M;
    type Interrupts = P;
    type Table = T;

    fn local(&mut self) -> &mut Self {
        self
    }
}

pub(crate) type WholeLaneOf<H, X, const RANKS: usize> = WholeLane<
    <H as HasNode>::Memory,
    <H as HasNode>::Interrupts,
    LayoutOf<<H as HasNode>::Table>,
    X,
    RANKS,
>;

/// What the lane's user keeps for each peer.
pub(crate) trait PerPeer: Copy + Send {
    const NEW: Self;
    /// Whether it sends too. If not, that direction stays the endpoint's.
    const SENDS: bool;
    /// Whether a credit answers a record, so that the user says when it is given.
    const ANSWERS: bool = false;

    /// The rings have started again, for a new incarnation of the peer.
    fn restart(&mut self);

    /// Whether it waits for something that a drain may find has come.
    fn is_waiting(&self) -> bool;
}

#[derive(Clone, Copy)]
struct Ends<X> {
    peer: Peer,
    receiver: RingReceiver,
    sender: RingSender,
    /// Never while the lane is not muted.
    owes_credit: bool,
    /// Whether the latest record was part of a message that is too long.
    is_discarding: bool,
    user: X,
}

// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub(crate) struct WholeLane<M, P, L, X, const RANKS: usize> {
    node: Node<M, P, L>,
    lane: LaneId,
    /// What the ready flag of this rank's ring to itself says.
    is_muted: bool,
    ends: [Ends<X>; RANKS],
}

/// A record that has been taken off the lane.
#[derive(Clone, Copy)]
pub(crate) enum Taken {
    /// A whole message, which is in the buffer.
    Message(Envelope),
    /// The start of one that is over the eager limit, or too long for the buffer; or the rest of
    /// one whose receive was given up before the lane was taken.
    TooLong(Envelope),
    /// A later piece of such a one.
    Piece,
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>, X: PerPeer, const RANKS: usize>
    WholeLane<M, P, L, X, RANKS>
{
    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.node.rank()
    }

    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.node.layout.ranks()
    }

    #[inline(always)]
    pub fn user(&mut self, rank: Rank) -> &mut X {
        &mut self.ends[rank.index()].user
    }

    #[inline(always)]
    pub fn peer_state(&mut self, rank: Rank) -> &mut PeerState {
        &mut self.ends[rank.index()].peer.state
    }

    pub fn eager_limit(&self) -> usize {
        self.node.inbox(self.route(self.rank())).capacity()
    }

    #[inline(always)]
    fn route(&self, peer: Rank) -> Route {
        Route { peer, lane: self.lane }
    }

    /// Comes first after any other code has run on this core, and fails once this rank has left.
    ///
    /// The interrupted code may be writing this rank's header, or its flag line for itself, or its
    /// ring to itself. Those are flushed, as an invalidation may drop what was not.
    #[inline(always)]
    pub fn enter(&self) -> Result<(), Fault> {
        let (memory, ring) = (&self.node.memory, self.node.inbox(self.route(self.rank())));
        if memory.cache_line() != CacheLine::Coherent {
            let line_size = usize::from(ring.line_size);
            memory.write_back(Address { offset: 0, ..ring.lines }, line_size);
            memory.write_back(ring.ready, WORD);
            if !X::SENDS {
                memory.write_back(ring.lines, usize::from(ring.depth) * line_size);
            }
        }
        if self.node.membership.is_unmarked(memory) { Ok(()) } else { Err(Fault::Detached) }
    }

    /// Brings what is known of `rank` up to date, and says if it can be sent to.
    #[inline(always)]
    pub fn watch(&mut self, rank: Rank) -> bool {
        self.ends[rank.index()].peer.is_reachable(&self.node.memory, rank) || self.look_at(rank)
    }

    #[cold]
    fn look_at(&mut self, rank: Rank) -> bool {
        // It goes round again only for a peer that has restarted meanwhile.
        while let (node, peer) = (&mut self.node, &mut self.ends[rank.index()].peer)
            && let Some(seen) = node.membership.look(&node.memory, &node.layout, rank, peer)
            && node.membership.update(peer, &seen)
        {
            self.restart(rank);
        }
        self.peer_state(rank).health() == Health::Up
    }

    fn restart(&mut self, rank: Rank) {
        let (ring, ends) = (self.node.inbox(self.route(rank)), &mut self.ends[rank.index()]);
        ends.receiver.open(&self.node.memory, &ring, self.node.membership.session(&ends.peer));
        ends.sender = RingSender::CLOSED;
        ends.user.restart();
        self.ask_for_records(rank);
        self.node.greet(rank, &self.ends[rank.index()].peer);
    }

    /// Puts the signals of the ring from `rank` as they are for as long as the lane is taken.
    fn ask_for_records(&mut self, rank: Rank) {
        let is_muted = self.is_muted && rank == self.rank();
        let receiver = &mut self.ends[rank.index()].receiver;
        receiver.set(Signals::all(), false);
        receiver.set(Signals::WAITING, true);
        receiver.set(Signals::MUTED, is_muted);
        self.give_credit(rank);
    }

    /// Comes before `is_present` for a call on all ranks. A rank that arrives unseen then sees all
    /// that this one has written so far.
    #[inline(always)]
    pub fn fence(&self) {
        self.node.memory.signal_before_poll();
    }

    /// Whether `rank` has attached, and not ended. It may have yet to answer this rank.
    #[inline]
    pub fn is_present(&mut self, rank: Rank) -> bool {
        self.watch(rank);
        self.peer_state(rank).is_present()
    }

    #[inline(always)]
    pub fn has_record(&self, from: Rank) -> bool {
        let (ring, receiver) =
            (self.node.inbox(self.route(from)), &self.ends[from.index()].receiver);
        receiver.is_open() && receiver.has_record(&self.node.memory, &ring)
    }

    /// The tag of the next record from `rank`, which stays on the lane. `start` gets its first bytes,
    /// or whatever else is in its line.
    #[cfg(feature = "tasks")]
    #[inline(always)]
    pub fn peek(&self, from: Rank, start: &mut [u8; 8]) -> Option<Tag> {
        let (ring, receiver) =
            (self.node.inbox(self.route(from)), &self.ends[from.index()].receiver);
        let head = receiver.is_open().then(|| receiver.head(&self.node.memory, &ring))?;
        let Head::Record(flag, _) = head else { return None };
        receiver.read(&self.node.memory, &ring, start);
        Some(flag.tag())
    }

    /// Takes the next record from `rank`, and mutes the lane if there is one. Its sender is not told.
    #[inline(always)]
    pub fn take(&mut self, from: Rank, into: &mut [u8]) -> Option<Taken> {
        let (ring, receiver) =
            (self.node.inbox(self.route(from)), self.ends[from.index()].receiver);
        if !receiver.is_open() {
            return None;
        }
        let Head::Record(flag, len) = receiver.head(&self.node.memory, &ring) else { return None };
        self.mute();
        let envelope = Envelope { from, tag: flag.tag(), len: len as usize };
        let inline = if flag.is(Kind::Chunk) { 0 } else { envelope.len.min(ring.capacity()) };
        let taken = match into.get_mut(..envelope.len) {
            _ if !flag.is_first() && self.ends[from.index()].is_discarding => Taken::Piece,
            Some(into) if flag.is_first() && inline == envelope.len => {
                receiver.read(&self.node.memory, &ring, into);
                Taken::Message(envelope)
            }
            _ => Taken::TooLong(envelope),
        };
        if flag.is_first() {
            self.node.trace_received(self.route(from), &receiver, envelope.tag, envelope.len);
        }
        let ends = &mut self.ends[from.index()];
        (ends.owes_credit, ends.is_discarding) = (true, !matches!(taken, Taken::Message(_)));
        // No record ends a refusal.
        let is_due = ends.receiver.advance(&ring, false, ring.lines_for(inline));
        // `mute` must never be the one to give credit, as it wakes no sender.
        if !X::ANSWERS && (is_due || flag.is_urgent() || from == self.rank()) {
            self.give_credit(from);
        }
        Some(taken)
    }

    /// Whether a record has been taken from `rank`, in this session, since it was last told.
    #[inline(always)]
    pub fn owes_credit(&self, rank: Rank) -> bool {
        self.ends[rank.index()].owes_credit
    }

    /// Tells `rank` that all that was taken from it has been dealt with.
    #[inline]
    pub fn give_credit(&mut self, rank: Rank) {
        let (route, ends) = (self.route(rank), &mut self.ends[rank.index()]);
        ends.owes_credit = false;
        self.node.tell_sender(route, &mut ends.receiver);
    }

    /// Has each credit from now on tell `rank` whether what it sends is of no use here.
    pub fn set_refusing(&mut self, rank: Rank, is_refusing: bool) {
        self.ends[rank.index()].receiver.set(Signals::REFUSING, is_refusing);
    }

    /// Asks all senders not to ring.
    #[inline(always)]
    pub fn mute(&mut self) {
        if !self.is_muted {
            self.set_muted(true);
        }
    }

    /// Asks all senders to ring for their next record, and says if that is a change. If so, look at
    /// each ring once more.
    #[inline(always)]
    pub fn unmute(&mut self) -> bool {
        let was_muted = self.is_muted;
        if was_muted {
            self.give_all_credit();
            self.set_muted(false);
            notifier::fence(&self.node.memory, &self.node.port, false);
        }
        was_muted
    }

    /// Unmutes the lane, and says if a drain would find anything for which nobody will ring.
    pub fn has_news_after_unmuting(&mut self) -> bool {
        self.unmute();
        Rank::all(self.ranks()).fold(false, |has_news, rank| {
            self.watch(rank);
            let Ends { peer, user, .. } = &self.ends[rank.index()];
            let is_news = !X::SENDS && peer.state.has_news();
            has_news || is_news || user.is_waiting() || self.has_record(rank)
        })
    }

    fn give_all_credit(&mut self) {
        for rank in Rank::all(self.ranks()) {
            if self.ends[rank.index()].owes_credit {
                self.give_credit(rank);
            }
        }
    }

    fn set_muted(&mut self, is_muted: bool) {
        let (me, ring) = (self.rank(), self.node.inbox(self.route(self.rank())));
        let receiver = &mut self.ends[me.index()].receiver;
        receiver.set(Signals::MUTED, is_muted);
        receiver.give_credit(&self.node.memory, &ring);
        self.is_muted = is_muted;
    }

    /// The lines of a record of `len` bytes, which are within the eager limit.
    #[cfg(feature = "tasks")]
    #[inline(always)]
    pub fn lines_for(&self, len: usize) -> u16 {
        self.node.inbox(self.route(self.rank())).lines_for(len)
    }

    /// Sends a record of `lines` lines to a rank that has just been watched, if there is room.
    #[inline(always)]
    pub fn send(&mut self, rank: Rank, tag: Tag, bytes: &[u8], lines: u16) -> Result<bool, Fault> {
        if !self.ends[rank.index()].sender.has_room(lines) {
            self.read_credit(rank)?;
        }
        let (route, sender) = (self.route(rank), &mut self.ends[rank.index()].sender);
        let has_room = sender.has_room(lines);
        if has_room {
            let header = Label::short(tag).header(Place::Inline, bytes.len());
            self.node.publish((route, &self.node.outbox(route)), sender, header, lines, bytes);
        } else {
            self.node.port.trace(Event::Full(rank));
        }
        Ok(has_room)
    }

    /// Claims the line of the next record to `rank`, as an endpoint does between its polls.
    #[inline(always)]
    pub fn prepare_to_send(&self, rank: Rank) {
        if Path::HAS_FAST {
            let ring = self.node.outbox(self.route(rank));
            self.ends[rank.index()].sender.claim(&self.node.memory, &ring, 0, 1);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn read_credit(&mut self, rank: Rank) -> Result<Receipt, Fault> {
        let (route, ends) = (self.route(rank), &mut self.ends[rank.index()]);
        self.node.read_credit(route, &ends.peer, &mut ends.sender)
    }

    /// The lines sent to `rank` that the latest credit does not cover.
    #[inline(always)]
    pub fn in_flight(&self, rank: Rank) -> u16 {
        self.ends[rank.index()].sender.in_flight(&self.node.outbox(self.route(rank)))
    }

    /// Asks `rank` to ring when it next gives credit. Read its credit once more after this.
    pub fn await_credit(&mut self, rank: Rank) {
        let ring = self.node.outbox(self.route(rank));
        self.ends[rank.index()].sender.await_credit(&self.node.memory, &ring);
        notifier::fence(&self.node.memory, &self.node.port, false);
    }

    /// Tells all ranks that this one has failed.
    pub fn fail(&self) {
        let Node { memory, layout, port, .. } = &self.node;
        if self.enter().is_ok() {
            mark(memory, layout.geometry(), self.rank(), port, Exit::Failed);
        }
    }
}

impl<M: Memory + Clone, P: Port + Clone, T: Table> Local<M, P, T> {
    /// Whether `route` can be taken now. It cannot while a chunk is lent on it.
    pub(crate) fn is_free(&mut self, route: Route, is_for_sending: bool) -> Result<bool, Fault> {
        self.node.check_current()?;
        let channel = self.channel(route);
        if channel.is_receiver_taken || is_for_sending && channel.is_sender_taken {
            return Err(Fault::Taken);
        }
        if is_for_sending {
            self.receipt(route)?;
        }
        let is_lent = |index| self.chunks.borrower(index) == Some(route);
        Ok(!(is_for_sending && (0..self.node.layout.chunks()).any(is_lent)))
    }

    /// Takes `lane`, muted. Each of its routes is free, and `RANKS` is enough.
    #[inline]
    pub(crate) fn take_lane<X: PerPeer, const RANKS: usize>(
        &mut self,
        lane: LaneId,
    ) -> WholeLane<M, P, LayoutOf<T>, X, RANKS> {
        self.halves += 1;
        let Node { memory, membership, layout, port, .. } = &self.node;
        let (memory, layout, port) = (memory.clone(), layout.clone(), port.clone());
        let node =
            Node { memory, membership: *membership, notifier: Notifier::AWAKE, layout, port };
        let closed = Ends {
            peer: Peer::UNKNOWN,
            receiver: RingReceiver::CLOSED,
            sender: RingSender::CLOSED,
            owes_credit: false,
            is_discarding: false,
            user: X::NEW,
        };
        let mut whole = WholeLane { node, lane, is_muted: true, ends: [closed; RANKS] };
        let mut was_busy = false;
        for peer in Rank::all(whole.ranks()) {
            let (channel, ends) =
                (self.channel(Route { peer, lane }), &mut whole.ends[peer.index()]);
            (ends.peer, channel.is_receiver_taken) = (channel.peer, true);
            core::mem::swap(&mut ends.receiver, &mut channel.receiver);
            if X::SENDS {
                core::mem::swap(&mut ends.sender, &mut channel.sender);
                channel.is_sender_taken = true;
            }
            was_busy |= ends.receiver.set(Signals::BUSY, false);
            whole.ask_for_records(peer);
        }
        notifier::fence(&self.node.memory, &self.node.port, was_busy);
        whole
    }

    /// Says whether `whole` was taken from this incarnation. If so, it must not be used again.
    pub(crate) fn restore_lane<X: PerPeer, const RANKS: usize>(
        &mut self,
        whole: &mut WholeLane<M, P, LayoutOf<T>, X, RANKS>,
    ) -> bool {
        let is_ours = self.node.is_same(&whole.node)
            && Rank::all(whole.ranks()).all(|it| self.channel(whole.route(it)).is_receiver_taken);
        for peer in Rank::all(whole.ranks()).filter(|_| is_ours) {
            self.watch_peer(peer);
            let (route, known) = (whole.route(peer), *self.peer(peer));
            let seen = core::mem::replace(&mut whole.ends[peer.index()].peer, known);
            let is_behind = seen.incarnation() != known.incarnation()
                || seen.state.health() == Health::Unknown
                    && known.state.health() != Health::Unknown;
            let state = &mut self.channel(route).peer.state;
            if !is_behind && seen.state.is_told() && state.is_told() {
                // A failure that the lane's user has been told of is not news again.
                _ = state.check_alive(peer);
            }
            state.inherit(seen.state, is_behind);
            if is_behind && self.node.check_current().is_ok() {
                whole.restart(peer);
            }
            // A refusal stands, as its caller may have yet to read it.
            whole.ends[peer.index()].receiver.set(Signals::WAITING | Signals::MUTED, false);
            whole.give_credit(peer);
            let (channel, ends) = (self.channel(route), &whole.ends[peer.index()]);
            (channel.receiver, channel.is_receiver_taken) = (ends.receiver, false);
            if X::SENDS {
                (channel.sender, channel.is_sender_taken) = (ends.sender, false);
            }
        }
        self.halves -= u32::from(is_ours);
        is_ours
    }
}
