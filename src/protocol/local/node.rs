//! One rank's hold on its node's MPBs: moving a record through a ring, and waking the other end.

use core::borrow::Borrow;
use core::ops::Deref;

use crate::memory::data::Data;
use crate::memory::flags::{Position, Session, Signals};
use crate::memory::header::Presence;
use crate::memory::layout::{Layout, Ring, Route};
use crate::memory::lines::Lines;
use crate::parts::chunk_pool::ChunkName;
use crate::parts::membership::{Membership, Peer};
use crate::parts::notifier::{self, Notifier};
use crate::parts::record::{Kind, SentFlag};
use crate::parts::ring_receiver::{Head, RingReceiver};
use crate::parts::ring_sender::RingSender;
use crate::platform::Memory;
use crate::protocol::transport::{Decision, Fault, Found, Label, Path, Place, Receipt, Record};
use crate::trace::{Event, Message};
use crate::{Port, Rank, Tag};

/// `$memory`, for a run of accesses to one MPB. Without a fast path that would only add code.
macro_rules! focus {
    ($memory:expr, $rank:expr) => {
        cfg_select! {
            target_pointer_width = "64" => &$memory.focus($rank),
            _ => &$memory,
        }
    };
}

// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub(super) struct Node<M, P, L> {
    pub memory: M,
    pub membership: Membership,
    pub notifier: Notifier,
    pub layout: L,
    pub port: P,
}

impl Label {
    /// The header of a record with this label, and with `remaining` bytes of its message to go.
    #[inline(always)]
    pub(super) fn header(self, place: Place, remaining: usize) -> (SentFlag, u32) {
        let kind = match place {
            Place::Chunk(_) => Kind::Chunk,
            Place::Inline if self.wants_receipt => Kind::Urgent,
            Place::Inline => Kind::Plain,
        };
        (SentFlag::new(self.tag, self.first, kind), remaining as u32)
    }
}

