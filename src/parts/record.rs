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
use crate::ring::{Kind, Signals};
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

/// The bytes in a ring of the record of a message that has these two words after its stamp. It is
/// [`Record::extent`] for one who discards the record unchecked.
#[inline]
pub(crate) fn size(kind: Kind, word: u32, remaining: u32, capacity: usize) -> usize {
    let len = match word as u16 {
        len if kind.0 < Kind::FIRST_PIECE.0 => len.into(),
        0 => remaining.saturating_add(WORD as u32),
        _ => 0,
    };
    HEADER + capacity.min(len as usize)
}

/// What a record says of the message that it is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub tag: Tag,
    pub kind: Kind,
}

impl Label {
    /// That of a message in one record, whose sender does not wait.
    #[inline]
    pub(crate) const fn short(tag: Tag) -> Label {
        Label { tag, kind: Kind::PLAIN }
    }

    /// Whether the record starts a message.
    #[inline]
    pub(crate) fn is_first(self) -> bool {
        self.kind != Kind::NEXT_PIECE
    }

    #[inline]
    pub(crate) fn is_piece(self) -> bool {
        matches!(self.kind, Kind::FIRST_PIECE | Kind::NEXT_PIECE)
    }
}

/// Where a record's bytes are: a chunk's index plus 1, or 0 for the lane itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place(pub(crate) usize);

impl Place {
    pub(crate) const INLINE: Place = Place(0);

    #[inline]
    pub(crate) fn chunk(self) -> Option<usize> {
        self.0.checked_sub(1)
    }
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
        self.label.is_first() && self.len == self.remaining
    }

    /// Whether it is all of a message, lies in the ring, and has at most `max` bytes.
    #[inline]
    pub(crate) fn is_short(&self, max: usize) -> bool {
        self.is_whole() && self.place == Place::INLINE && self.len <= max
    }

    /// The bytes before its own in a ring, and all that it takes there.
    #[inline]
    pub(crate) fn extent(&self) -> (usize, usize) {
        let header = if self.label.is_piece() { PIECE_HEADER } else { HEADER };
        (header, header + if self.place == Place::INLINE { self.len } else { 0 })
    }

    /// That of the message which this record starts.
    #[inline]
    pub(crate) fn envelope(&self, from: Rank) -> Envelope {
        Envelope { from, tag: self.label.tag, len: self.remaining }
    }
}

/// What a receiver does with a record, as the signal that this raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Take = 0,
    /// Asks the sender to send its message again. Not for a first record.
    Refuse = Signals::RESEND.bits() as isize,
    /// Tells the sender, if it waits, that its message is discarded.
    Reject = Signals::REJECTING.bits() as isize,
}

/// What became of the records that were sent so far.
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

/// Why a step did not end a transfer: an [`Error`] in one byte, which its route completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The step did nothing, and none will until a peer acts.
    WouldBlock,
    /// The step did something; step again.
    Again,
    /// The sender has cut its latest long message.
    Aborted,
    /// The peer wrote what the protocol never does.
    Corrupt,
    /// That direction is a half's.
    Taken,
    /// This rank has attached again; or, for a half, has left the job.
    Detached,
    Gone,
    Restarted,
    Rejected,
    /// The next message is not one that the receive can take.
    Unwanted,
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
            Fault::WouldBlock | Fault::Again => Error::WouldBlock,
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
