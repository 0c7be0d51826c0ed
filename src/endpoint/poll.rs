//! The one poll. Every form of every call is a loop around it.
//!
//! A wait goes through these stages, and starts again from the first whenever anything advances:
//!
//! ```text
//! Busy -> Idle (pauses between polls) -> Enabling -> Enabled (one more poll) -> sleep
//! ```

use core::marker::PhantomData;
use core::ops::ControlFlow;

use super::handle::Endpoint;
use crate::memory::layout::MAX_BOX_DEPTH;
use crate::platform::event::Event;
use crate::protocol::{Events, Fault, Layer, Progress, Step};
use crate::{Error, Instant, Port, Source, Wait};

/// Something that a call waits for. The commonest fail with a [`Fault`], which is cheaper to pass on.
pub(crate) trait Operation<L, E = Error> {
    type Output;

    /// Does bounded work. Once it is done or has failed, it is not called again.
    fn step(&mut self, layer: &mut L) -> Result<Progress<Self::Output>, E>;

    /// Whom it is waiting for now.
    fn peer(&self, layer: &mut L) -> Source;

    /// Called if it ends in any other way than by being done: an error, a drop or a panic.
    #[inline]
    fn abandon(&mut self, layer: &mut L) {
        let _ = layer;
    }
}

impl<L, E, O: Operation<L, E> + ?Sized> Operation<L, E> for &mut O {
    type Output = O::Output;

    #[inline]
    fn step(&mut self, layer: &mut L) -> Result<Progress<O::Output>, E> {
        O::step(self, layer)
    }

    #[inline]
    fn peer(&self, layer: &mut L) -> Source {
        O::peer(self, layer)
    }

    #[inline]
    fn abandon(&mut self, layer: &mut L) {
        O::abandon(self, layer);
    }
}

/// What an operation fails with.
pub(crate) trait Failure {
    /// That of a wait for `peer` which has ended with `fault`.
    fn of_wait(fault: Fault, peer: Source) -> Self;
}

impl Failure for Fault {
    #[inline]
    fn of_wait(fault: Fault, _: Source) -> Fault {
        fault
    }
}

impl Failure for Error {
    #[inline]
    fn of_wait(fault: Fault, peer: Source) -> Error {
        match fault {
            Fault::WouldBlock => Error::WouldBlock,
            Fault::WaitsForItself => Error::WaitsForItself,
            _ => Error::TimedOut(peer),
        }
    }
}

/// An operation that waits for one source throughout and has nothing to undo.
pub(crate) struct Polling<F>(pub Source, pub F);

impl<L, T, F: FnMut(&mut L) -> Step<T>> Operation<L> for Polling<F> {
    type Output = T;

    #[inline]
    fn step(&mut self, layer: &mut L) -> Step<T> {
        self.1(layer)
    }

    #[inline]
    fn peer(&self, _: &mut L) -> Source {
        self.0
    }
}

/// What a poll answers, unless its operation has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// [`pause`](Waiter::pause), and poll again.
    Again,
    /// Nothing will change until the doorbell rings, or the time that [`wait`] names.
    Sleep,
    /// The time is up.
    GiveUp,
}

