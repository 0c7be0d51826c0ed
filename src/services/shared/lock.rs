//! The lock around a shared endpoint.

use core::fmt;
use core::ops::DerefMut;
use core::time::Duration;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::claims::Claims;
use crate::endpoint::view::Reborrowed;
use crate::protocol::{Events, Layer};
use crate::sealed::sealed_trait;
use crate::{Endpoint, Error, Instant, Platform, Port, Rank};

pub(super) type PortOf<P> = <<P as Layer>::Transport as Events>::Port;

sealed_trait! {
    /// A [`Platform`] whose [`Port`] is `Clone`, so that each sharer can sleep on its own. Every clone
    /// must hear every ring.
    pub trait Sharable: Platform;
    mod sharable where Platform<Transport: Events<Port: Clone>>
}

/// An [`Endpoint`] behind a spin lock.
pub struct Shared<P: Sharable> {
    endpoint: SpinMutex<Endpoint<Claims<P>>>,
    pub(super) port: PortOf<P>,
    pub(super) rank: Rank,
    pub(super) deadline: Option<Instant>,
}

/// ## Sharing among threads
impl<P: Sharable> Endpoint<P> {
    /// Shares this endpoint for as long as the result lives.
    pub fn share(&mut self) -> Shared<Reborrowed<'_, P, false>> {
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

    /// The endpoint itself, or [`Error::WouldBlock`] if someone has it, such as the code that this call
    /// interrupted. The other sharers are held up until the result is dropped, so do not block on anything that
    /// they must do.
    pub fn try_lock(&self) -> Result<impl DerefMut<Target = Endpoint<Claims<P>>>, Error> {
        self.endpoint.try_lock().ok_or(Error::WouldBlock)
    }

    /// The endpoint itself, or [`Error::TimedOut`] if its holder, who may never run again, keeps it
    /// for `timeout`. It spins, and never sleeps.
    pub fn lock_within(
        &self,
        timeout: Duration,
    ) -> Result<impl DerefMut<Target = Endpoint<Claims<P>>>, Error> {
        self.lock_by(Some(self.port.now() + timeout), |_| core::hint::spin_loop())
    }

    pub(super) fn lock_by(
        &self,
        deadline: Option<Instant>,
        mut pause: impl FnMut(u32),
    ) -> Result<Locked<'_, P>, Error> {
        let mut attempts = 0u32;
        loop {
            if let Some(locked) = self.endpoint.try_lock() {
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

pub(super) type Locked<'s, P> = SpinMutexGuard<'s, Endpoint<Claims<P>>>;
