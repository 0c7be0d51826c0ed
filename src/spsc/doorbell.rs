//! How an end wakes the other, and waits for it.

use core::future::poll_fn;
use core::task::{Poll, Waker};
use core::time::Duration;

use self::sealed::{Listen as SealedListener, Notify as Sealed};
use super::error::Error;
use crate::{Port, Rank, Source, Wait};

/// Whether the ends of a queue notify each other: [`Polling`], [`Notifying`] or [`Waking`](super::Waking).
pub trait Doorbell: Sealed {}

/// A [`Doorbell`] whose end can be awaited: [`Notifying`] or [`Waking`](super::Waking).
pub trait Awaitable: Doorbell + SealedListener {}

/// Ends that only have the `try_` forms. They never fence.
#[derive(Clone, Debug)]
pub struct Polling;

/// An end that can sleep through a port, and that notifies the other when that sleeps.
#[derive(Clone, Debug)]
pub struct Notifying<P> {
    port: P,
    peer: Rank,
}

impl<P: Port> Notifying<P> {
    /// `port` is that of the core on which this end will run, and `peer` the rank of the core that runs the other
    /// end.
    pub const fn new(port: P, peer: Rank) -> Self {
        Notifying { port, peer }
    }
}

pub(super) mod sealed {
    pub trait Notify {
        const SLEEPS: bool;

        fn notify(&self);
    }

    pub trait Listen {
        /// Has `waker` woken when the other end next notifies.
        fn listen(&mut self, waker: &core::task::Waker);
    }
}

impl Doorbell for Polling {}

impl sealed::Notify for Polling {
    const SLEEPS: bool = false;

    #[inline]
    fn notify(&self) {}
}

impl<P: Port> Doorbell for Notifying<P> {}

impl<P: Port> sealed::Notify for Notifying<P> {
    const SLEEPS: bool = true;

    #[cold]
    fn notify(&self) {
        self.port.ring(self.peer);
    }
}

impl<P: Port> Awaitable for Notifying<P> {}

impl<P: Port> sealed::Listen for Notifying<P> {
    #[inline]
    fn listen(&mut self, waker: &Waker) {
        self.port.wake_on_ring(waker);
    }
}

/// An end that can wait for a free or a full slot.
pub(super) trait Waiting {
    type Doorbell;

    const CALL: &'static str;

    fn doorbell(&mut self) -> &mut Self::Doorbell;

    /// Succeeds if the next slot is this end's to use. It is called no more once it has.
    fn check(&mut self) -> Result<(), Error>;

    /// Asks the other end for the doorbell at its next step, and fences.
    fn ask(&mut self);

    /// Blocks until `check` has an answer. `Duration::MAX` means no deadline.
    #[inline]
    fn wait<P: Port>(&mut self, timeout: Duration) -> Result<(), Error>
    where
        Self: Waiting<Doorbell = Notifying<P>>,
    {
        match self.check() {
            Err(Error::WouldBlock) => self.sleep(timeout),
            answer => answer,
        }
    }

    fn sleep<P: Port>(&mut self, timeout: Duration) -> Result<(), Error>
    where
        Self: Waiting<Doorbell = Notifying<P>>,
    {
        let Notifying { port, peer } = self.doorbell();
        let deadline = (timeout != Duration::MAX).then(|| port.now() + timeout);
        let peer = Source::Rank(*peer);
        // Other code of this rank may go on meanwhile, so the sleep is no sign of a deadlock.
        let wait = Wait { call: Self::CALL, peer, deadline, shared: true, needs_waker: false };
        let mut idle_polls = 0;
        loop {
            let port = &mut self.doorbell().port;
            let is_late = deadline.is_some_and(|deadline| port.now() >= deadline);
            let will_sleep = !is_late && !port.linger(idle_polls);
            if will_sleep {
                self.ask();
            }
            match self.check() {
                Err(Error::WouldBlock) if is_late => return Err(Error::TimedOut),
                Err(Error::WouldBlock) if will_sleep => self.doorbell().port.sleep(&wait),
                Err(Error::WouldBlock) => idle_polls = idle_polls.saturating_add(1),
                answer => return answer,
            }
        }
    }

    /// Awaits an answer of `check`, and gives what `then` makes of this end if that is a success.
    #[inline]
    fn when_ready<'e, R>(
        &'e mut self,
        then: impl Fn(&'e mut Self) -> R,
    ) -> impl Future<Output = Result<R, Error>>
    where
        Self::Doorbell: Awaitable,
    {
        let mut this = Some(self);
        poll_fn(move |context| {
            let Some(end) = this.take() else { return Poll::Pending };
            let answer = end.poll_ready(context.waker());
            if answer.is_pending() {
                this = Some(end);
                return Poll::Pending;
            }
            answer.map_ok(|()| then(end))
        })
    }

    /// Is ready when `check` has an answer. Until then no item has moved, so its future can be dropped.
    #[inline]
    fn poll_ready(&mut self, waker: &Waker) -> Poll<Result<(), Error>>
    where
        Self::Doorbell: Awaitable,
    {
        match self.check() {
            Err(Error::WouldBlock) => self.poll_listening(waker),
            answer => Poll::Ready(answer),
        }
    }

    #[cold]
    fn poll_listening(&mut self, waker: &Waker) -> Poll<Result<(), Error>>
    where
        Self::Doorbell: Awaitable,
    {
        self.doorbell().listen(waker);
        self.ask();
        match self.check() {
            Err(Error::WouldBlock) => Poll::Pending,
            answer => Poll::Ready(answer),
        }
    }
}
