//! The target's side of a call.
//!
//! A call is one record, and its credit is the answer: the target gives that only after the function has
//! returned. A result is one more record, in the other direction. A rank never asks for a result while
//! the peer still owes one. So a late result cannot pass for a later one, and one slot holds a result for
//! which the ring has no room. A drain thus never waits for room, and two ranks that call each other finish.
//!
//! Posts get their credit only when a drain has emptied every ring. So one drain runs at most a ringful
//! from each poster, and then the code that they have interrupted gets its chance.

use super::function::{Functions, Payload, Signature};
use crate::memory::header::Presence;
use crate::memory::layout::WORD;
use crate::on_drop::OnDrop;
use crate::parts::node::{Hold, LocationOf};
use crate::parts::record::{Fault, HEADER};
use crate::parts::{Ends, LINE, Node};
use crate::platform::event::Event;
use crate::platform::{Intent, Location, Memory, Section};
use crate::protocol::local::whole_lane::{Peer, PerPeer};
use crate::ring::{Kind, Position, Ring, Signals, Stamp};
use crate::services::delivery::drain::{BUDGET, Deliverable, Drain, PortOf, State};
use crate::{Port, Rank};

/// The calls between this rank and one peer.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Exchange {
    /// Whether the peer has yet to send a result, which its caller may have stopped waiting for.
    pub owes_result: bool,
    /// Whether `incoming` is a result, and not a refusal.
    pub has_result: bool,
    /// Whether the function has run, while `outgoing` waits for room.
    pub unsent: Option<bool>,
    /// The position after the latest call that was waited for, if that went to this incarnation.
    pub called: Option<Position>,
    /// While the peer's header says this, a drain need only look for the stamp `expected` at the head.
    quiet_while: Presence,
    expected: Position,
    pub incoming: Payload,
    outgoing: Payload,
}

impl PerPeer for Exchange {
    const NEW: Self = Exchange {
        owes_result: false,
        has_result: false,
        unsent: None,
        called: None,
        quiet_while: Presence::NEVER,
        expected: Position::CLOSED,
        incoming: Payload::EMPTY,
        outgoing: Payload::EMPTY,
    };
    const ENDS: Ends = Ends::all();

    /// A caller that still waits for other ranks has yet to hand this result on.
    fn reset(&mut self) {
        *self = Exchange { incoming: self.incoming, ..Self::NEW };
    }

    fn is_waiting(&self) -> bool {
        self.unsent.is_some()
    }
}

pub(super) type Exchanges<P, const RANKS: usize> = State<P, Exchange, RANKS>;

impl<P: Deliverable, const RANKS: usize> Exchanges<P, RANKS> {
    /// Sends one line to a rank that has just been watched, if there is room.
    #[cfg_attr(for_speed, inline(always))]
    pub(super) fn send(
        &mut self,
        rank: Rank,
        kind: Kind,
        word: u32,
        bytes: &[u8],
    ) -> Result<bool, Fault> {
        let (channel, ring) = self.lane.to(rank);
        if !channel.find_room(ring, 1)? {
            ring.node.port.trace(Event::Full(rank));
            return Ok(false);
        }
        let message =
            ring.message(channel.producer.position(), Signature(word).tag(), Payload::LEN);
        ring.node.port.trace(Event::Sent(message));
        channel.put(ring, kind, word, (HEADER, HEADER), bytes);
        Ok(true)
    }

    /// Follows a change in the header of `rank`. Sends a result that waits for room, or else asks for
    /// the doorbell for when there is some.
    #[cold]
    #[inline(never)]
    pub(super) fn attend(&mut self, rank: Rank) {
        let is_up = self.lane.watch(rank);
        while let Exchange { unsent: Some(has_run), outgoing, .. } = *self.lane.user(rank) {
            if !is_up || self.send(rank, Kind::RESULT, has_run.into(), &outgoing.0) != Ok(false) {
                self.lane.user(rank).unsent = None;
            } else if let (channel, ring) = self.lane.to(rank)
                && !channel.await_credit(ring)
            {
                break;
            }
        }
        let (node, peer) = self.lane.open(rank);
        let is_settled = peer.user.unsent.is_none() && peer.channel.state.is_settled();
        peer.user.quiet_while = if is_settled { peer.channel.presence } else { Presence::NEVER };
        move_to(peer, node, peer.channel.consumer.position());
    }