/// The message that starts at `position`, for a trace.
#[inline(always)]
fn message(route: Route, position: Position, tag: Tag, len: usize) -> Message {
    let position = position.since(Position::ZERO);
    Message { peer: route.peer, lane: route.lane.to_user(), tag, len: len as u32, position }
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>> Node<M, P, L> {
    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.membership.rank()
    }

    /// Comes before every write, so that an endpoint whose rank has attached again makes none.
    #[inline(always)]
    pub fn check_current(&self) -> Result<(), Fault> {
        if self.is_current() { Ok(()) } else { Err(Fault::Detached) }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn is_current(&self) -> bool {
        self.membership.is_current(&self.memory)
    }

    /// Whether `other` is a hold of the same incarnation, in the same job.
    pub fn is_same(&self, other: &Self) -> bool {
        let name = |it: &Self| (it.memory.identity(), it.rank(), it.membership.incarnation());
        name(self) == name(other) && self.layout.geometry_words() == other.layout.geometry_words()
    }

    #[inline(always)]
    pub fn outbox(&self, route: Route) -> Ring {
        self.layout.ring(route.peer, self.rank(), route.lane)
    }

    #[inline(always)]
    pub fn inbox(&self, route: Route) -> Ring {
        self.layout.ring(self.rank(), route.peer, route.lane)
    }

    /// The fast path: sends all of `data` in one record of `lines` lines, if there is room and both
    /// ranks are in good health. The `ring` is worked out last, which frees registers.
    #[inline(always)]
    pub fn send_whole<R: Borrow<Ring>>(
        &self,
        (route, peer, sender): (Route, &Peer, &mut RingSender),
        ring: impl FnOnce() -> R,
        label: Label,
        (data, lines): (impl Data, u16),
    ) -> bool {
        if !sender.has_room(lines) {
            return false;
        }
        let ours = focus!(self.memory, self.rank());
        if !self.membership.is_unmarked(ours) {
            return false;
        }
        let theirs = focus!(self.memory, route.peer);
        if !peer.is_reachable(theirs, route.peer) {
            return false;
        }
        let (ring, position) = (ring(), sender.position());
        let header = label.header(Place::Inline, data.size());
        self.copying(
            ring.borrow(),
            data.size(),
            #[inline(always)]
            || sender.publish(theirs, ring.borrow(), header, lines, data),
        );
        self.trace_sent(route, position, header);
        notifier::after_record((ours, theirs), &self.port, ring.borrow(), position);
        true
    }

    /// As `send_whole`, for `data` of any size.
    #[inline(always)]
    pub fn send_lines(
        &self,
        ends: (Route, &Peer, &mut RingSender),
        ring: &Ring,
        label: Label,
        data: impl Data,
    ) -> bool {
        data.size() <= ring.capacity()
            && self.send_whole(ends, || ring, label, (data, ring.lines_for(data.size())))
    }

    /// Sends a record of `lines` lines, for which there is room.
    #[inline(always)]
    pub fn publish(
        &self,
        (route, ring): (Route, &Ring),
        sender: &mut RingSender,
        header: (SentFlag, u32),
        lines: u16,
        bytes: impl Data,
    ) {
        let position = sender.position();
        self.copying(
            ring,
            bytes.size(),
            #[inline(always)]
            || sender.publish(focus!(self.memory, route.peer), ring, header, lines, bytes),
        );
        self.trace_sent(route, position, header);
        self.wake_receiver(route, position);
    }

    #[inline(always)]
    fn trace_sent(&self, route: Route, position: Position, (flag, len): (SentFlag, u32)) {
        if flag.is_first() {
            self.port.trace(Event::Sent(message(route, position, flag.tag(), len as usize)));
        }
    }

    /// Comes just before `receiver` moves past the first record of a message.
    #[inline(always)]
    pub fn trace_received(&self, route: Route, receiver: &RingReceiver, tag: Tag, len: usize) {
        self.port.trace(Event::Received(message(route, receiver.position(), tag, len)));
    }

    #[inline]
    fn wake_receiver(&self, route: Route, position: Position) {
        notifier::after_record(
            (&self.memory, &self.memory),
            &self.port,
            &self.outbox(route),
            position,
        );
    }

    #[inline(always)]
    pub fn read_credit(
        &self,
        route: Route,
        peer: &Peer,
        sender: &mut RingSender,
    ) -> Result<Receipt, Fault> {
        self.check_current()?;
        let (ring, session) = (self.outbox(route), self.membership.session(peer));
        sender.read_credit(&self.memory, &ring, session).map_err(|_| Fault::Corrupt)
    }

    #[inline]
    pub fn cut(&self, route: Route, sender: &RingSender) {
        if self.check_current().is_ok() {
            sender.cut(&self.memory, &self.outbox(route));
            self.wake_receiver(route, sender.position());
        }
    }

    /// See [`Receive::recv`](crate::protocol::Receive::recv). `receiver` is open.
    #[inline(always)]
    pub fn recv(
        &mut self,
        (route, ring): (Route, &Ring),
        receiver: &mut RingReceiver,
        (into, path): (&mut [u8], Path),
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Result<Found, Fault> {
        if path == Path::Fast {
            return Ok(self.recv_whole((route, ring), receiver, into, decide));
        }
        let found = self.read(ring, receiver, into, decide)?;
        self.pass((route, ring), receiver, found);
        Ok(found)
    }

    /// Moves past what `read` has found, unless that is to stay.
    #[inline(always)]
    pub fn pass(
        &mut self,
        (route, ring): (Route, &Ring),
        receiver: &mut RingReceiver,
        found: Found,
    ) {
        if let Found::Record(record, Decision::Take | Decision::Refuse) = found {
            let lines = if record.place == Place::Inline { ring.lines_for(record.len) } else { 1 };
            if record.label.first {
                self.trace_received(route, receiver, record.label.tag, record.remaining);
            }
            if receiver.advance(ring, record.label.first, lines) || record.label.wants_receipt {
                self.return_credit(route, receiver);
            }
        }
    }

    /// The fast path of `recv`.
    #[inline(always)]
    fn recv_whole(
        &mut self,
        (route, ring): (Route, &Ring),
        receiver: &mut RingReceiver,
        into: &mut [u8],
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Found {
        let record = |tag, len| Record {
            label: Label::short(tag),
            remaining: len,
            len,
            place: Place::Inline,
        };
        let found = {
            let ours = focus!(self.memory, ring.lines.rank);
            if !self.membership.is_current(ours) {
                return Found::Nothing;
            }
            receiver.read_whole(
                ours,
                ring,
                into,
                #[inline(always)]
                |tag, len| {
                    let is_wanted = decide(&record(tag, len)) == Decision::Take;
                    if is_wanted && !ring.fits_line(len) {
                        self.port.trace(Event::Copy);
                    }
                    is_wanted
                },
            )
        };
        let Some((tag, len)) = found else { return Found::Nothing };
        if !ring.fits_line(len) {
            self.port.trace(Event::End);
        }
        self.trace_received(route, receiver, tag, len);
        if receiver.advance(ring, true, ring.lines_for(len)) {
            self.return_credit(route, receiver);
        }
        Found::Record(record(tag, len), Decision::Take)
    }

    /// All of `recv` but moving past the record.
    #[inline(always)]
    pub fn read(
        &self,
        ring: &Ring,
        receiver: &mut RingReceiver,
        into: &mut [u8],
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Result<Found, Fault> {
        let ours = focus!(self.memory, ring.lines.rank);
        if !(if Path::HAS_FAST { self.membership.is_current(ours) } else { self.is_current() }) {
            return Err(Fault::Detached);
        }
        let (flag, remaining) = match receiver.head(ours, ring) {
            Head::Empty => return Ok(Found::Nothing),
            Head::Cut => return Ok(Found::Cut),
            Head::Record(flag, remaining) => (flag, remaining as usize),
        };
        let (len, place) = if flag.is(Kind::Chunk) {
            let name = ChunkName::from_word(receiver.chunk_name(ours, ring), &self.layout);
            let name = name.filter(|name| name.len <= remaining).ok_or(Fault::Corrupt)?;
            (name.len, Place::Chunk(name.index))
        } else {
            (
                if Path::HAS_FAST && ring.fits_line(remaining) {
                    remaining
                } else {
                    remaining.min(ring.capacity())
                },
                Place::Inline,
            )
        };
        let label =
            Label { tag: flag.tag(), first: flag.is_first(), wants_receipt: flag.is_urgent() };
        let record = Record { label, remaining, len, place };
        let (decision, into) = (decide(&record), into.split_at_mut(len.min(into.len())).0);
        match (decision, place) {
            (Decision::Leave, _) => {}
            (Decision::Refuse, _) => _ = receiver.set(Signals::REFUSING, true),
            (Decision::Take, Place::Inline) => self.copying(
                ring,
                into.len(),
                #[inline(always)]
                || receiver.read(ours, ring, into),
            ),
            (Decision::Take, Place::Chunk(index)) => {
                if !self.copying(
                    ring,
                    into.len(),
                    #[inline(always)]
                    || self.read_chunk(ring.ready.rank, receiver, index, into),
                ) {
                    return Ok(Found::Nothing);
                }
            }
        }
        Ok(Found::Record(record, decision))
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn read_chunk(
        &self,
        sender: Rank,
        receiver: &RingReceiver,
        index: u8,
        into: &mut [u8],
    ) -> bool {
        let chunk = self.layout.chunk(sender, index.into());
        self.memory.get_lines(chunk, into, self.layout.line_size());
        self.is_in_session(sender, receiver)
    }

    /// Whether the chunk just read still held its message. A sender that has restarted may fill it
    /// again before this ring's owner has heard of that, as another half may have greeted it.
    #[inline]
    pub fn is_in_session(&self, sender: Rank, receiver: &RingReceiver) -> bool {
        self.memory.signal_before_poll();
        let theirs = Presence::of(&self.memory, sender).incarnation();
        receiver.session() == Session::between(self.membership.incarnation(), theirs)
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn return_credit(&mut self, route: Route, receiver: &mut RingReceiver) {
        if self.notifier.count_credit(&self.port) {
            receiver.set(Signals::BUSY, true);
        }
        self.tell_sender(route, receiver);
    }

    /// Writes the ready flag, and wakes the sender if it waits for that.
    pub fn tell_sender(&self, route: Route, receiver: &mut RingReceiver) {
        if receiver.is_open() && self.check_current().is_ok() {
            let ring = self.inbox(route);
            let former = receiver.give_credit(&self.memory, &ring);
            notifier::after_credit(&self.memory, &self.port, &ring, former);
        }
    }

    /// As `tell_sender`, but lets the sender sleep on unless there is more to read. One that has yet
    /// to fill the ring reads this credit before it sleeps for room. `receiver` is open.
    #[cold]
    pub fn tell_position(&self, route: Route, receiver: &mut RingReceiver) {
        let ring = self.inbox(route);
        let former = receiver.give_credit(&self.memory, &ring);
        self.memory.signal_before_poll();
        if receiver.has_record(&self.memory, &ring) {
            notifier::after_credit(&self.memory, &self.port, &ring, former);
        }
    }

    /// Runs `copy`, which is a span on the timeline if it moves more than a line.
    #[inline(always)]
    pub fn copying<R>(&self, ring: &Ring, len: usize, copy: impl FnOnce() -> R) -> R {
        let is_long = self.port.is_traced() && !ring.fits_line(len);
        if is_long {
            self.port.trace(Event::Copy);
        }
        let result = copy();
        if is_long {
            self.port.trace(Event::End);
        }
        result
    }

    /// Answers a new incarnation of `rank`, once the rings from it have been opened.
    #[inline]
    pub fn greet(&self, rank: Rank, peer: &Peer) {
        self.membership.greet(&self.memory, &self.layout, rank, peer);
        notifier::after_news(&self.memory, &self.port, rank);
    }
}
