//! What a rank knows of a peer's health, and what it has told its user.

use super::record::Fault;
use crate::ring::Session;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    /// Not seen with our layout yet.
    Unknown,
    /// Greeted, but it has not answered yet.
    Joining,
    Up,
    /// It was not there when this rank joined, and its header has not changed since.
    Absent,
    Left,
    Failed,
    /// It has attached with another layout, which counts as having failed.
    Mismatched,
}

/// A peer's state on one lane. Each lane's user is told of a restart once.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PeerState {
    pub(crate) health: Health,
    /// Whether the peer has restarted, and no call on this lane has said so.
    pub(crate) has_restarted: bool,
    /// Whether it has failed, and none has said that.
    is_failure_untold: bool,
    /// Whether it has restarted, and no wait for a flag has said so.
    pub(crate) is_restart_untold_to_flags: bool,
    pub(crate) session: Session,
    /// The session, if it began with a restart. A transfer is void once this has changed.
    pub(crate) epoch: Session,
}

impl PeerState {
    /// The session of a peer that has not been met.
    const NO_SESSION: Session = Session(0);

    pub(crate) const UNKNOWN: PeerState = PeerState {
        health: Health::Unknown,
        has_restarted: false,
        is_failure_untold: false,
        is_restart_untold_to_flags: false,
        session: Self::NO_SESSION,
        epoch: Self::NO_SESSION,
    };

    /// The same for a peer on another node, whose sessions the link counts.
    #[cfg(feature = "link")]
    pub(crate) const REMOTE: PeerState = PeerState { session: Session(1), ..Self::UNKNOWN };

    #[inline]
    pub(crate) fn set_health(&mut self, health: Health) {
        if health >= Health::Failed && !self.has_failed() {
            self.is_failure_untold = true;
        }
        self.health = health;
    }

    #[inline]
    pub(crate) fn begin(&mut self, session: Session, is_restart: bool) {
        *self = PeerState { health: Health::Joining, session, ..Self::UNKNOWN };
        if is_restart {
            (self.has_restarted, self.is_restart_untold_to_flags, self.epoch) =
                (true, true, session);
        }
    }

    /// Fails once after each restart.
    #[inline]
    pub(crate) fn check_restart(&mut self) -> Result<(), Fault> {
        self.check_epoch(self.epoch)
    }

    /// Fails as `check_restart` does, or if a transfer that began in `epoch` is void.
    #[inline]
    pub(crate) fn check_epoch(&mut self, epoch: Session) -> Result<(), Fault> {
        if self.has_restarted || self.epoch != epoch {
            self.has_restarted = false;
            return Err(Fault::Restarted);
        }
        Ok(())
    }

    /// Fails if the peer will do nothing more.
    #[inline]
    pub(crate) fn check_alive(&mut self) -> Result<(), Fault> {
        if self.is_gone() {
            self.is_failure_untold = false;
            return Err(Fault::Gone);
        }
        Ok(())
    }

    /// The outcome of a step that found nothing to do.
    #[inline]
    pub(crate) fn idle(&mut self) -> Fault {
        self.check_alive().err().unwrap_or(Fault::WouldBlock)
    }

    /// Fails if the peer is gone, or has a restart that the user has yet to hear of.
    #[inline]
    pub(crate) fn check(&mut self) -> Result<(), Fault> {
        self.check_restart()?;
        self.check_alive()
    }

    /// Whether the peer is up, with no restart that the user has yet to hear of.
    #[inline]
    pub(crate) fn is_untroubled(&self) -> bool {
        // One compare, as the two fields lie side by side.
        u16::from_le_bytes([self.health as u8, self.has_restarted.into()]) == Health::Up as u16
    }

    #[inline]
    pub(crate) fn is_up(&self) -> bool {
        self.health == Health::Up
    }

    /// Whether the peer has ever been seen with this rank's layout.
    #[inline]
    pub(crate) fn is_met(&self) -> bool {
        self.session != Self::NO_SESSION
    }

    #[inline]
    pub(crate) fn is_gone(&self) -> bool {
        self.health >= Health::Left
    }

    /// Whether it has come and not ended. It may have yet to answer.
    #[inline]
    pub(crate) fn is_present(&self) -> bool {
        matches!(self.health, Health::Joining | Health::Up)
    }

    /// Whether the peer panicked or was killed.
    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        self.health >= Health::Failed
    }

    /// Whether there is a failure or a restart that no call has reported.
    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.has_restarted || self.is_failure_untold
    }

    /// Takes in the news of an end that comes back from a holder who saw the peer as `theirs`, which is
    /// no later than this. A restart that either has seen is reported, unless either has done so.
    pub(crate) fn merge(&mut self, theirs: PeerState) {
        let is_told = |it: &PeerState| it.epoch != Self::NO_SESSION && !it.has_restarted;
        let is_same = theirs.session == self.session;
        if !is_same && theirs.is_met() || theirs.has_restarted {
            (self.has_restarted, self.epoch) = (!is_told(self), self.session);
        } else if is_same && is_told(&theirs) {
            self.has_restarted = false;
        }
    }
}
