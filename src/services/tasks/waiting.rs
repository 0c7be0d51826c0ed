//! What all the handles of a router have in common: trying a step, and waiting to try it again.

use core::pin::pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use super::error::{Cause, TaskError};
use super::mux::{Mux, Stop, Ticket};
use super::slots::Address;
use crate::memory::layout::MAX_BOX_DEPTH;
use crate::platform::WrongCore;
use crate::{Instant, Rank};

/// How long a wait with no deadline goes on when only its own rank could still send to it.
const TIME_ALONE: Duration = Duration::from_millis(100);

/// A router, whatever its platform and its size.
pub(super) trait AnyRouter: Sync {
    fn now(&self) -> Instant;

    /// Runs one step of a task, which concerns `peer` if it knows whom.
    fn step(&self, peer: Option<Rank>, step: &mut dyn FnMut(&mut Mux<'_>))
    -> Result<(), WrongCore>;

    /// Moves some records without waiting, and gives 0 if there were none to move. A task that
    /// `stands_in` for a `run` also passes over the waiters that do not come.
    fn advance(&self, stands_in: bool) -> u32;

    /// Keeps the lane moving until `is_over` says so, `deadline` has passed or this rank has left.
    fn block_until(&self, deadline: Option<Instant>, is_over: &dyn Fn(&Mux<'_>) -> bool);
}

/// How long each wait through a handle may take.
#[derive(Clone, Copy, Debug)]
pub(super) enum Limit {
    None,
    Within(Duration),
    Until(Instant),
}

impl Limit {
    /// The deadline of a wait that begins now.
    #[inline]
    pub fn deadline(self, router: &dyn AnyRouter) -> Option<Instant> {
        match self {
            Limit::None => None,
            Limit::Within(timeout) => Some(router.now() + timeout),
            Limit::Until(deadline) => Some(deadline),
        }
    }
}

/// One channel or service of a router.
#[derive(Clone, Copy)]
pub(super) struct Handle<'r> {
    pub router: &'r dyn AnyRouter,
    pub name: &'static str,
    pub channel: u16,
    pub limit: Limit,
}

impl Handle<'_> {
    #[inline]
    pub fn address(&self, rank: Rank) -> Address {
        Address { channel: self.channel, rank }
    }

    #[cold]
    pub fn error(&self, rank: Option<Rank>, cause: Cause) -> TaskError {
        TaskError { channel: self.name, rank, cause }
    }

    /// The blocking form of a future that waits for nothing but this router.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let (mut future, mut changes) = (pin!(future), 0);
        loop {
            // The future says so if this is another core.
            _ = self.router.step(None, &mut |mux| changes = mux.changes);
            if let Poll::Ready(output) =
                future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return output;
            }
            self.router.block_until(None, &|mux| mux.changes != changes || mux.waiters.has_due());
        }
    }
}

/// One wait. Dropping it gives up its place in a queue, and its call.
pub(super) struct Waiting<'r> {
    pub handle: Handle<'r>,
    pub ticket: Ticket,
    deadline: Option<Instant>,
}

impl<'r> Waiting<'r> {
    #[inline]
    pub fn new(handle: Handle<'r>) -> Self {
        Waiting { handle, ticket: Ticket::default(), deadline: None }
    }

