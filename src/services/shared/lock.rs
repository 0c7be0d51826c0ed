//! The lock around a shared endpoint.

use core::fmt;
use core::ops::{Deref, DerefMut};
use core::time::Duration;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::claims::Claims;
use crate::endpoint::view::View;
use crate::protocol::{Events, Layer};
use crate::{Endpoint, Error, Instant, Platform, Port, Rank};

pub(super) type PortOf<P> = <<P as Layer>::Transport as Events>::Port;

/// A [`Platform`] whose [`Port`] is `Clone`, so that each sharer can sleep on its own. Every clone
/// must hear every ring.
pub trait Sharable: Platform<Transport: Events<Port: Clone>> {}

impl<P: Platform<Transport: Events<Port: Clone>>> Sharable for P {}

/// An [`Endpoint`] behind a spin lock.
pub struct Shared<P: Sharable> {
    endpoint: SpinMutex<Endpoint<Claims<P>>>,
    pub(super) port: PortOf<P>,
    pub(super) rank: Rank,
    pub(super) deadline: Option<Instant>,
}

impl<P: Sharable> Endpoint<P> {
    /// Shares this endpoint for as long as the result lives.
    pub fn share(&mut self) -> Shared<View<'_, P, false>> {
        Shared::new(self.view())
    }
}

impl<P: Sharable> Shared<P> {
    /// Shares `endpoint` for good, as in a static.
    pub fn new(endpoint: Endpoint<P>) -> Self {
        let (port, rank) = (endpoint.platform.transport().port().clone(), endpoint.rank());
        let Endpoint { platform, deadline } = endpoint;
        let endpoint = SpinMutex::new(Endpoint { platform: Claims::new(platform), deadline });
        Shared { endpoint, port, rank, deadline }
    }

    /// The endpoint itself, or [`Error::WouldBlock`] if someone has it, such as the code that this
    /// call interrupted.
    pub fn try_lock(&self) -> Result<Locked<'_, P>, Error> {
        self.endpoint.try_lock().map(Locked).ok_or(Error::WouldBlock)
    }

    /// The endpoint itself, or [`Error::TimedOut`] if its holder, who may never run again, keeps it
    /// for `timeout`. It spins, and never sleeps.
    pub fn lock_within(&self, timeout: Duration) -> Result<Locked<'_, P>, Error> {
        self.lock_by(Some(self.port.now() + timeout), |_| core::hint::spin_loop())
    }

    pub(super) fn lock_by(
        &self,
        deadline: Option<Instant>,
        mut pause: impl FnMut(u32),
    ) -> Result<Locked<'_, P>, Error> {
        let mut attempts = 0u32;
        loop {
            if let Ok(locked) = self.try_lock() {
                return Ok(locked);
            }
            if deadline.is_some_and(|deadline| self.port.now() >= deadline) {
                return Err(Error::TimedOut(self.rank.into()));
            }
            pause(attempts);
            attempts = attempts.saturating_add(1);
        }
    }
}

impl<P: Sharable> fmt::Debug for Shared<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").field("rank", &self.rank).finish_non_exhaustive()
    }
}

/// The endpoint of a [`Shared`], with all its calls. No one else moves until this is dropped, so a
/// call that blocks must not need them.
#[derive(Debug)]
pub struct Locked<'s, P>(SpinMutexGuard<'s, Endpoint<Claims<P>>>);

impl<P> Deref for Locked<'_, P> {
    type Target = Endpoint<Claims<P>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<P> DerefMut for Locked<'_, P> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
