//! The async forms.

use core::future::poll_fn;
use core::task::{Poll, Waker};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::send::Exchange;
use super::wait::Task;
use super::{Endpoint, Platform};
use crate::protocol::{Layer, Progress, Step, Wire};
use crate::{Envelope, Error, Instant, OnLane, Port, Rank, Source, Tag, Wait};

impl<P: Platform> Endpoint<P> {
    /// As [`send`](Self::send), as a future that the doorbell wakes.
    ///
    /// Dropping it is as if it had [timed out](Self::within): a message within the
    /// [`eager_limit`](Self::eager_limit) has then not been sent at all.
    pub async fn send_async<T>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
    ) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        let route = self.route(to.into())?;
        let task = self.outgoing(route, tag, data.as_bytes(), Self::DELIVERY);
        self.run_async(task).await
    }

    /// As [`recv`](Self::recv), as a future that the doorbell wakes.
    ///
    /// Dropping it loses nothing, even halfway through a message. A [deadline](Self::within) is
    /// looked at whenever the future is polled but does not wake it, so race it with a timer.
    ///
    /// ```
    /// use embassy_futures::select::{Either, select};
    /// # use mpb::{Endpoint, Error, Platform, Source};
    /// # async fn example<P: Platform>(ep: &mut Endpoint<P>, tick: impl Future) -> Result<(), Error> {
    /// let mut buffer = [0u8; 64];
    /// match select(ep.recv_async(Source::Any, &mut buffer), tick).await {
    ///     Either::First(got) => println!("{} bytes", got?.len),
    ///     Either::Second(_) => println!("all quiet"),
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn recv_async<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: FromBytes + IntoBytes + ?Sized,
    {
        let inlet = self.inlet(from.into())?;
        let task = self.incoming(inlet, buffer.as_mut_bytes(), |_| Ok(()));
        self.run_async(task).await
    }

    /// As [`sendrecv`](Self::sendrecv), as a future that the doorbell wakes.
    ///
    /// One half may have finished when it is dropped, so it does not belong in a `select`.
    pub async fn sendrecv_async<T, U>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
        from: impl Into<OnLane<Source>>,
        buffer: &mut U,
    ) -> Result<Envelope, Error>
    where
        T: IntoBytes + Immutable + ?Sized,
        U: FromBytes + IntoBytes + ?Sized,
    {
        let (route, inlet) = (self.route(to.into())?, self.inlet(from.into())?);
        let outgoing = self.outgoing(route, tag, data.as_bytes(), Self::DELIVERY);
        let incoming = self.incoming(inlet, buffer.as_mut_bytes(), |_| Ok(()));
        self.run_async(Exchange::new(outgoing, incoming)).await
    }

    /// What `block_on` is to the blocking forms.
    pub(crate) async fn run_async<T: Task<P>>(&mut self, task: T) -> Result<T::Output, Error> {
        let deadline = self.deadline;
        let mut call = Call { platform: &mut self.platform, task, vigil: Vigil::default() };
        poll_fn(|context| {
            let Call { platform, task, vigil } = &mut call;
            vigil.poll(*platform, task, deadline, context.waker(), |platform| {
                platform.wire_mut().port_mut().wake_on_ring(context.waker());
            })
        })
        .await
    }
}

/// A task that is given up when its future is dropped.
struct Call<'e, P: Layer, T: Task<P>> {
    platform: &'e mut P,
    task: T,
    vigil: Vigil,
}

impl<P: Layer, T: Task<P>> Drop for Call<'_, P, T> {
    fn drop(&mut self) {
        self.vigil.end(self.platform, &mut self.task);
    }
}

/// The steps after which others get their turn, even if there is more to do.
const STEPS_PER_TURN: usize = 16;

/// Runs a task in turns, between which its caller lets go of the core or of the endpoint.
#[derive(Debug, Default)]
pub(crate) struct Vigil {
    is_dozing: bool,
    has_succeeded: bool,
    idle_polls: u32,
}

