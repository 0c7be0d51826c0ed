//! What the state machines need from whatever carries a lane.
//!
//! A lane is a stream of *records*. A *short* message is one record, and is sent or received in one
//! step or not at all. A *long* one is several, and stays the sender's until the receiver has taken
//! the last, so that a receiver that gives up halfway can have it sent again.

use core::ops::Range;

use super::ServiceState;
use super::standing::Standing;
use super::windows::Windows;
use crate::memory::layout::{LaneId, Layout};
use crate::memory::parts::Data;
use crate::{Envelope, Error, Port, Rank, Source, Tag, Wait};

/// Whether short messages have their shortcuts. A microcontroller would rather have the code space.
pub(crate) const HAS_EXPRESS: bool = usize::BITS >= 64;

/// One lane to and from one peer. Both are known to exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub peer: Rank,
    pub lane: LaneId,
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

/// The next record on a lane, checked.
#[derive(Clone, Copy, Debug)]
pub struct Record<Place> {
    pub label: Label,
    /// The bytes of the message in this record and all that follow.
    pub remaining: usize,
    /// The bytes in this record; at least one unless `remaining` is 0.
    pub len: usize,
    /// Where the wire keeps them.
    pub place: Place,
}

impl<Place> Record<Place> {
    /// That of the message which this record starts.
    #[inline]
    pub(crate) fn envelope(&self, from: Rank) -> Envelope {
        Envelope { from, tag: self.label.tag, len: self.remaining }
    }

    #[cfg(feature = "link")]
    pub(crate) fn at<Other>(&self, place: Other) -> Record<Other> {
        Record { label: self.label, remaining: self.remaining, len: self.len, place }
    }
}

/// The one way in which a wire fails: the rank named wrote what the protocol never does.
#[derive(Clone, Copy, Debug)]
pub struct Corrupt(pub Rank);

impl From<Corrupt> for Error {
    #[inline]
    fn from(Corrupt(rank): Corrupt) -> Error {
        Error::Corrupt(rank)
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
}

/// What [`Wire::take_express`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Express {
    /// It took a message with this tag and length.
    Taken(Tag, usize),
    /// The lane is empty, and its peer is well.
    Empty,
    /// Only the general path can tell.
    Unusual,
}

impl Label {
    /// That of a message in one record, whose sender does not wait.
    #[inline]
    pub(crate) const fn short(tag: Tag) -> Label {
        Label { tag, first: true, wants_receipt: false }
    }
}

/// Carries records between this rank and its peers. No method waits.
pub trait Wire: Windows {
    type Port: Port;
    type Place: Copy;

    fn port(&self) -> &Self::Port;
    fn port_mut(&mut self) -> &mut Self::Port;
    fn layout(&self) -> &Layout;
    fn rank(&self) -> Rank;
    fn ranks(&self) -> usize;

    /// The rank by which the port knows this one.
    fn rank_in_node(&self) -> Rank {
        self.rank()
    }

    /// The most records that a lane holds.
    #[inline]
    fn records_per_lane(&self) -> u16 {
        self.layout().box_depth()
    }

    /// Whether `rank`, which exists, shares memory with this one.
    #[inline]
    fn is_local(&self, rank: Rank) -> bool {
        let _ = rank;
        true
    }

    /// Messages up to this size are always short, and need only room on the lane.
    fn eager_limit(&self) -> usize;

    /// What is known of the peer's health.
    fn standing(&mut self, route: Route) -> &mut Standing;

    /// The source that a wildcard on this lane tries first.
    fn turn(&mut self, lane: LaneId) -> &mut Rank;

    fn service_state(&mut self) -> &mut ServiceState;

    /// Sends a record with the start of `rest`, which is all that remains of the message, and
    /// returns the bytes taken. `None` if there is no room, or the peer cannot be sent to.
    fn offer(
        &mut self,
        route: Route,
        label: Label,
        rest: impl Data,
    ) -> Result<Option<usize>, Corrupt>;

    /// A shortcut for `offer` that sends all of a short message or nothing. It may always decline,
    /// and does while the peer has a restart to be told.
    fn send_express(&mut self, route: Route, label: Label, data: &[u8]) -> bool;

    /// A shortcut for `peek` and `take`, for a short message that fits and that the caller `accepts`.
    fn take_express(
        &mut self,
        route: Route,
        buffer: &mut [u8],
        accepts: impl FnOnce(Tag, usize) -> bool,
    ) -> Express;

    /// The first of `peers` that is not known to be well, with nothing on `lane`.
    fn find_unquiet(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank>;

    fn receipt(&mut self, route: Route) -> Result<Receipt, Corrupt>;

    /// Tells the receiver that the rest of the message under way will never come.
    fn cut(&mut self, route: Route);

    /// The next record, which stays on the lane.
    fn peek(&mut self, route: Route) -> Result<Option<Record<Self::Place>>, Corrupt>;

    /// Removes the record just peeked, and copies it `into` a buffer of its length, or discards it
    /// if the buffer is empty. Taking a first record ends any refusal.
    fn take(&mut self, route: Route, record: &Record<Self::Place>, into: &mut [u8]);

    /// The most bytes that `reserve` makes room for. At least the eager limit.
    fn in_place_limit(&self) -> usize;

    /// Where a message of `len` bytes can be built as one record, if there is room now. Nothing is
    /// claimed: the room lasts until something is sent, and serves a short `offer` as well.
    fn reserve(&mut self, route: Route, len: usize) -> Result<Option<Self::Place>, Corrupt>;

    /// Writes inside the room just reserved.
    fn write_in(&mut self, route: Route, place: Self::Place, offset: usize, bytes: &[u8]);

    /// Sends the first `len` bytes of the room just reserved, unless the peer cannot be sent to.
    fn deliver(&mut self, route: Route, place: Self::Place, tag: Tag, len: usize) -> bool;

    /// Reads inside the record just peeked, which stays on the lane.
    fn read_in(&mut self, route: Route, place: Self::Place, offset: usize, into: &mut [u8]);

    /// Asks the sender to send the message under way again.
    fn refuse(&mut self, route: Route);

    /// Whether the sender has cut its latest long message.
    fn was_cut(&mut self, route: Route) -> bool;

    /// Looks for news of `peers` leaving, failing or restarting, and says if there was any.
    fn watch(&mut self, peers: Source) -> bool;

    /// Wakes any sleeping peer that still has to hear of what this rank did. Must be called before
    /// waiting, and before a transfer is reported as done. Now and then it also watches a peer, and
    /// says if there was news.
    fn settle(&mut self) -> bool;

    /// Asks peers to ring the doorbell. Poll once more after this, and only then sleep.
    fn doze(&mut self);

    /// Undoes one `doze`.
    fn rouse(&mut self);

    /// Comes last before a sleep, whose deadline it may bring forward.
    #[inline]
    fn before_sleep(&mut self, wait: &mut Wait) {
        let _ = wait;
    }
}
