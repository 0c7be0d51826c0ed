//! The one poll. Every form of every call is a loop around it.
//!
//! A wait goes through these stages, and starts again from the first whenever anything advances:
//!
//! ```text
//! Busy -> Idle (pauses between polls) -> Enabling -> Enabled (one more poll) -> sleep
//! ```

use crate::memory::layout::MAX_BOX_DEPTH;
use crate::protocol::{Events, Layer, Progress, Step};
use crate::{Error, Instant, Port, Source, Wait};

/// Something that a call waits for.
pub(crate) trait Operation<L> {
    type Output;

    /// Does bounded work. Once it is done or has failed, it is not called again.
    fn step(&mut self, layer: &mut L) -> Step<Self::Output>;

    /// Whom it is waiting for now.
    fn peer(&self, layer: &mut L) -> Source;

    /// Called if it ends in any other way than by being done: an error, a drop or a panic.
    #[inline(always)]
    fn abandon(&mut self, layer: &mut L) {
        let _ = layer;
    }

    /// What the caller is told, if it ends with `error`.
    #[inline(always)]
    fn report(&self, error: Error) -> Error {
        error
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

/// What a poll answers.
pub(crate) enum Next<T> {
    Ready(Result<T, Error>),
    /// [`pause`](Waiter::pause), and poll again.
    Again,
    /// Nothing will change until the doorbell rings, or the time that [`wait`](Waiter::wait) names.
    Sleep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Busy,
    Idle,
    /// The next poll enables notifications first.
    Enabling,
    Enabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Patience {
    UntilDeadline,
    /// It looks around once, and gives up.
    None,
    /// It has looked around, and gives up after one more step.
    LastStep,
}

/// How one call's wait is going. It holds no borrow, so a caller can let go of a lock between polls.
#[derive(Debug)]
pub(crate) struct Waiter {
    activity: Activity,
    patience: Patience,
    is_done: bool,
    /// The steps that may advance without counting against the patience.
    free_steps: u16,
    idle_polls: u32,
}

impl Waiter {
    pub const PATIENT: Waiter = Waiter {
        activity: Activity::Busy,
        patience: Patience::UntilDeadline,
        is_done: false,
        free_steps: 0,
        idle_polls: 0,
    };

    /// For a `try_` call. It times out as soon as it would wait, and reads no clock. Each of its free
    /// steps but the last discards a record, of which a lane holds only so many.
    pub const IMPATIENT: Waiter = Waiter {
        patience: Patience::None,
        free_steps: MAX_BOX_DEPTH as u16 + 2,
        ..Waiter::PATIENT
    };

    /// Gives `operation` and all pending work one step.
    #[inline(always)]
    pub fn poll<L: Layer, O: Operation<L>>(
        &mut self,
        layer: &mut L,
        operation: &mut O,
        deadline: &Option<Instant>,
    ) -> Next<O::Output> {
        if self.activity == Activity::Enabling {
            self.activity = Activity::Enabled;
            layer.transport_mut().enable_notifications();
        }
        let advanced = match operation.step(layer) {
            Ok(Progress::Done(output)) => {
                self.is_done = true;
                return Next::Ready(Ok(output));
            }
            Ok(Progress::Advanced) => true,
            Ok(Progress::Idle) => false,
            Err(error) => return Next::Ready(Err(failed(layer, operation, error))),
        };
        let peer = operation.peer(layer);
        match self.after_step(layer, peer, advanced, deadline) {
            Some(false) => Next::Again,
            Some(true) => Next::Sleep,
            None => Next::Ready(Err(operation.report(Error::TimedOut(peer)))),
        }
    }

    /// Says whether to sleep; `None` if the time is up.
    #[inline]
    fn after_step(
        &mut self,
        layer: &mut impl Layer,
        peer: Source,
        advanced: bool,
        deadline: &Option<Instant>,
    ) -> Option<bool> {
        if advanced && self.free_steps > 0 {
            self.free_steps -= 1;
            return Some(false);
        }
        let is_due = match self.patience {
            Patience::UntilDeadline => {
                deadline.is_some_and(|end| layer.transport().port().now() >= end)
            }
            Patience::None => true,
            Patience::LastStep => return None,
        };
        // A peer that turns out to be gone is a better error than a timeout, and pending work may
        // bring what the operation waits for. So it has the last word after both.
        let has_news = is_due && layer.transport_mut().watch(peer);
        let advanced = advanced | has_news | layer.advance();
        let events = layer.transport_mut();
        if is_due {
            self.patience = Patience::LastStep;
            self.wake(events);
            return advanced.then_some(false);
        }
        let is_enabled = self.activity == Activity::Enabled;
        if advanced || events.check_liveness() || is_enabled && events.watch(Source::Any) {
            self.wake(events);
            return Some(false);
        }
        self.activity = self.activity.max(Activity::Idle);
        Some(is_enabled)
    }

    #[inline]
    fn wake(&mut self, events: &mut impl Events) {
        self.idle_polls = 0;
        if core::mem::replace(&mut self.activity, Activity::Busy) == Activity::Enabled {
            events.disable_notifications();
        }
    }

    /// Comes between two polls. After one that found nothing, the port pauses or asks to sleep.
    #[inline(always)]
    pub fn pause(&mut self, port: &mut impl Port) {
        if self.activity == Activity::Idle {
            if !port.linger(self.idle_polls) {
                self.activity = Activity::Enabling;
            }
            self.idle_polls = self.idle_polls.saturating_add(1);
        }
    }

    /// Whether the next poll may answer `Sleep`, so that a waker must be listening before it.
    #[inline(always)]
    pub fn may_sleep(&self) -> bool {
        self.activity >= Activity::Enabling
    }

    /// The sleep that a poll has asked for.
    #[inline(always)]
    pub fn wait<L: Layer>(
        layer: &mut L,
        operation: &impl Operation<L>,
        call: &'static str,
        deadline: Option<Instant>,
    ) -> Wait {
        let mut wait = Wait { call, peer: operation.peer(layer), deadline, shared: false };
        layer.transport_mut().before_sleep(&mut wait);
        wait
    }

    /// Tidies up after the last poll, however the call ends.
    #[inline(always)]
    pub fn finish<L: Layer>(&mut self, layer: &mut L, operation: &mut impl Operation<L>) {
        if !self.is_done {
            operation.abandon(layer);
        }
        self.wake(layer.transport_mut());
        layer.transport_mut().check_liveness();
    }
}

/// What to report for an operation whose step has failed.
#[inline(always)]
pub(crate) fn failed<L: Layer>(
    layer: &mut L,
    operation: &impl Operation<L>,
    error: Error,
) -> Error {
    if let Error::Gone(_) = error {
        // Such a call fails before it would look at any peer, and one of them may be back.
        layer.transport_mut().watch(Source::Any);
    }
    operation.report(error)
}

/// A wait that has its layer to itself. Dropping it, as a panic does too, tidies up.
pub(crate) struct Call<'l, L: Layer, O: Operation<L>> {
    pub layer: &'l mut L,
    pub operation: O,
    /// Borrowed, so that passing it to a function does not keep the operation out of registers.
    pub waiter: &'l mut Waiter,
}

impl<L: Layer, O: Operation<L>> Call<'_, L, O> {
    /// Polls, and pauses if it is to poll again.
    #[inline(always)]
    pub fn poll(&mut self, deadline: &Option<Instant>) -> Next<O::Output> {
        let next = self.waiter.poll(self.layer, &mut self.operation, deadline);
        if let Next::Again = next {
            self.waiter.pause(self.layer.transport_mut().port_mut());
        }
        next
    }
}

impl<L: Layer, O: Operation<L>> Drop for Call<'_, L, O> {
    #[inline(always)]
    fn drop(&mut self) {
        self.waiter.finish(self.layer, &mut self.operation);
    }
}
