//! The one poll. Every form of every call is a loop around it.
//!
//! A wait goes through these stages, and starts again from the first whenever anything advances:
//!
//! ```text
//! Busy -> Idle (pauses between polls) -> Enabling -> Enabled (one more poll) -> sleep
//! ```

use core::ops::ControlFlow;

use super::handle::Endpoint;
use crate::memory::layout::MAX_BOX_DEPTH;
use crate::protocol::{Events, Layer, Path, Progress, Step};
use crate::trace::Event;
use crate::{Error, Instant, Port, Source, Wait};

/// Something that a call waits for.
pub(crate) trait Operation<L> {
    type Output;

    /// Does bounded work. Once it is done or has failed, it is not called again.
    fn step(&mut self, layer: &mut L) -> Step<Self::Output>;

    /// Comes before any `step`, in the caller's own code. It may leave all but the usual case to them.
    #[inline(always)]
    fn first_step(&mut self, layer: &mut L) -> Step<Self::Output> {
        self.step(layer)
    }

    /// Whom it is waiting for now.
    fn peer(&self, layer: &mut L) -> Source;

    /// Called if it ends in any other way than by being done: an error, a drop or a panic.
    #[inline(always)]
    fn abandon(&mut self, layer: &mut L) {
        let _ = layer;
    }
}

impl<L, O: Operation<L> + ?Sized> Operation<L> for &mut O {
    type Output = O::Output;

    #[inline(always)]
    fn step(&mut self, layer: &mut L) -> Step<O::Output> {
        O::step(self, layer)
    }

    #[inline(always)]
    fn peer(&self, layer: &mut L) -> Source {
        O::peer(self, layer)
    }

    #[inline(always)]
    fn abandon(&mut self, layer: &mut L) {
        O::abandon(self, layer);
    }
}

impl<L: Layer> Endpoint<L> {
    /// Most calls end in their first step. Made in the caller, it keeps the operation in registers.
    #[inline(always)]
    pub(super) fn start<O: Operation<L>>(
        &mut self,
        operation: &mut O,
    ) -> Option<Result<O::Output, Error>> {
        if !Path::HAS_FAST {
            return None;
        }
        match operation.first_step(&mut self.platform) {
            Ok(Progress::Done(output)) => {
                self.platform.transport_mut().check_liveness();
                Some(Ok(output))
            }
            Ok(_) => None,
            Err(error) => {
                core::hint::cold_path();
                operation.abandon(&mut self.platform);
                Waiter::default().finish(self.platform.transport_mut(), true);
                Some(Err(error))
            }
        }
    }
}

/// An operation that waits for one source throughout and has nothing to undo.
pub(crate) struct Polling<F>(pub Source, pub F);

impl<L, T, F: FnMut(&mut L) -> Step<T>> Operation<L> for Polling<F> {
    type Output = T;

    #[inline(always)]
    fn step(&mut self, layer: &mut L) -> Step<T> {
        self.1(layer)
    }

    #[inline(always)]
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

/// How long a call may wait.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    Deadline(Option<Instant>),
    /// For a `try_` call, which reads no clock.
    NotAtAll,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    /// The polls in a row that found nothing or, in a `try_` call, all that found something.
    polls: u32,
    activity: Activity,
}

impl Waiter {
    /// The rest of a poll whose operation has taken its step, and now waits for `peer`. Gives all
    /// pending work one step too, and says what comes next.
    #[inline(always)]
    pub fn next(
        &mut self,
        layer: &mut impl Layer,
        peer: Source,
        advanced: bool,
        limit: Limit,
    ) -> Next {
        let is_due = match limit {
            // Each such step discards a record, of which a lane holds only so many.
            Limit::NotAtAll if advanced && self.polls < MAX_BOX_DEPTH as u32 => {
                self.polls += 1;
                return Next::Again;
            }
            _ if self.activity == Activity::Overdue => return Next::GiveUp,
            Limit::NotAtAll => true,
            Limit::Deadline(end) => end.is_some_and(|end| layer.transport().port().now() >= end),
        };
        // A peer that turns out to be gone is a better error than a timeout, and pending work may
        // bring what the operation waits for. So it has the last word after both.
        let is_enabled = self.activity == Activity::Enabled;
        let events = layer.transport_mut();
        let has_news = match (is_due, is_enabled) {
            (true, _) => events.watch(peer),
            (false, true) => events.watch(Source::Any),
            (false, false) => events.check_liveness(),
        };
        let advanced = advanced | has_news | layer.advance();
        if advanced || is_due {
            self.wake(layer.transport_mut());
            if is_due {
                self.activity = Activity::Overdue;
            } else {
                self.polls = 0;
            }
            return if advanced { Next::Again } else { Next::GiveUp };
        }
        layer.transport().port().trace(Event::Wait(peer));
        match self.activity {
            Activity::Enabled => return Next::Sleep,
            Activity::Enabling => {
                self.activity = Activity::Enabled;
                layer.transport_mut().enable_notifications();
            }
            _ => self.activity = Activity::Idle,
        }
        Next::Again
    }

