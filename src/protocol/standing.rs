//! What a rank knows of a peer's health, and what it has told its user.

use crate::{Error, Rank};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    /// Not seen with our layout yet.
    Unknown,
    /// Greeted, but it has not answered yet.
    Joining,
    Up,
    Left,
    Failed,
}

/// Counts a peer's restarts. A transfer belongs to the era in which the user began it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Era(u8);

/// A peer's standing on one lane. Each lane's user is told of a restart once.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    health: Health,
    era: Era,
    told: Era,
    /// A failure or restart that no call has reported yet.
    has_news: bool,
}

impl Standing {
    pub(crate) const UNKNOWN: Standing =
        Standing { health: Health::Unknown, era: Era(0), told: Era(0), has_news: false };

    #[inline]
    pub(crate) fn health(&self) -> Health {
        self.health
    }

    pub(crate) fn set_health(&mut self, health: Health) {
        self.has_news |= health == Health::Failed && self.health != health;
        self.health = health;
    }

    pub(crate) fn note_restart(&mut self) {
        self.era.0 = self.era.0.wrapping_add(1);
        if self.era == self.told {
            self.era.0 = self.era.0.wrapping_add(1);
        }
        self.has_news = true;
    }

    /// The era that the peer is in.
    #[inline]
    pub(crate) fn era(&self) -> Era {
        self.era
    }

    /// The era that the user believes the peer to be in.
    #[inline]
    pub(crate) fn known_era(&self) -> Era {
        self.told
    }

    /// Fails if the peer has restarted since `era`.
    #[inline]
    pub(crate) fn check_era(&mut self, peer: Rank, era: Era) -> Result<(), Error> {
        if era == self.era {
            return Ok(());
        }
        self.told = self.era;
        self.has_news = self.health == Health::Failed;
        Err(Error::Restarted(peer))
    }

    /// Whether the peer is up, with no restart that the user has yet to hear of.
    #[inline]
    pub(crate) fn is_untroubled(&self) -> bool {
        self.health == Health::Up && self.era == self.told
    }

    #[inline]
    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.health, Health::Left | Health::Failed)
    }

    /// Whether the peer panicked or was killed.
    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        self.health == Health::Failed
    }

    /// Fails if the peer will do nothing more.
    #[inline]
    pub(crate) fn check_alive(&mut self, peer: Rank) -> Result<(), Error> {
        if self.is_gone() {
            self.has_news = false;
            return Err(Error::Gone(peer));
        }
        Ok(())
    }

    /// Says once that the peer has restarted, and leaves that to be told to the lane's user too.
    #[inline]
    pub(crate) fn take_restart_news(&mut self) -> bool {
        self.era != self.told && core::mem::take(&mut self.has_news)
    }

    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.has_news
    }
}
