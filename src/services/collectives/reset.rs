//! How ranks get their collectives back in step.
//!
//! Resets are numbered by an *epoch*, and have two phases. In each, a rank sends every other a
//! marker, and discards what comes before the markers that it is sent. One that is sent a later
//! epoch starts again with that. A rank that meets a marker in a collective leaves it there, and
//! learns that it must reset too.
//!
//! The second phase makes the ranks agree on who took part. A rank that restarts before a peer is
//! in that phase simply joins, as no one can have finished. After that some may have, so the peer
//! starts a new epoch, whose markers call them back.

use super::members::Members;
use crate::protocol::{InPlace, Progress, Record, Route, Step, Topology, Transport, discard, peek};
use crate::{Error, Rank, Tag};

/// Counts resets, in 56 bits, which would take centuries to fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(super) struct Epoch(u64);

impl Epoch {
    pub fn next(self) -> Epoch {
        Epoch(self.0 + 1)
    }

    pub fn from_bytes([a, b, c, d, e, f, g]: [u8; 7]) -> Epoch {
        Epoch(u64::from_le_bytes([a, b, c, d, e, f, g, 0]))
    }

    pub fn to_bytes(self) -> [u8; 7] {
        let [bytes @ .., _] = self.0.to_le_bytes();
        bytes
    }
}

/// Each has the tag of its markers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub(super) enum Phase {
    /// The sender has stopped all collectives.
    Prepare = 0xfffe,
    /// The sender has had that word from all ranks that are not gone.
    Commit = 0xfffc,
}

impl Phase {
    fn of(tag: Tag) -> Option<Phase> {
        [Phase::Prepare, Phase::Commit].into_iter().find(|&phase| phase as u16 == tag.0)
    }
}

/// What to make of a message with `tag` that a collective has no use for.
#[cold]
pub(super) fn unexpected(from: Rank, tag: Tag) -> Error {
    if Phase::of(tag).is_some() { Error::OutOfStep } else { Error::Corrupt(from) }
}

/// One rank's way through a reset.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reset {
    pub epoch: Epoch,
    pub phase: Phase,
    /// A bit for each rank that has been sent the marker of this epoch and phase.
    pub marked: [u8; 32],
}

impl Reset {
    pub fn new(epoch: Epoch, phase: Phase) -> Self {
        Reset { epoch, phase, marked: [0; 32] }
    }

    /// Deals with all ranks at once, as any of them may be stuck until this one has dealt with
    /// another. Those that are gone are passed over. Leaves in `awaited` a rank that it still needs.
    pub fn step(
        &mut self,
        transport: &mut (impl Transport + InPlace + Topology),
        members: &Members<'_>,
        awaited: &mut Rank,
    ) -> Step<()> {
        let me = transport.rank();
        let others = || members.routes().filter(|route| route.peer != me);
        let (mut advanced, mut is_done) = (false, true);
        for route in others() {
            for progress in [self.mark(transport, route)?, self.drain(transport, route)?] {
                advanced |= progress == Progress::Advanced;
                if progress != Progress::Done(()) {
                    (*awaited, is_done) = (route.peer, false);
                }
            }
        }
        // Dealing with one rank may have brought news of another.
        for route in others() {
            if self.admit_restarted(transport, route) {
                (advanced, is_done) = (true, false);
            }
        }
        if !is_done {
            return Ok(Progress::advanced_if(advanced));
        }
        for route in others() {
            if let Some(record) = peek(transport, route)?
                && marker_in(transport, route, &record) == Some((self.epoch, self.phase))
            {
                discard(transport, route);
            }
        }
        if self.phase == Phase::Commit {
            return Ok(Progress::Done(()));
        }
        *self = Reset::new(self.epoch, Phase::Commit);
        Ok(Progress::Advanced)
    }

    fn bit_of(&mut self, rank: Rank) -> (&mut u8, u8) {
        (&mut self.marked[rank.index() / 8], 1 << (rank.0 % 8))
    }

    /// Says whether the peer has restarted, and if so makes its new incarnation part of the reset.
    fn admit_restarted(
        &mut self,
        transport: &mut (impl Transport + InPlace + Topology),
        route: Route,
    ) -> bool {
        let state = transport.peer_state(route);
        if state.check_restart().is_ok() {
            return false;
        }
        let (byte, bit) = self.bit_of(route.peer);
        *byte &= !bit;
        if self.phase == Phase::Commit {
            *self = Reset::new(self.epoch.next(), Phase::Prepare);
        }
        true
    }

    /// Done once the peer has been sent the marker, or is gone.
    fn mark(
        &mut self,
        transport: &mut (impl Transport + InPlace + Topology),
        route: Route,
    ) -> Step<()> {
        // A new incarnation is sent nothing until it is admitted, or it would get the marker twice.
        if self.admit_restarted(transport, route) {
            return Ok(Progress::Advanced);
        }
        let (tag, epoch) = (Tag(self.phase as u16), self.epoch.to_bytes());
        let (byte, bit) = self.bit_of(route.peer);
        if *byte & bit == 0
            && transport.send_short(route, tag, &epoch[..]).map_err(|it| it.on(route))?
        {
            *byte |= bit;
        }
        let is_done = *byte & bit != 0 || transport.peer_state(route).is_gone();
        Ok(if is_done { Progress::Done(()) } else { Progress::Idle })
    }

    /// Discards a record. Done once the marker is next, or will never come.
    fn drain(
        &mut self,
        transport: &mut (impl Transport + InPlace + Topology),
        route: Route,
    ) -> Step<()> {
        let is_gone = transport.peer_state(route).is_gone();
        let Some(record) = peek(transport, route)? else {
            return Ok(if is_gone { Progress::Done(()) } else { Progress::Idle });
        };
        match marker_in(transport, route, &record).filter(|_| !is_gone) {
            Some(marker) if marker == (self.epoch, self.phase) => return Ok(Progress::Done(())),
            Some((epoch, _)) if epoch > self.epoch => *self = Reset::new(epoch, Phase::Prepare),
            _ => discard(transport, route),
        }
        Ok(Progress::Advanced)
    }
}

/// Reads the record just peeked, which stays on the lane.
fn marker_in(
    transport: &mut impl InPlace,
    route: Route,
    record: &Record,
) -> Option<(Epoch, Phase)> {
    let mut epoch = [0; 7];
    let is_marker = record.label.is_first() && record.len == epoch.len();
    let phase = Phase::of(record.label.tag).filter(|_| is_marker)?;
    transport.read_in(route, record.place, 0, &mut epoch);
    Some((Epoch::from_bytes(epoch), phase))
}
