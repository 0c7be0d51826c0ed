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

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug)]
    struct News: u8 {
        /// The peer has failed, and no call on this lane has said so.
        const FAILURE = 1 << 1;
        /// The peer has restarted, and no wait for a flag has said so.
        const RESTART_FOR_FLAGS = 1 << 2;
        /// This session began with a restart, whether or not that has been reported.
        const HAS_RESTARTED = 1 << 3;
    }
}

/// A peer's state on one lane. Each lane's user is told of a restart once.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PeerState {
    health: Health,
    /// Whether the peer has restarted, and no call on this lane has said so.
    has_restarted: bool,
    session: Session,
    news: News,
}

impl PeerState {
    /// The session of a peer that has not been met. What was begun in it goes on in the first real one.
    const NO_SESSION: Session = Session(0);

    pub(crate) const UNKNOWN: PeerState = PeerState {
        health: Health::Unknown,
        has_restarted: false,
        news: News::empty(),
        session: Self::NO_SESSION,
    };

    /// The same for a peer on another node, whose sessions the link counts.
    #[cfg(feature = "link")]
    pub(crate) const REMOTE: PeerState = PeerState { session: Session(1), ..Self::UNKNOWN };

    #[inline]
    pub(crate) fn health(&self) -> Health {
        self.health
    }

    #[inline]
    pub(crate) fn set_health(&mut self, health: Health) {
        if health >= Health::Failed && !self.has_failed() {
            self.news |= News::FAILURE;
        }
        self.health = health;
    }

    #[inline]
    pub(crate) fn session(&self) -> Session {
        self.session
    }

    #[inline]
    pub(crate) fn begin(&mut self, session: Session, is_restart: bool) {
        self.session = session;
        (self.health, self.has_restarted) = (Health::Joining, is_restart);
        self.news = if is_restart { News::FAILURE.complement() } else { News::empty() };
    }

    /// Whether the peer has a restart that the lane's user has yet to hear of.
    #[inline]
    pub(crate) fn has_restarted(&self) -> bool {
        self.has_restarted
    }

    /// Fails once after each restart.
    #[inline]
    pub(crate) fn check_restart(&mut self) -> Result<(), Fault> {
        if core::mem::take(&mut self.has_restarted) { Err(Fault::Restarted) } else { Ok(()) }
    }

    /// Fails as `check_restart` does, or if a transfer that began in the session `since` is void.
    #[inline]
    pub(crate) fn check_session(&mut self, since: &mut Session) -> Result<(), Fault> {
        let former = core::mem::replace(since, self.session);
        self.has_restarted |= former != self.session && former != Self::NO_SESSION;
        self.check_restart()
    }

    /// Fails if the peer will do nothing more.
    #[inline]
    pub(crate) fn check_alive(&mut self) -> Result<(), Fault> {
        if self.is_gone() {
            self.news.remove(News::FAILURE);
            return Err(Fault::Gone);
        }
        Ok(())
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

    /// Whether the peer has restarted since it was as `before`.
    #[inline]
    pub(crate) fn has_restarted_since(&self, before: PeerState) -> bool {
        self.session != before.session && self.has_restarted
    }

    /// Whether the peer has ever been seen with this rank's layout.
    #[inline]
    pub(crate) fn is_met(&self) -> bool {
        self.session != Self::NO_SESSION
    }

    /// Whether its health changes only with its header.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.health >= Health::Up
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
        self.has_restarted || self.news.contains(News::FAILURE)
    }

    /// Says once, for the waits on flags, that the peer has restarted.
    pub(crate) fn take_restart_for_flags(&mut self) -> bool {
        let had = self.news.contains(News::RESTART_FOR_FLAGS);
        self.news.remove(News::RESTART_FOR_FLAGS);
        had
    }

    /// Takes in the news of an end that comes back from a holder who saw the peer as `theirs`, which is
    /// no later than this. A restart that either has seen is reported, unless either has done so.
    pub(crate) fn merge(&mut self, theirs: PeerState) {
        let is_told = |it: &PeerState| it.news.contains(News::HAS_RESTARTED) && !it.has_restarted();
        let is_same = theirs.session == self.session;
        if !is_same && theirs.session != Self::NO_SESSION || theirs.has_restarted() {
            let is_news = !is_told(self);
            self.news.insert(News::HAS_RESTARTED);
            self.has_restarted = is_news;
        } else if is_same && is_told(&theirs) {
            self.news.insert(News::HAS_RESTARTED);
            self.has_restarted = false;
        }
    }
}