impl Vigil {
    /// Whether a turn that was idle may be followed by a sleep.
    #[cfg(feature = "shared")]
    pub fn is_dozing(&self) -> bool {
        self.is_dozing
    }

    /// Asks peers to ring the doorbell, until something advances.
    pub fn doze(&mut self, wire: &mut impl Wire) {
        if !core::mem::replace(&mut self.is_dozing, true) {
            wire.doze();
        }
    }

    /// Pauses after an idle turn, and says whether to take another before dozing.
    pub fn lingers(&mut self, port: &mut impl Port) -> bool {
        self.idle_polls = self.idle_polls.saturating_add(1);
        !self.is_dozing && port.linger(self.idle_polls - 1)
    }

    fn rouse(&mut self, wire: &mut impl Wire) {
        self.idle_polls = 0;
        if core::mem::take(&mut self.is_dozing) {
            wire.rouse();
        }
    }

    /// Steps `task` and all pending work until nothing advances, or the turn is used up.
    pub fn turn<P: Layer, T: Task<P>>(
        &mut self,
        platform: &mut P,
        task: &mut T,
        deadline: Option<Instant>,
    ) -> Step<T::Output> {
        let is_overdue = deadline.is_some_and(|end| platform.wire().port().now() >= end);
        if is_overdue {
            // A peer that turns out to be gone is the better error.
            let peer = task.peer(platform);
            platform.wire_mut().watch(peer);
        }
        let mut outcome = Progress::Advanced;
        for step in 1..=STEPS_PER_TURN {
            let advanced = match task.step(platform)? {
                Progress::Done(output) => {
                    self.has_succeeded = true;
                    return Ok(Progress::Done(output));
                }
                // Pending work could now bring what the task waits for, with no step left to see it.
                _ if is_overdue && step == STEPS_PER_TURN => true,
                progress => matches!(progress, Progress::Advanced) | platform.advance(),
            };
            let wire = platform.wire_mut();
            if advanced {
                self.rouse(wire);
            } else if !(wire.settle() || self.is_dozing && wire.watch(Source::Any)) {
                outcome = Progress::Idle;
                break;
            }
        }
        if matches!(outcome, Progress::Advanced) {
            platform.wire_mut().settle();
        }
        if is_overdue { Err(Error::TimedOut(task.peer(platform))) } else { Ok(outcome) }
    }

    /// One poll of a future. `listen` has `waker` woken by the next ring.
    pub fn poll<P: Layer, T: Task<P>>(
        &mut self,
        platform: &mut P,
        task: &mut T,
        deadline: Option<Instant>,
        waker: &Waker,
        listen: impl FnOnce(&mut P),
    ) -> Poll<Result<T::Output, Error>> {
        let mut progress = self.turn(platform, task, deadline)?;
        // A ring costs the peer far more than a few more turns cost the executor.
        if matches!(progress, Progress::Idle) && !self.lingers(platform.wire_mut().port_mut()) {
            // A ring that comes before `listen` may wake no one, but this turn sees its cause.
            listen(platform);
            self.doze(platform.wire_mut());
            progress = self.turn(platform, task, deadline)?;
        }
        let mut wait = Wait::new("a future", Source::Any);
        match progress {
            Progress::Done(output) => return Poll::Ready(Ok(output)),
            Progress::Idle if self.is_dozing => platform.wire_mut().before_sleep(&mut wait),
            _ => waker.wake_by_ref(),
        }
        // A future has no timer, so it polls where the wire needs one.
        if wait.deadline.is_some() {
            waker.wake_by_ref();
        }
        Poll::Pending
    }

    /// Tidies up after the last turn, and gives up the task unless it has succeeded.
    pub fn end<P: Layer, T: Task<P>>(&mut self, platform: &mut P, task: &mut T) {
        self.rouse(platform.wire_mut());
        if !self.has_succeeded {
            task.abandon(platform);
        }
        platform.wire_mut().settle();
    }
}
