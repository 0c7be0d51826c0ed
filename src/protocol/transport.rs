//! What the state machines need from whatever carries a lane's records. No method here waits.

use core::ops::Range;

use crate::memory::data::Data;
use crate::memory::layout::{LaneId, Route};
use crate::parts::peer_state::PeerState;
use crate::parts::progress::Progress;
use crate::parts::record::{Decision, Fault, Label, Place, Receipt, Record};
use crate::{Envelope, Error, Rank, Tag};

/// What both directions of a lane need.
pub trait Peers {
    /// What is known of the peer's health.
    fn peer_state(&mut self, route: Route) -> &mut PeerState;
}

/// The sending direction.
pub trait Transmit: Peers {
    /// Sends a short message if nothing else is to be done, and else changes nothing.
    fn send_at_once(&mut self, _route: Route, _tag: Tag, _data: impl Data) -> bool {
        false
    }

    /// Brings what is known of the peer and of its credit up to date.
    fn refresh(&mut self, route: Route) -> Result<(), Fault>;

    /// What became of the records that were sent so far.
    fn receipt(&mut self, route: Route) -> Receipt;

    /// Sends a record with the start of `rest`, which is all that remains of the message, and returns
    /// the bytes taken. `None` if there is no room, or the peer is not up. A `refresh` comes just before.
    fn send(&mut self, route: Route, label: Label, rest: impl Data) -> Option<u32>;

    /// Sends a message of at most the eager limit, whose sender does not wait, and says if it did. It
    /// does not if the peer turns out to have restarted, which must be reported first.
    #[inline]
    fn send_short(&mut self, route: Route, tag: Tag, data: impl Data) -> Result<bool, Fault> {
        if self.send_at_once(route, tag, data) {
            return Ok(true);
        }
        let epoch = self.peer_state(route).epoch;
        self.refresh(route)?;
        Ok(self.peer_state(route).epoch == epoch
            && self.send(route, Label::short(tag), data).is_some())
    }

    /// Tells the receiver that the rest of the message under way will never come.
    fn cut(&mut self, route: Route);
}

/// The receiving direction.
pub trait Receive: Peers {
    /// Takes a short message that fits and `is_wanted`, if nothing else is to be done. Else it changes
    /// nothing, and is idle only if there is nothing to take and nothing to report.
    ///
    /// For a call that `is_waiting`, it also gives credit.
    #[inline]
    fn recv_at_once(
        &mut self,
        _route: Route,
        _into: &mut [u8],
        _is_wanted: impl FnOnce(Envelope) -> bool,
        _is_waiting: bool,
    ) -> Progress<Envelope> {
        Progress::Advanced
    }

    /// The next record. An empty lane `WouldBlock`, or is `Aborted` if its sender has cut it.
    fn head(&mut self, route: Route) -> Result<Record, Fault>;

    /// Does with the `record` at the head what `decision` says. `false` if it turns out to be void.
    fn pass(&mut self, route: Route, record: &Record, decision: Decision, into: &mut [u8]) -> bool;

    /// Says that a receive has had a message from `route`, so that a wildcard may turn to another source.
    #[inline]
    fn end_turn(&mut self, _route: Route) {}

    /// How far it has read, if it can tell.
    fn position(&mut self, _route: Route) -> Option<u16> {
        None
    }
}

/// Carries records between this rank and all its peers.
pub trait Transport: Transmit + Receive {
    /// The first of `peers` for which `lane` is not simply empty, with both ranks in good health.
    fn find_news(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank>;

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

/// As [`Receive::head`], with `None` for an empty lane.
#[inline]
pub(crate) fn peek(transport: &mut impl Receive, route: Route) -> Result<Option<Record>, Error> {
    match transport.head(route) {
        Ok(record) => Ok(Some(record)),
        Err(Fault::WouldBlock | Fault::Aborted) => Ok(None),
        Err(fault) => Err(fault.on(route)),
    }
}

/// Takes the record at the head off the lane. A fault comes again at the next look.
#[inline]
pub(crate) fn discard(transport: &mut impl Receive, route: Route) {
    if let Ok(record) = &transport.head(route) {
        transport.pass(route, record, Decision::Take, &mut []);
    }
}
