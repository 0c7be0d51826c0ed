//! The calls between this rank and one peer.
//!
//! A call is one record, and its credit is the answer: the target gives that only after the function has
//! returned. A result is one more record, in the other direction. A rank never asks for a result while
//! the peer still owes one. So a late result cannot pass for a later one, and one slot holds a result for
//! which the ring has no room. A drain thus never waits for room, and two ranks that call each other finish.

use super::function::{Answer, Frame, MAX_BYTES, Signature};
use crate::Port;
use crate::memory::header::Presence;
use crate::memory::layout::WORD;
use crate::parts::node::{Hold, LocationOf};
use crate::parts::peer_state::Health;
use crate::parts::record::{Fault, HEADER};
use crate::parts::{Channel, Ends, LINE, LaneRing, Node};
use crate::platform::event::Event;
use crate::platform::{Intent, Location, Memory};
use crate::protocol::local::whole_lane::{Peer, PerPeer};
use crate::ring::{Kind, Position, Ring, Stamp};

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Exchange<L> {
    /// The position after the latest call that was waited for. It is closed once the peer has restarted.
    pub called: Position,
    /// Whether the peer has yet to send a result, which its caller may have stopped waiting for.
    pub owes_result: bool,
    /// Whether `outgoing` waits for room.
    pub has_unsent: bool,
    /// While the peer's header says this, a drain need only look for the stamp `expected` at `head`.
    quiet_while: Presence,
    pub expected: Position,
    pub head: L,
    pub incoming: Answer,
    pub outgoing: Answer,
}

impl<L> PerPeer<L> for Exchange<L> {
    const ENDS: Ends = Ends::all();

    fn new(head: L) -> Self {
        Exchange {
            called: Position::CLOSED,
            owes_result: false,
            has_unsent: false,
            quiet_while: Presence::NEVER,
            expected: Position::CLOSED,
            head,
            incoming: Answer::NONE,
            outgoing: Answer::NONE,
        }
    }

    /// A caller that still waits for other ranks has yet to hand `incoming` on.
    fn reset(&mut self) {
        (self.called, self.expected) = (Position::CLOSED, Position::CLOSED);
        (self.owes_result, self.has_unsent) = (false, false);
    }
}

impl<L> Exchange<L> {
    /// Has the next drain look at everything.
    #[inline]
    pub fn disturb(&mut self) {
        self.quiet_while = Presence::NEVER;
    }
}

pub(super) type Partner<H> = Peer<H, Exchange<LocationOf<H>>>;

impl<H: Hold> Partner<H> {
    /// As [`watch`](Peer::watch). It also sends a result that waits for room, or else asks for the
    /// doorbell for when there is some.
    #[cold]
    pub(super) fn attend(&mut self, node: &mut Node<H>) -> bool {
        let is_up = self.watch(node);
        while self.user.has_unsent {
            let (ring, Answer { bytes, refusal }) = (node.on(&self.outbox), &self.user.outgoing);
            if !is_up
                || send(&mut self.channel, ring, Kind::RESULT, Signature(*refusal), bytes)
                    != Err(Fault::WouldBlock)
            {
                self.user.has_unsent = false;
            } else if !self.channel.await_credit(ring) {
                break;
            }
        }
        is_up
    }

    /// Reads the record at `line`, which is next and stays.
    #[cfg_attr(for_speed, inline(always))]
    pub(super) fn read(&self, node: &Node<H>, line: LocationOf<H>, frame: &mut Frame) {
        let ring = node.on(&self.inbox);
        node.memory.prefetch(ring.flag(), Intent::Write);
        node.lines().staged(line, HEADER, &mut frame.bytes);
        frame.signature = Signature(node.lines().staged_word(line.plus(WORD)));
        let message =
            ring.message(self.channel.consumer.position(), frame.signature.tag(), MAX_BYTES);
        node.port.trace(Event::Received(message));
    }

    /// Notes what [`is_calm`](Self::is_calm) and [`arrival`](Self::arrival) compare with.
    pub(super) fn prepare(&mut self, node: &Node<H>) {
        let channel = &self.channel;
        let is_calm = channel.state.health >= Health::Up
            && !self.user.has_unsent
            && !channel.consumer.owes_credit();
        // So the look at this rank's own header also tells whether it has ended.
        let presence =
            if self.inbox.route.peer == node.rank { node.presence } else { channel.presence };
        self.user.quiet_while = if is_calm { presence } else { Presence::NEVER };
        match channel.consumer.position() {
            position if position.is_open() => self.expect_at(node, position),
            // A closed ring may hold anything, and the first word of this rank's header is no stamp.
            _ => (self.user.head, self.user.expected) = (node.ours, Position::CLOSED),
        }
    }

    #[inline]
    pub(super) fn expect_at(&mut self, node: &Node<H>, position: Position) {
        (self.user.head, self.user.expected) =
            (node.on(&self.inbox).slot(position), position.plus(LINE));
    }

    /// Whether a drain has nothing to do for this peer but to look for a record.
    #[inline]
    pub(super) fn is_calm(&self, node: &Node<H>) -> bool {
        self.user.quiet_while.is_in(&node.memory, self.inbox.theirs)
    }

    /// The kind of the next record of a peer that is calm, if it has sent one.
    #[inline]
    pub(super) fn arrival(&self, node: &Node<H>) -> Option<Kind> {
        Stamp(node.lines().poll(self.user.head)).kind_before(self.user.expected)
    }
}

/// Sends one line to a rank that is up. It `WouldBlock` if there is no room.
#[cfg_attr(for_speed, inline(always))]
pub(super) fn send<H: Hold>(
    channel: &mut Channel,
    ring: LaneRing<'_, H>,
    kind: Kind,
    signature: Signature,
    bytes: &[u8],
) -> Result<(), Fault> {
    let port = &ring.node.port;
    if !channel.find_room(ring, 1)? {
        port.trace(Event::Full(ring.at.route.peer));
        return Err(Fault::WouldBlock);
    }
    port.trace(Event::Sent(ring.message(channel.producer.position(), signature.tag(), MAX_BYTES)));
    channel.put_line(ring, kind, signature.0, bytes);
    Ok(())
}