    /// Tries `step`, and has `waker` woken when it is worth another try. With none, it does not wait.
    #[inline]
    pub fn poll<T>(
        &mut self,
        waker: Option<&Waker>,
        peer: Option<Rank>,
        mut step: impl FnMut(&mut Mux<'_>, &mut Ticket) -> Result<T, Stop>,
    ) -> Poll<Result<T, Cause>> {
        let is_due = match self.deadline {
            _ if waker.is_none() => false,
            Some(deadline) => self.handle.router.now() >= deadline,
            // One that has passed already wakes it at once.
            None => {
                self.deadline = self.handle.limit.deadline(self.handle.router);
                false
            }
        };
        let (router, is_try) = (self.handle.router, waker.is_none() || is_due);
        // How much it has moved, and whether its latest advance has left nothing more for it to do.
        let (mut moved, mut is_current) = (0, false);
        loop {
            let (mut outcome, mut old_waker) = (None, None);
            router.step(peer, &mut |mux| {
                self.ticket.is_try = is_try;
                let stepped = if mux.is_shut {
                    Err(Cause::Detached.into())
                } else {
                    step(mux, &mut self.ticket)
                };
                let result = match stepped {
                    Ok(output) => Ok(output),
                    Err(Stop::Failed(cause)) => Err(cause),
                    // What it waits for may be on the lane, behind all that the rings can hold.
                    _ if !is_current
                        && (is_try || mux.runners == 0)
                        && moved as usize <= mux.peers.len() * MAX_BOX_DEPTH =>
                    {
                        return;
                    }
                    Err(stop) => match self.listen(mux, stop, waker, is_due) {
                        Ok(replaced) => {
                            return (old_waker, outcome) = (replaced, Some(Poll::Pending));
                        }
                        Err(cause) => Err(cause),
                    },
                };
                old_waker = self.end(mux);
                outcome = Some(Poll::Ready(result));
            })?;
            match (outcome, waker) {
                (None, _) => {
                    let more = router.advance(!is_try);
                    (moved, is_current) = (moved + more, more == 0 || !is_try);
                }
                // It was not listening while it advanced.
                (Some(Poll::Pending), Some(waker)) if is_current => {
                    waker.wake_by_ref();
                    return Poll::Pending;
                }
                (Some(outcome), _) => return outcome,
            }
        }
    }

    /// Joins the queue for what has stopped it, or says why it waits no longer. The caller drops the
    /// waker that it returns, once it is unmasked.
    #[inline]
    fn listen(
        &mut self,
        mux: &mut Mux<'_>,
        stop: Stop,
        waker: Option<&Waker>,
        is_due: bool,
    ) -> Result<Option<Waker>, Cause> {
        let waker = waker.ok_or(Cause::WouldBlock)?;
        let is_timed = !matches!(self.handle.limit, Limit::None);
        let queue = match stop {
            Stop::Failed(cause) => return Err(cause),
            // A task with a deadline will run again, and may then send to this one.
            Stop::Deserted(_) if is_due && (is_timed || !mux.waiters.has_timed()) => {
                return Err(Cause::Gone);
            }
            _ if is_due && is_timed => return Err(Cause::TimedOut),
            Stop::Deserted(queue) => {
                if is_due || self.deadline.is_none() {
                    self.deadline = Some(self.handle.router.now() + TIME_ALONE);
                }
                Some(queue)
            }
            Stop::Blocked(queue) => {
                self.deadline.take_if(|_| !is_timed);
                queue
            }
        };
        let id = mux.waiters.enlist(&mut self.ticket.waiter)?;
        queue.into_iter().for_each(|queue| mux.waiters.enqueue(id, queue));
        Ok(mux.waiters.listen(id, waker, self.deadline, is_timed))
    }

    /// The caller drops the waker, once it is unmasked.
    #[inline]
    fn end(&mut self, mux: &mut Mux<'_>) -> Option<Waker> {
        let Ticket { waiter, call, .. } = core::mem::take(&mut self.ticket);
        self.deadline = None;
        let waker = waiter.and_then(|id| mux.waiters.release(id));
        call.into_iter().for_each(|slot| mux.end_call(slot));
        waker
    }
}

impl Drop for Waiting<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.ticket.waiter.is_some() {
            let mut waker = None;
            // On another core, it is as if it were forgotten.
            _ = self.handle.router.step(None, &mut |mux| waker = self.end(mux));
        }
    }
}

/// Gives a handle `within`, `until` and `Debug`.
macro_rules! handle {
    ($name:ident<$($type:ident),*>) => {
        impl<'r, $($type),*> $name<'r, $($type),*> {
            /// This handle, with each of its waits giving up `timeout` after it began.
            #[must_use]
            pub fn within(&self, timeout: core::time::Duration) -> Self {
                Self::new(Handle { limit: Limit::Within(timeout), ..self.handle() })
            }

            /// This handle, with its waits giving up at an instant on the port's clock.
            #[must_use]
            pub fn until(&self, deadline: crate::Instant) -> Self {
                Self::new(Handle { limit: Limit::Until(deadline), ..self.handle() })
            }
        }

        impl<$($type),*> core::fmt::Debug for $name<'_, $($type),*> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.handle().name).finish()
            }
        }
    };
}

pub(super) use handle;
