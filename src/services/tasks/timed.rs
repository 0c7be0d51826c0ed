//! A router's own waits, with a deadline.

use core::fmt;
use core::time::Duration;

use super::error::TaskError;
use super::router::Router;
use super::waiting::Limit;
use crate::delivery::Deliverable;
use crate::{Error, Instant};

/// A router whose own waits give up. See [`Router::within`].
pub struct TimedRouter<'r, 's, P: Deliverable, const RANKS: usize> {
    router: &'r Router<'s, P, RANKS>,
    limit: Limit,
}

impl<'s, P: Deliverable, const RANKS: usize> Router<'s, P, RANKS> {
    /// This router, with each of its own waits giving up `timeout` after it began.
    #[must_use]
    pub fn within(&self, timeout: Duration) -> TimedRouter<'_, 's, P, RANKS> {
        TimedRouter { router: self, limit: Limit::Within(timeout) }
    }

    /// This router, with its own waits giving up at an instant on the port's clock.
    #[must_use]
    pub fn until(&self, deadline: Instant) -> TimedRouter<'_, 's, P, RANKS> {
        TimedRouter { router: self, limit: Limit::Until(deadline) }
    }
}

impl<P: Deliverable, const RANKS: usize> TimedRouter<'_, '_, P, RANKS> {
    /// Runs `body` as [`Router::run`] does, however long that takes, and then [`flush`](Self::flush)es.
    /// Gives the results of both.
    pub async fn run<F: Future>(self, body: F) -> (F::Output, Result<(), TaskError>) {
        (self.router.run_beside(body).await, self.flush().await)
    }

    /// As [`Router::flush`]. After a timeout, what is queued stays so.
    pub async fn flush(self) -> Result<(), TaskError> {
        self.router.flush_by(self.limit.deadline(self.router)).await
    }

    /// As [`Router::close`]. After a timeout, another `close` goes on from there.
    pub async fn close(self) -> Result<(), Error> {
        self.router.close_by(self.limit.deadline(self.router)).await
    }
}

impl<P: Deliverable, const RANKS: usize> fmt::Debug for TimedRouter<'_, '_, P, RANKS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TimedRouter").field(self.router).field(&self.limit).finish()
    }
}
