//! What the state machines need from whatever carries a lane. No method here waits.
//!
//! A lane is a stream of *records*. A *short* message is one record, and is sent or received in one
//! step or not at all. A *long* one is several, and stays the sender's until the receiver has taken
//! the last, so that a receiver that gives up halfway can have it sent again.

use core::ops::Range;

use crate::memory::data::Data;
use crate::memory::flags::Session;
use crate::memory::layout::{LaneId, Route};
use crate::parts::peer_state::PeerState;
pub(crate) use crate::parts::ring_sender::Receipt;
use crate::{Envelope, Error, Rank, Tag};

/// What both directions of a lane need.
pub trait Peers {
    /// What is known of the peer's health.
    fn peer_state(&mut self, route: Route) -> &mut PeerState;
}

/// The sending direction.
pub trait Transmit: Peers {
    /// Sends a record with the start of `rest`, which is all that remains of the message, and
    /// returns the bytes taken. `None` if there is no room, the peer cannot be sent to, or it turns
    /// out to have restarted.
    fn send(&mut self, route: Route, label: Label, rest: impl Data, path: Path) -> Sent;

    /// What became of the latest message that wants a receipt.
    fn receipt(&mut self, route: Route) -> Result<Receipt, Fault>;

    /// Tells the receiver that the rest of the message under way will never come.
    fn cut(&mut self, route: Route);
}

/// The receiving direction.
pub trait Receive: Peers {
    /// Looks at the next record, and does with it what the caller decides.
    fn recv(
        &mut self,
        route: Route,
        into: &mut [u8],
        path: Path,
        decide: impl FnOnce(&Record) -> Decision,
    ) -> Result<Found, Fault>;

    /// How far it has read, if it can tell.
    fn position(&mut self, _route: Route) -> Option<u16> {
        None
    }

    /// The next record, which stays on the lane.
    #[inline]
    fn peek(&mut self, route: Route) -> Result<Option<Record>, Error> {
        let found = self.recv(route, &mut [], Path::Full, |_| Decision::Leave);
        match found.map_err(|fault| fault.on(route))? {
            Found::Record(record, _) => Ok(Some(record)),
            _ => Ok(None),
        }
    }

    /// Takes the record just peeked off the lane.
    #[inline]
    fn discard(&mut self, route: Route) {
        // A fault comes again at the next look.
        _ = self.recv(route, &mut [], Path::Full, |_| Decision::Take);
    }
}

/// Carries records between this rank and all its peers.
pub trait Transport: Transmit + Receive {
    /// The first of `peers` for which `lane` is not simply empty, with its peer in good health.
    fn find_news(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank>;

    /// A quick look, which says `true` only if a record is there and its peer is in good health.
    fn surely_has_record(&mut self, route: Route) -> bool;

    /// Changes whenever this rank restarts, or hears that `peer` has.
    fn session(&mut self, peer: Rank) -> Session;

    /// Whether the sending direction of `route` has been taken out.
    fn has_sender_half(&mut self, route: Route) -> bool;
}

/// Records that are written and read where the transport keeps them.
pub trait InPlace {
    /// The most bytes that `reserve` makes room for on any lane. At least the eager limit.
    fn in_place_limit(&self) -> usize;

    /// Where a message of `len` bytes can be built as one record, if there is room now. Nothing is
    /// claimed: the room lasts until something is sent, and serves a short `send` as well.
    fn reserve(&mut self, route: Route, len: usize) -> Result<Option<Place>, Fault>;

    /// Writes inside the room just reserved.
    fn write_in(&mut self, route: Route, place: Place, offset: usize, bytes: &[u8]);

    /// Sends the first `len` bytes of the room just reserved, unless the peer cannot be sent to.
    fn deliver(&mut self, route: Route, place: Place, tag: Tag, len: usize) -> Result<bool, Fault>;

    /// Reads inside the record just peeked, which stays on the lane. `false` if the bytes are void,
    /// as their sender has restarted.
    fn read_in(&mut self, route: Route, place: Place, offset: usize, into: &mut [u8]) -> bool;
}

/// See [`Transmit::send`].
pub type Sent = Result<Option<u32>, Fault>;

/// How much a transport does for one record. Every caller gives a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// It moves only a short message that wants no receipt, and may act as if there were no room or
    /// no record whenever anything else is to be done. That makes code worth inlining.
    Fast,
    Full,
}

impl Path {
    /// Whether `Fast` is ever taken. A microcontroller would rather have the code space.
    pub(crate) const HAS_FAST: bool = usize::BITS >= 64;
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
    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn is_whole(&self) -> bool {
        self.label.first && self.len == self.remaining
    }

    /// That of the message which this record starts.
    #[inline(always)]
    pub(crate) fn envelope(&self, from: Rank) -> Envelope {
        Envelope { from, tag: self.label.tag, len: self.remaining }
    }
}

/// What [`Receive::recv`] found.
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
}

impl Decision {
    #[inline(always)]
    pub(crate) fn take_if(is_wanted: bool) -> Decision {
        if is_wanted { Decision::Take } else { Decision::Leave }
    }
}

/// Why a lane cannot be used.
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
}

impl Fault {
    #[inline]
    pub(crate) fn on(self, Route { peer: rank, lane }: Route) -> Error {
        core::hint::cold_path();
        match self {
            Fault::Corrupt => Error::Corrupt(rank),
            Fault::Taken => Error::LaneTaken { rank, lane: lane.to_user() },
            Fault::Detached => Error::Detached,
            Fault::Gone => Error::Gone(rank),
            Fault::Restarted => Error::Restarted(rank),
        }
    }
}