    /// As `next`, in one copy for all the `try_` calls.
    #[inline]
    pub fn next_try(&mut self, layer: &mut impl Layer, peer: Source, advanced: bool) -> Next {
        self.next(layer, peer, advanced, Limit::NotAtAll)
    }

    /// Comes between two polls. After one that found nothing, the port pauses or asks to sleep.
    #[inline(always)]
    pub fn pause(&mut self, port: &mut impl Port) {
        if self.activity == Activity::Idle {
            if !port.linger(self.polls) {
                self.activity = Activity::Enabling;
            }
            self.polls = self.polls.saturating_add(1);
        }
    }

    /// As `pause`, for a caller that keeps hold of the transport meanwhile.
    #[inline(always)]
    pub fn pause_on(&mut self, events: &mut impl Events) {
        self.pause(events.port_mut());
        if self.activity == Activity::Idle {
            events.before_poll();
        }
    }

    /// Whether the next poll may answer `Sleep`, so that a waker must be listening before it.
    #[inline(always)]
    pub fn may_sleep(&self) -> bool {
        self.activity == Activity::Enabled
    }

    /// Comes after the last poll, however the call ends.
    #[inline]
    pub fn finish(&mut self, events: &mut impl Events, has_failed: bool) {
        self.wake(events);
        if has_failed {
            // A step that finds a peer gone fails before the wait looks at any. It may be back.
            events.watch(Source::Any);
        } else {
            events.check_liveness();
        }
    }

    #[inline]
    fn wake(&mut self, events: &mut impl Events) {
        if core::mem::take(&mut self.activity) == Activity::Enabled {
            events.disable_notifications();
        }
    }
}

/// The sleep that a poll has asked for.
#[inline(always)]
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
pub(crate) struct Call<'w, H: Host, O: Operation<H::Layer>> {
    pub host: H,
    pub operation: O,
    /// Borrowed, so that passing it to a function does not keep the operation out of registers.
    pub waiter: &'w mut Waiter,
    /// Whether a step has ended it, and how.
    has_succeeded: Option<bool>,
}

/// Where a call finds its endpoint.
pub(crate) trait Host {
    type Layer: Layer;

    fn endpoint(&mut self) -> &mut Endpoint<Self::Layer>;
}

impl<L: Layer> Host for &mut Endpoint<L> {
    type Layer = L;

    #[inline(always)]
    fn endpoint(&mut self) -> &mut Endpoint<L> {
        self
    }
}

impl<'w, H: Host, O: Operation<H::Layer>> Call<'w, H, O> {
    #[inline(always)]
    pub fn new(host: H, operation: O, waiter: &'w mut Waiter) -> Self {
        Call { host, operation, waiter, has_succeeded: None }
    }

    /// Steps the operation. If that does not end it, `then` gets whom it waits for and whether it
    /// advanced, and must go on with [`Waiter::next`].
    #[inline(always)]
    pub fn poll<T>(
        &mut self,
        then: impl FnOnce(&mut Endpoint<H::Layer>, &mut Waiter, Source, bool) -> Result<T, Error>,
    ) -> Result<ControlFlow<O::Output, T>, Error> {
        let ep = self.host.endpoint();
        let advanced = match self.operation.step(&mut ep.platform) {
            Ok(Progress::Done(output)) => {
                self.has_succeeded = Some(true);
                return Ok(ControlFlow::Break(output));
            }
            Ok(progress) => matches!(progress, Progress::Advanced),
            Err(error) => {
                self.has_succeeded = Some(false);
                return Err(error);
            }
        };
        let peer = self.operation.peer(&mut ep.platform);
        then(ep, self.waiter, peer, advanced).map(ControlFlow::Continue)
    }
}

impl<H: Host, O: Operation<H::Layer>> Drop for Call<'_, H, O> {
    #[inline(always)]
    fn drop(&mut self) {
        let layer = &mut self.host.endpoint().platform;
        if self.has_succeeded != Some(true) {
            self.operation.abandon(layer);
        }
        self.waiter.finish(layer.transport_mut(), self.has_succeeded == Some(false));
    }
}