    /// The ranks whose records may be served now.
    #[cfg_attr(for_speed, inline(always))]
    fn senders(&self) -> usize {
        let may_serve = !self.is_draining && (self.lane.enter().is_ok() || self.lane.has_left());
        if may_serve { self.lane.ranks() } else { 0 }
    }

    /// What a look at each ring and header shows.
    #[cfg_attr(for_speed, inline(always))]
    fn survey(&self) -> Survey {
        let (node, mut survey) = (&self.lane.node, Survey::Quiet);
        if self.is_draining | self.owes_credit || self.lane.enter().is_err() {
            return Survey::Busy;
        }
        for (index, peer) in self.lane.peers[..self.lane.ranks()].iter().enumerate() {
            if !is_unchanged(peer, node) {
                return Survey::Busy;
            } else if has_record(peer, node) {
                core::hint::cold_path();
                let Survey::Quiet = survey else { return Survey::Busy };
                survey = Survey::Record(index);
            }
        }
        survey
    }

    /// Whether the rank at `index` has sent a record.
    #[inline]
    fn has_record(&mut self, index: usize) -> bool {
        if let (node, peer) = self.lane.open_at(index)
            && !is_unchanged(peer, node)
        {
            self.attend(Rank(index as u8));
        }
        let (node, peer) = self.lane.open_at(index);
        has_record(peer, node)
    }

    /// Reads the record that the rank at `index` has sent. It stays in its ring until it is answered.
    #[cfg_attr(for_speed, inline(always))]
    fn read_record(&mut self, index: usize, payload: &mut Payload) -> (Stamp, Signature) {
        let (node, peer) = self.lane.open_at(index);
        let (line, stamp) = (peer.head, Stamp(node.lines().poll(peer.head)));
        node.memory.prefetch(node.on(&peer.inbox).flag(), Intent::Write);
        let signature = Signature(node.lines().staged_word(line.plus(WORD)));
        node.lines().staged(line, HEADER, &mut payload.0);
        let (ring, position) = (node.on(&peer.inbox), peer.channel.consumer.position());
        node.port.trace(Event::Received(ring.message(position, signature.tag(), Payload::LEN)));
        self.is_draining = true;
        (stamp, signature)
    }

    /// Comes after the function of the record with `stamp`, and says if its sender may have more.
    #[cfg_attr(for_speed, inline(always))]
    fn answer(&mut self, index: usize, stamp: Stamp, has_run: bool, payload: &Payload) -> bool {
        self.is_draining = false;
        let (node, peer) = self.lane.open_at(index);
        if !(stamp.is(peer.user.expected, Kind::CALL) && has_run && node.is_unmarked()) {
            self.answer_otherwise(Rank(index as u8), stamp, has_run, payload);
            return true;
        }
        move_to(peer, node, peer.user.expected);
        let (ring, consumer) = (node.on(&peer.inbox), &mut peer.channel.consumer);
        consumer.set(Signals::REJECTING, false);
        if consumer.write_flag(ring) || ring.is_peer_asleep() {
            core::hint::cold_path();
            ring.notify();
        }
        has_record(peer, node) | self.owes_credit
    }

    #[cold]
    #[inline(never)]
    fn answer_otherwise(&mut self, rank: Rank, stamp: Stamp, has_run: bool, payload: &Payload) {
        let (node, peer) = self.lane.open(rank);
        // The caller may have restarted while the function ran.
        if !stamp.is_before(peer.user.expected) {
            return;
        }
        let is_message = stamp.kind().0 < Kind::POST.0;
        let lines =
            if is_message { peer.channel.lines_of_message(node.on(&peer.inbox)) } else { 1 };
        move_to(peer, node, peer.channel.consumer.position().plus(lines * LINE));
        if node.check_current().is_err() {
            return;
        }
        let Peer { channel, inbox, user, .. } = peer;
        self.owes_credit = true;
        match stamp.kind() {
            Kind::POST | Kind::PLAIN => {}
            Kind::COLLECT => {
                (user.unsent, user.outgoing) = (Some(has_run), *payload);
                self.attend(rank);
            }
            Kind::RESULT => {
                (user.incoming, user.has_result, user.owes_result) = (*payload, has_run, false);
                // Another thread's drain may have taken it, with no doorbell.
                if self.sleepers > 0 {
                    node.port.ring(node.rank);
                }
            }
            _ => {
                channel.consumer.set(Signals::REJECTING, !has_run);
                channel.give_credit(node.on(inbox));
            }
        }
    }