#[inline]
pub(crate) fn is_due(deadline: Option<Instant>, port: &impl Port) -> bool {
    deadline.is_some_and(|end| port.now() >= end)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
enum Activity {
    #[default]
    Busy,
    Idle,
    /// The next poll that finds nothing enables notifications.
    Enabling,
    Enabled,
    /// It has looked around at its limit, and gives up after one more step.
    Overdue,
}

/// How one call's wait is going. It holds no borrow, so a caller can let go of a lock between polls.
#[derive(Debug, Default)]
pub(crate) struct Waiter {
    /// The polls in a row that found nothing or, in a `try_` call, all of them.
    polls: u32,
    activity: Activity,
}

impl Waiter {
    /// One whose call has paused so many times already.
    #[inline]
    pub fn after(polls: u32) -> Waiter {
        Waiter { polls, activity: Activity::Busy }
    }

    /// The rest of a poll whose operation has taken its step, and now waits for `peer`. Gives all
    /// pending work one step too, and says what comes next.
    #[inline]
    pub fn next(
        &mut self,
        layer: &mut impl Layer,
        peer: Source,
        advanced: bool,
        is_due: bool,
    ) -> Next {
        if self.activity == Activity::Overdue {
            return Next::GiveUp;
        }
        // A peer that turns out to be gone is a better error than a timeout, and pending work may
        // bring what the operation waits for. So it has the last word after both.
        let is_enabled = self.activity == Activity::Enabled;
        let events = layer.transport_mut();
        let has_news = match (is_due, is_enabled) {
            (true, _) => events.watch(peer),
            (false, true) => events.watch(Source::Any),
            (false, false) => events.while_idle(self.polls),
        };
        let advanced = advanced | has_news | layer.advance();
        let events = layer.transport_mut();
        if advanced || is_due {
            self.wake(events);
            if is_due {
                self.activity = Activity::Overdue;
            } else {
                self.polls = 0;
            }
            return if advanced { Next::Again } else { Next::GiveUp };
        }
        events.port().trace(Event::Wait(peer));
        match self.activity {
            Activity::Enabled => return Next::Sleep,
            Activity::Enabling => {
                self.activity = Activity::Enabled;
                events.set_asleep(true);
            }
            _ => self.activity = Activity::Idle,
        }
        Next::Again
    }

    /// As `next`, for a `try_` call. Says whether to step again.
    #[inline]
    pub fn retries(&mut self, layer: &mut impl Layer, peer: Source, advanced: bool) -> bool {
        self.polls += 1;
        // Each such step discards a record, of which a lane holds only so many.
        advanced && self.polls <= MAX_BOX_DEPTH as u32
            || self.next(layer, peer, advanced, true) == Next::Again
    }

    /// Comes between two polls. After one that found nothing, the port pauses or asks to sleep.
    #[inline]
    pub fn pause(&mut self, port: &mut impl Port) {
        if self.activity == Activity::Idle {
            if !port.linger(self.polls) {
                self.activity = Activity::Enabling;
            }
            self.polls = self.polls.wrapping_add(1);
        }
    }

    /// Whether the next poll may answer `Sleep`, so that a waker must be listening before it.
    #[inline]
    pub fn may_sleep(&self) -> bool {
        self.activity == Activity::Enabled
    }

    /// Comes after the last poll, however the call ends.
    #[inline]
    pub fn finish(&mut self, events: &mut impl Events) {
        self.wake(events);
        events.check_liveness();
    }

    #[inline]
    fn wake(&mut self, events: &mut impl Events) {
        if core::mem::take(&mut self.activity) == Activity::Enabled {
            events.set_asleep(false);
        }
    }
}

/// The sleep that a poll has asked for.
#[inline]
pub(crate) fn wait(
    events: &mut impl Events,
    call: &'static str,
    peer: Source,
    deadline: Option<Instant>,
) -> Wait {
    let mut wait = Wait { call, peer, deadline, shared: false, needs_waker: false };
    events.before_sleep(&mut wait);
    wait
}

/// One call: an operation and its wait, on an endpoint or on a lock that leads to one. Dropping it,
/// as a panic does too, gives the operation up unless it is done.
pub(crate) struct Call<'w, H: Host, O: Operation<H::Layer, E>, E = Error> {
    pub host: H,
    pub operation: O,
    /// Borrowed, so that passing it to a function does not keep the operation out of registers.
    pub waiter: &'w mut Waiter,
    is_done: bool,
    failure: PhantomData<fn() -> E>,
}

/// Where a call finds its endpoint.
pub(crate) trait Host {
    type Layer: Layer;

    fn endpoint(&mut self) -> &mut Endpoint<Self::Layer>;
}

impl<L: Layer> Host for &mut Endpoint<L> {
    type Layer = L;

    #[inline]
    fn endpoint(&mut self) -> &mut Endpoint<L> {
        self
    }
}

impl<'w, H: Host, O: Operation<H::Layer, E>, E> Call<'w, H, O, E> {
    #[inline]
    pub fn new(host: H, operation: O, waiter: &'w mut Waiter) -> Self {
        Call { host, operation, waiter, is_done: false, failure: PhantomData }
    }

    /// Steps the operation. If that does not end it, `then` gets whom it waits for and whether it
    /// advanced, and must go on with [`Waiter::next`].
    #[inline]
    pub fn poll<T>(
        &mut self,
        then: impl FnOnce(&mut Endpoint<H::Layer>, &mut Waiter, Source, bool) -> Result<T, E>,
    ) -> Result<ControlFlow<O::Output, T>, E> {
        let ep = self.host.endpoint();
        let advanced = match self.operation.step(&mut ep.platform) {
            Ok(Progress::Done(output)) => {
                self.is_done = true;
                return Ok(ControlFlow::Break(output));
            }
            Ok(progress) => matches!(progress, Progress::Advanced),
            Err(error) => {
                // A step that finds a peer gone fails before the wait looks at any. It may be back.
                ep.platform.transport_mut().watch(Source::Any);
                return Err(error);
            }
        };
        let peer = self.operation.peer(&mut ep.platform);
        then(ep, self.waiter, peer, advanced).map(ControlFlow::Continue)
    }
}

impl<H: Host, O: Operation<H::Layer, E>, E> Drop for Call<'_, H, O, E> {
    #[inline]
    fn drop(&mut self) {
        let layer = &mut self.host.endpoint().platform;
        if !self.is_done {
            self.operation.abandon(layer);
        }
        self.waiter.finish(layer.transport_mut());
    }
}
