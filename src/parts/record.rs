//! What a lane carries: a stream of *records*.
//!
//! A *short* message is one record, and is sent or received in one step or not at all. A *long* one is
//! several pieces, and stays the sender's until the receiver has taken the last, so that a receiver that
//! gives up halfway can have it sent again. In a fast box, a record starts on a line:
//!
//! ```text
//! short   stamp | tag (16 bits), length (16) | its bytes, running on into further lines
//! piece   stamp | tag (16), chunk (16)        | bytes from this piece on | its bytes, unless it names a chunk
//! call    stamp | the function's signature   | 24 bytes
//! ```

use crate::memory::layout::{LaneId, MIN_LINE, Route, WORD};
use crate::ring::Kind;
use crate::{Envelope, Error, Rank, Tag};

/// The bytes before those of a short message,
pub(crate) const HEADER: usize = 2 * WORD;
/// and before those of a piece.
pub(crate) const PIECE_HEADER: usize = 3 * WORD;
/// What one line holds in any geometry.
pub(crate) const LINE_CAPACITY: usize = MIN_LINE - HEADER;

/// `Kind::PLAIN` is a short message whose credit can wait. All others get theirs at once.
impl Kind {
    /// A short message whose sender waits for the credit.
    pub(crate) const URGENT: Kind = Kind(1);
    pub(crate) const FIRST_PIECE: Kind = Kind(2);
    pub(crate) const NEXT_PIECE: Kind = Kind(3);
    /// A call that nobody waits for, one that is answered by its credit, and one that wants a result.
    pub(crate) const POST: Kind = Kind(4);
    pub(crate) const CALL: Kind = Kind(5);
    pub(crate) const COLLECT: Kind = Kind(6);
    pub(crate) const RESULT: Kind = Kind(7);
}

/// The bytes of the longest short message in a box of `depth` lines. Its record takes half the box,
/// which is more than the credit that a receiver sits on, so an empty lane always has room for it.
#[inline]
pub(crate) fn capacity(depth: u32, line_size: usize) -> usize {
    depth.div_ceil(2) as usize * line_size - HEADER
}

/// What a record says of the message that it is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub tag: Tag,
    /// Whether the record starts a message.
    pub first: bool,
    /// Whether the sender waits to hear that the message's last record was taken. The sender of a
    /// long message always does.
    pub wants_receipt: bool,
}

impl Label {
    /// That of a message in one record, whose sender does not wait.
    #[inline]
    pub(crate) const fn short(tag: Tag) -> Label {
        Label { tag, first: true, wants_receipt: false }
    }
}

/// Where a record's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// On the lane itself.
    Inline,
    Chunk(u8),
}

/// The next record on a lane, checked.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub label: Label,
    /// The bytes of the message in this record and all that follow.
    pub remaining: usize,
    /// The bytes in this record; at least one unless `remaining` is 0.
    pub len: usize,
    pub place: Place,
}

impl Record {
    /// Whether it is all of a message.
    #[inline]
    pub(crate) fn is_whole(&self) -> bool {
        self.label.first && self.len == self.remaining
    }

    /// The bytes before its own in a ring, and all that it takes there.
    #[inline]
    pub(crate) fn extent(&self) -> (usize, usize) {
        match self.place {
            Place::Chunk(_) => (PIECE_HEADER, PIECE_HEADER),
            Place::Inline if self.is_whole() => (HEADER, HEADER + self.len),
            Place::Inline => (PIECE_HEADER, PIECE_HEADER + self.len),
        }
    }

    /// That of the message which this record starts.
    #[inline]
    pub(crate) fn envelope(&self, from: Rank) -> Envelope {
        Envelope { from, tag: self.label.tag, len: self.remaining }
    }
}

/// What is at the head of a lane.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Head {
    Empty,
    /// Nothing, and the sender has cut its latest long message.
    Cut,
    Record(Record),
}

/// What a receive found.
#[derive(Clone, Copy, Debug)]
pub enum Found {
    Nothing,
    /// Nothing, and the sender has cut its latest long message.
    Cut,
    /// A record, and what was done with it.
    Record(Record, Decision),
}

/// What is done with the next record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It stays on the lane.
    Leave,
    /// As much of it as fits is copied to the start of the buffer. A first record ends any refusal.
    Take,
    /// It is discarded, and the sender is asked to send its message again. Not for a first record.
    Refuse,
    /// It is discarded, and the sender is told so if it waits.
    Reject,
}

impl Head {
    /// Has `decide` say what is done with a record, and `pass` do that, unless it finds the record void.
    #[inline]
    pub(crate) fn settle(
        self,
        decide: impl FnOnce(&Record) -> Decision,
        pass: impl FnOnce(&Record, Decision) -> bool,
    ) -> Found {
        let record = match self {
            Head::Empty => return Found::Nothing,
            Head::Cut => return Found::Cut,
            Head::Record(record) => record,
        };
        let decision = decide(&record);
        let is_done = decision == Decision::Leave || pass(&record, decision);
        if is_done { Found::Record(record, decision) } else { Found::Nothing }
    }
}

impl Decision {
    #[inline]
    pub(crate) fn take_if(is_wanted: bool) -> Decision {
        if is_wanted { Decision::Take } else { Decision::Leave }
    }
}

/// What became of the latest message that wants a receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// The receiver has yet to take some of what was sent.
    Pending,
    /// It has taken all that was sent so far.
    Taken,
    /// It gave up halfway, and wants the message again from the start.
    Refused,
    /// It has discarded the message.
    Rejected,
}

/// Why a transfer failed: an [`Error`] in one byte, which its route completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The peer wrote what the protocol never does.
    Corrupt,
    /// That direction is a half's.
    Taken,
    /// This rank has attached again; or, for a half, has left the job.
    Detached,
    Gone,
    Restarted,
    Rejected,
    Aborted,
    /// The next message is not one that the receive can take.
    Unwanted,
    WouldBlock,
    TimedOut,
    WaitsForItself,
}

impl Fault {
    /// The error for a fault of the peer's own, which is the same on any lane.
    #[inline]
    pub(crate) fn of(self, peer: Rank) -> Error {
        self.on(Route { peer, lane: LaneId::FIRST })
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn on(self, Route { peer: rank, lane }: Route) -> Error {
        match self {
            Fault::Corrupt | Fault::Unwanted => Error::Corrupt(rank),
            Fault::WouldBlock => Error::WouldBlock,
            Fault::TimedOut => Error::TimedOut(rank.into()),
            Fault::WaitsForItself => Error::WaitsForItself,
            Fault::Aborted => Error::Aborted(rank),
            Fault::Taken => Error::LaneTaken { rank, lane: lane.to_user() },
            Fault::Detached => Error::Detached,
            Fault::Gone => Error::Gone(rank),
            Fault::Restarted => Error::Restarted(rank),
            Fault::Rejected => Error::Rejected(rank),
        }
    }
}