    /// Gives the credit that a drain has held back, and says if a record has come with no doorbell.
    #[inline(never)]
    fn settle(&mut self) -> bool {
        self.owes_credit = false;
        self.lane.node.ranks().fold(false, |has_more, rank| {
            let (channel, ring) = self.lane.from(rank);
            if !channel.consumer.owes_credit() {
                return has_more;
            }
            // A poster that had no room reads this credit first, and so knows to notify.
            let was_full = channel.consumer.owed() >= ring.lap();
            channel.give_credit(ring);
            has_more || !was_full && channel.consumer.is_full(ring)
        })
    }
}

#[derive(Clone, Copy)]
enum Survey {
    Quiet,
    /// The rank with this index has a record, and nothing else is to be done.
    Record(usize),
    Busy,
}

#[cfg_attr(for_speed, inline(always))]
fn is_unchanged<H: Hold>(peer: &Peer<LocationOf<H>, Exchange>, node: &Node<H>) -> bool {
    peer.user.quiet_while.is_in(&node.memory, peer.inbox.theirs)
}

#[cfg_attr(for_speed, inline(always))]
fn has_record<H: Hold>(peer: &Peer<LocationOf<H>, Exchange>, node: &Node<H>) -> bool {
    Stamp(node.lines().glance(peer.head)).is_before(peer.user.expected)
}

/// Has the ring from `peer` go on at `position`. Its sender is not told.
#[cfg_attr(for_speed, inline(always))]
fn move_to<H: Hold>(peer: &mut Peer<LocationOf<H>, Exchange>, node: &Node<H>, position: Position) {
    peer.channel.consumer.advance(position);
    (peer.head, peer.user.expected) = (node.on(&peer.inbox).slot(position), position.plus(LINE));
}

pub(super) struct Server<'f, P: Deliverable, const RANKS: usize> {
    pub drain: Drain<P, Exchange, RANKS>,
    pub functions: &'f Functions<'f>,
}

impl<P: Deliverable, const RANKS: usize> Server<'_, P, RANKS> {
    /// Runs the functions that have been called, one of each rank in turn, and says if there may be more.
    #[inline]
    pub fn serve(&self) -> bool {
        self.drain.shared.section(
            #[cfg_attr(for_speed, inline(always))]
            |section| {
                let port = self.drain.shared.port();
                port.trace(Event::Call("drain"));
                let _span = OnDrop(|| port.trace(Event::End));
                let has_more = match section.with(|state| state.survey()) {
                    Survey::Quiet => false,
                    Survey::Record(index) => self.serve_one(&section, index),
                    Survey::Busy => true,
                };
                has_more && self.serve_rounds(&section)
            },
        )
    }

    #[cold]
    #[inline(never)]
    fn serve_rounds(&self, section: &Section<'_, PortOf<P>, Exchanges<P, RANKS>>) -> bool {
        let mut served = 1;
        while served < BUDGET {
            let (ranks, mut has_more) = (section.with(|state| state.senders()), false);
            for index in (0..ranks).filter(|&index| section.with(|state| state.has_record(index))) {
                has_more |= self.serve_one(section, index);
                served += 1;
            }
            if ranks == 0 || !has_more && !section.with(|state| state.owes_credit && state.settle())
            {
                return false;
            }
        }
        true
    }

    /// Serves the record that the rank at `index` has sent, and says if there may be more to do.
    #[cfg_attr(for_speed, inline(always))]
    fn serve_one(
        &self,
        section: &Section<'_, PortOf<P>, Exchanges<P, RANKS>>,
        index: usize,
    ) -> bool {
        let payload = &mut { Payload::EMPTY };
        let (stamp, signature) = section.with(|state| state.read_record(index, payload));
        // No credit may tell the caller that a function has finished which has not.
        let unwinding =
            OnDrop(|| section.with(|state| (state.is_draining = false, state.lane.fail()).1));
        let has_run = match stamp.kind() {
            Kind::POST | Kind::CALL | Kind::COLLECT => (self.functions.get(signature.place()))
                .is_some_and(|function| function.run(Rank(index as u8), signature, payload)),
            kind => kind == Kind::RESULT && signature.0 != 0,
        };
        core::mem::forget(unwinding);
        section.with(|state| state.answer(index, stamp, has_run, payload))
    }
}
