//! What a rank knows of a peer's health, and what it has told its user.

use crate::{Error, Rank};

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

/// Counts a peer's restarts. A transfer belongs to the epoch in which the user began it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch(pub u8);

impl Epoch {
    pub const FIRST: Epoch = Epoch(0);
}

/// A peer's state on one lane. Each lane's user is told of a restart once.
#[derive(Clone, Copy, Debug)]
pub struct PeerState {
    health: Health,
    epoch: Epoch,
    /// Differs from `epoch` from a restart until a call has reported it.
    told: Epoch,
    /// A failure or restart that no call has reported yet.
    has_news: bool,
}

impl PeerState {
    pub(crate) const UNKNOWN: PeerState = PeerState {
        health: Health::Unknown,
        epoch: Epoch::FIRST,
        told: Epoch::FIRST,
        has_news: false,
    };

    #[inline(always)]
    pub(crate) fn health(&self) -> Health {
        self.health
    }

    #[inline]
    pub(crate) fn set_health(&mut self, health: Health) {
        if health >= Health::Failed && !self.has_failed() {
            self.has_news = true;
        }
        self.health = health;
    }

    #[inline]
    pub(crate) fn note_restart(&mut self) {
        self.epoch.0 = self.epoch.0.wrapping_add(1);
        if self.epoch == self.told {
            self.epoch.0 = self.epoch.0.wrapping_add(1);
        }
        self.has_news = true;
    }

    /// Takes over from a half that is given back, so that a restart is reported once. The half
    /// `is_behind` if it has yet to see the incarnation that this state is of.
    pub(crate) fn inherit(&mut self, half: PeerState, is_behind: bool) {
        let has_met = !matches!(half.health, Health::Unknown | Health::Absent);
        let is_untold = !half.is_told() || is_behind && has_met;
        if is_untold && self.epoch == Epoch::FIRST {
            // Only the half had met the earlier incarnation. What is under way here goes on.
            (self.told, self.has_news) = (Epoch(u8::MAX), true);
        } else if !is_untold && half.epoch != Epoch::FIRST && !self.is_told() {
            (self.told, self.has_news) = (self.epoch, self.has_failed());
        }
    }

    /// The epoch that the peer is in.
    #[inline(always)]
    pub(crate) fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// The epoch that the user believes the peer to be in.
    #[inline(always)]
    pub(crate) fn known_epoch(&self) -> Epoch {
        self.told
    }

    /// Fails if the peer has restarted since `epoch`.
    #[inline(always)]
    pub(crate) fn check_epoch(&mut self, peer: Rank, epoch: Epoch) -> Result<(), Error> {
        if epoch == self.epoch {
            return Ok(());
        }
        core::hint::cold_path();
        self.told = self.epoch;
        self.has_news = self.has_failed();
        Err(Error::Restarted(peer))
    }

    /// Fails if the peer will do nothing more.
    #[inline(always)]
    pub(crate) fn check_alive(&mut self, peer: Rank) -> Result<(), Error> {
        if self.is_gone() {
            core::hint::cold_path();
            self.has_news = false;
            return Err(Error::Gone(peer));
        }
        Ok(())
    }

    /// Fails if the peer is gone, or has a restart that the user has yet to hear of.
    #[inline]
    pub(crate) fn check(&mut self, peer: Rank) -> Result<(), Error> {
        self.check_epoch(peer, self.told)?;
        self.check_alive(peer)
    }

    /// Whether the user has heard of each restart.
    #[inline(always)]
    pub(crate) fn is_told(&self) -> bool {
        self.epoch == self.told
    }

    /// Whether the peer is up, with no restart that the user has yet to hear of.
    #[inline(always)]
    pub(crate) fn is_untroubled(&self) -> bool {
        self.health == Health::Up && self.epoch == self.told
    }

    #[inline(always)]
    pub(crate) fn is_gone(&self) -> bool {
        self.health >= Health::Left
    }

    /// Whether it has come and not ended. It may have yet to answer.
    #[inline(always)]
    pub(crate) fn is_present(&self) -> bool {
        matches!(self.health, Health::Joining | Health::Up)
    }

    /// Whether it is gone, or has not come.
    #[inline(always)]
    pub(crate) fn is_away(&self) -> bool {
        self.health >= Health::Absent
    }

    /// Whether the peer panicked or was killed.
    #[inline(always)]
    pub(crate) fn has_failed(&self) -> bool {
        self.health >= Health::Failed
    }

    /// Says once that the peer has restarted, and leaves that to be told to the lane's user too.
    #[inline]
    pub(crate) fn take_restart_news(&mut self) -> bool {
        self.epoch != self.told && core::mem::take(&mut self.has_news)
    }

    #[inline(always)]
    pub(crate) fn has_news(&self) -> bool {
        self.has_news
    }
}
