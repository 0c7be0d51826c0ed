//! What the collectives remember between calls, in the words that an endpoint keeps for them.

use zerocopy::{transmute, transmute_mut};

use super::members::Fingerprint;
use super::reset::{Epoch, Phase, Reset};
use super::round::Round;
use crate::protocol::Topology;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    /// Every call so far has run to its end. A rank starts so.
    Idle = 0,
    /// It has arrived at a barrier, and no call has reported the end of that yet.
    Arrived = 1,
    /// A call stopped halfway, so the lanes may hold messages that no call expects.
    OutOfStep = 2,
    /// It is out of step, and in the first phase of a reset.
    Preparing = 3,
    /// It is in the second.
    Committing = 4,
}

/// A view of the bytes that hold the state.
pub(super) struct CollectiveState<'a> {
    status: &'a mut u8,
    /// That of the latest reset.
    epoch: &'a mut [u8; 7],
    /// A barrier's round and group, or the ranks that a reset has sent its marker to.
    pending: &'a mut [[u8; 8]; 4],
}

impl<'a> CollectiveState<'a> {
    #[inline]
    pub fn of(transport: &'a mut impl Topology) -> Self {
        let bytes: &mut [[u8; 8]; 5] = transmute_mut!(&mut transport.state().services.collectives);
        let [[status, epoch @ ..], pending @ ..] = bytes;
        CollectiveState { status, epoch, pending }
    }

    #[inline]
    pub fn status(&self) -> Status {
        match *self.status {
            0 => Status::Idle,
            1 => Status::Arrived,
            3 => Status::Preparing,
            4 => Status::Committing,
            _ => Status::OutOfStep,
        }
    }

    #[inline]
    pub fn set_status(&mut self, status: Status) {
        *self.status = status as u8;
    }

    /// The round of the pending barrier, if that is among `group`.
    #[inline]
    pub fn barrier(&self, group: Fingerprint) -> Option<Round> {
        let [round, theirs, ..] = *self.pending;
        let is_pending = self.status() == Status::Arrived && theirs == group_bytes(group);
        is_pending.then(|| Round::from_bytes(round))
    }

    #[inline]
    pub fn set_barrier(&mut self, group: Fingerprint, round: Round) {
        self.set_status(Status::Arrived);
        (self.pending[0], self.pending[1]) = (round.to_bytes(), group_bytes(group));
    }

    /// The reset that is under way, or else the next.
    pub fn reset(&self) -> Reset {
        let epoch = Epoch::from_bytes(*self.epoch);
        let phase = match self.status() {
            Status::Preparing => Phase::Prepare,
            Status::Committing => Phase::Commit,
            _ => return Reset::new(epoch.next(), Phase::Prepare),
        };
        Reset { epoch, phase, marked: transmute!(*self.pending) }
    }

    pub fn set_reset(&mut self, Reset { epoch, phase, marked }: Reset) {
        self.set_status(match phase {
            Phase::Prepare => Status::Preparing,
            Phase::Commit => Status::Committing,
        });
        (*self.epoch, *self.pending) = (epoch.to_bytes(), transmute!(marked));
    }
}

#[inline]
fn group_bytes(group: Fingerprint) -> [u8; 8] {
    u64::from(group.bits()).to_ne_bytes()
}
