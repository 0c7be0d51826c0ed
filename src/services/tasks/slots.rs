//! Where messages wait.
//!
//! Each channel has, for each peer, `depth` slots for what this rank sends and as many for what it
//! receives. A message goes from a slot here to the slot with the same index there, and is sent only
//! when that is free. So the lane can always be drained, and no channel holds up another. A reply
//! comes back through the two slots of its request.

use core::ops::Range;

use super::declaration::Entry;
use super::error::Cause;
use super::list::{Id, Linked, Links, List};
use crate::Rank;

/// The bytes before each slot's message, so that a first record is one run of bytes.
pub(super) const HEADER: usize = 8;

/// A channel or a service, by its place in the table, and the rank at its other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub channel: u16,
    pub rank: Rank,
}

/// A [`Cause`] in one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Unanswered,
    Undecodable,
    TooLarge,
    Mismatch,
    OtherAddressSpace,
    Gone,
    Restarted,
    Corrupt,
}

impl Fault {
    pub fn on(self, entry: &Entry) -> Cause {
        match self {
            Fault::Unanswered => Cause::Unanswered,
            Fault::Undecodable => Cause::Undecodable,
            Fault::TooLarge => Cause::TooLarge { max: entry.size },
            Fault::Mismatch => Cause::Mismatch,
            Fault::OtherAddressSpace => Cause::OtherAddressSpace,
            Fault::Gone => Cause::Gone,
            Fault::Restarted => Cause::Restarted,
            Fault::Corrupt => Cause::Corrupt,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Free,
    /// In the peer's outbox.
    Outgoing(Outgoing),
    /// The request has been sent.
    Asked,
    /// It holds the reply, for its caller to take.
    Answered,
    Failed(Fault),
    /// In the channel's inbox.
    Unread,
    /// In the channel's inbox, in place of a message.
    News(Fault),
    /// A server has the request.
    Serving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outgoing {
    Greeting,
    Credit,
    Message,
    Request,
    /// The caller has given up on the request that this slot has sent.
    Cancel,
    Reply,
    Refusal(Fault),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    links: Links,
    pub state: State,
    pub address: Address,
    pub index: u16,
    /// Counts the caller's requests through this slot, and comes back with the reply. A server answers
    /// only the latest that it has seen, and a lane holds too few for the count to wrap meanwhile.
    pub generation: u16,
    /// Whether no reply has come to the latest request, whose caller may have given up.
    pub is_owed: bool,
    /// Whether `send_blocking` waits for this message to leave, or a caller for this request's reply.
    pub is_awaited: bool,
    /// The caller's waiter.
    pub waiter: Option<Id>,
    /// Counts the requests that have come or the messages that were awaited, for a [`Claim`].
    pub serial: u32,
    pub len: u32,
    offset: u32,
}

impl Slot {
    pub const FREE: Slot = Slot {
        links: Links::NONE,
        state: State::Free,
        address: Address { channel: 0, rank: Rank(0) },
        index: 0,
        generation: 0,
        is_owed: false,
        is_awaited: false,
        waiter: None,
        serial: 0,
        len: 0,
        offset: 0,
    };

    /// Where its header and `len` bytes of its message are.
    #[inline]
    pub fn record(&self, len: usize) -> Range<usize> {
        self.offset as usize..self.offset as usize + HEADER + len
    }

    #[inline]
    pub fn message(&self) -> Range<usize> {
        self.offset as usize + HEADER..self.record(self.len as usize).end
    }
}

impl Linked for Slot {
    #[inline]
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

/// Names a request or an awaited message, until its slot is used for another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub slot: Id,
    pub serial: u32,
}

/// One channel between this rank and one peer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pair {
    /// The sending slots that are not in use. A channel's go round in one order, as do its credits.
    pub free: List,
    first_slot: u32,
    depth: u16,
    /// The messages that have come and have not been credited, and those of them that have been read.
    pub held: u16,
    pub read: u16,
    pub has_greeted: bool,
    /// What the peer's greeting has shown.
    pub agreement: Option<Result<(), Fault>>,
    /// Whether messages have gone ahead of the peer's greeting, which may yet refuse them.
    pub is_unconfirmed: bool,
    /// Why messages may have been lost, until a sender has been told.
    pub loss: Option<Fault>,
}

impl Pair {
    pub const UNUSED: Pair = Pair {
        free: List::EMPTY,
        first_slot: 0,
        depth: 0,
        held: 0,
        read: 0,
        has_greeted: false,
        agreement: None,
        is_unconfirmed: false,
        loss: None,
    };

    pub const fn slots(entry: &Entry) -> usize {
        2 + 2 * entry.depth as usize
    }

    pub const fn bytes(entry: &Entry) -> u64 {
        2 * entry.depth as u64 * (HEADER + entry.size) as u64
    }

    /// Lays out the slots from `first_slot` on, and their bytes from `offset` on.
    pub fn new(
        entry: &Entry,
        address: Address,
        slots: &mut [Slot],
        (first_slot, offset): (usize, usize),
    ) -> Pair {
        let mut pair = Pair { first_slot: first_slot as u32, depth: entry.depth, ..Pair::UNUSED };
        slots[first_slot..][..2].fill(Slot { address, ..Slot::FREE });
        for place in 0..2 * entry.depth {
            let offset = (offset + usize::from(place) * (HEADER + entry.size)) as u32;
            let id = pair.slot(2 + place);
            slots[id.index()] = Slot { address, index: place % entry.depth, offset, ..Slot::FREE };
            if place < entry.depth {
                pair.free.push(slots, id);
            }
        }
        pair
    }

    /// The slot that stands in an outbox for a greeting or a credit.
    #[inline]
    pub fn control(&self) -> Id {
        self.slot(0)
    }

    /// The slot that stands in an inbox for this news of the peer. Each kind has its own, so that none
    /// displaces another. An end and a disagreement take slots that they have put out of use.
    pub fn news(&self, fault: Fault, entry: &Entry) -> Id {
        match fault {
            _ if entry.is_service => self.slot(1),
            Fault::Restarted => self.slot(1),
            Fault::Gone | Fault::Corrupt => self.control(),
            _ => self.slot(2 + self.depth),
        }
    }

    #[inline]
    pub fn sending(&self, index: u16) -> Option<Id> {
        (index < self.depth).then(|| self.slot(2 + index))
    }

    #[inline]
    pub fn receiving(&self, index: u16) -> Option<Id> {
        (index < self.depth).then(|| self.slot(2 + self.depth + index))
    }

    /// Credit goes back for half the depth at a time, or at once to a sender that has run out.
    #[inline]
    pub fn is_credit_due(&self) -> bool {
        self.read > 0 && (2 * self.read >= self.depth || self.held == self.depth)
    }

    #[inline]
    fn slot(&self, place: u16) -> Id {
        Id::new(self.first_slot as usize + usize::from(place))
    }
}
