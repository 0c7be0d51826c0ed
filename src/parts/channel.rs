//! One rank's two ends of a lane.

use core::mem::replace;

use super::node::{Hold, LocationOf, Node};
use super::peer_state::PeerState;
use super::record::Fault;
use crate::memory::header::Presence;
use crate::memory::layout::Route;
use crate::ring::{Consumer, Position, Producer};

bitflags::bitflags! {
    /// The directions of a lane.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Ends: u8 {
        const SENDER = 1 << 0;
        const RECEIVER = 1 << 1;
    }
}

/// A rank's private state for one lane to and from one peer. An end that another holder has is
/// [`Position::TAKEN`] here.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Channel {
    pub(crate) state: PeerState,
    /// The lines past the producer's room that may start with old payload.
    pub(super) dirty: u16,
    /// The credits returned since this rank last prepared to sleep, up to the count that raises `BUSY`.
    pub(super) credits: u8,
    /// The lines that the consumer may still take before it gives credit.
    pub(super) until_credit: u8,
    /// The peer's header, as last seen. Both ends are in the session with that incarnation.
    pub(crate) presence: Presence,
    pub(crate) producer: Producer,
    pub(crate) consumer: Consumer,
}

impl Channel {
    /// All zeros, which are cheap to make. Attaching replaces it.
    pub(crate) const UNUSED: Channel = Channel {
        producer: Producer::at(Position::ZERO),
        consumer: Consumer::at(Position::ZERO),
        ..Channel::before(Presence::NONE)
    };

    /// One whose peer's header says `presence`, which may be left over. Any change shows a live rank.
    #[inline]
    pub(crate) const fn before(presence: Presence) -> Channel {
        Channel {
            state: PeerState::UNKNOWN,
            dirty: 0,
            credits: 0,
            until_credit: 0,
            presence,
            producer: Producer::at(Position::CLOSED),
            consumer: Consumer::at(Position::CLOSED),
        }
    }

    /// Whether the peer's `header` still says what it did.
    #[inline]
    pub(crate) fn is_unchanged<H: Hold>(&self, node: &Node<H>, header: LocationOf<H>) -> bool {
        self.presence.is_in(&node.memory, header)
    }

    /// Whether both ranks are well, as far as this one knows, and there is nothing to report.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn is_well<H: Hold>(&self, node: &Node<H>) -> bool {
        node.is_unmarked() && self.state.is_untroubled()
    }

    /// Fails if another holder has one of `ends`.
    #[inline]
    pub(crate) fn check_held(&self, ends: Ends) -> Result<(), Fault> {
        let is_taken = ends.contains(Ends::SENDER) && self.producer.position() == Position::TAKEN
            || ends.contains(Ends::RECEIVER) && self.consumer.position() == Position::TAKEN;
        if is_taken { Err(Fault::Taken) } else { Ok(()) }
    }

    /// Moves `ends` to a channel for another holder, with a copy of all that is known of the peer.
    #[inline]
    pub(crate) fn take(&mut self, ends: Ends) -> Channel {
        let (producer, consumer) = (Producer::at(Position::TAKEN), Consumer::at(Position::TAKEN));
        let mut taken = Channel { producer, consumer, ..*self };
        self.exchange(&mut taken, ends);
        taken
    }

    /// Swaps `ends` with `other`.
    #[inline]
    pub(crate) fn exchange(&mut self, other: &mut Channel, ends: Ends) {
        if ends.contains(Ends::SENDER) {
            self.producer = replace(&mut other.producer, self.producer);
            self.dirty = other.dirty;
        }
        if ends.contains(Ends::RECEIVER) {
            self.consumer = replace(&mut other.consumer, self.consumer);
            self.until_credit = other.until_credit;
        }
    }

    /// Starts those of `ends` that are held here again, in the peer's session.
    #[cfg_attr(for_size, inline(always))]
    pub(crate) fn follow_session<H: Hold>(&mut self, node: &Node<H>, route: Route, ends: Ends) {
        if ends.contains(Ends::SENDER) && self.check_held(Ends::SENDER).is_ok() {
            self.producer = Producer::at(Position::CLOSED);
            self.dirty = node.on(&node.outbox(route)).depth() as u16;
        }
        if ends.contains(Ends::RECEIVER) && self.check_held(Ends::RECEIVER).is_ok() {
            let inbox = node.inbox(route);
            self.consumer.open(node.on(&inbox), self.state.session);
            self.until_credit = node.on(&inbox).lines_per_credit();
        }
    }
}
