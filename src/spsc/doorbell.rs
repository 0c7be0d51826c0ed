//! How an end wakes the other, and waits for it.

use core::future::poll_fn;
use core::task::Poll;
use core::time::Duration;

use super::error::Error;
use crate::{Port, Rank, Source, Wait};

/// Whether the ends of a queue notify each other: [`Polling`] or [`Notifying`].
pub trait Doorbell: sealed::Notify {}

/// Ends that only have the `try_` forms. They never fence.
#[derive(Debug)]
pub struct Polling;

/// An end that can sleep through a port, and that notifies the other when that sleeps.
#[derive(Debug)]
pub struct Notifying<P> {
    port: P,
    peer: Rank,
}

impl<P: Port> Notifying<P> {
    /// `port` is that of the core on which this end will run, and `peer` the rank of the other end's.
    pub const fn new(port: P, peer: Rank) -> Self {
        Notifying { port, peer }
    }
}

mod sealed {
    pub trait Notify {
        const SLEEPS: bool;

        fn notify(&self);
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

/// An end that can wait for a free or a full slot.
pub(super) trait Waiting {
    type Port: Port;

    const CALL: &'static str;

    fn doorbell(&mut self) -> &mut Notifying<Self::Port>;

    /// Succeeds if the next slot is this end's to use.
    fn check(&mut self) -> Result<(), Error>;

    /// Asks the other end for the doorbell at its next step, and fences.
    fn ask(&mut self);

    /// Blocks until `check` has an answer. `Duration::MAX` means no deadline.
    #[inline]
    fn wait(&mut self, timeout: Duration) -> Result<(), Error> {
        match self.check() {
            Err(Error::WouldBlock) => self.sleep(timeout),
            answer => answer,
        }
    }

    fn sleep(&mut self, timeout: Duration) -> Result<(), Error> {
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

    /// Ends when `check` has an answer. It changes nothing in the queue, so it can be dropped.
    fn ready(&mut self) -> impl Future<Output = Result<(), Error>> {
        poll_fn(|context| {
            if self.check() == Err(Error::WouldBlock) {
                self.doorbell().port.wake_on_ring(context.waker());
                self.ask();
            }
            match self.check() {
                Err(Error::WouldBlock) => Poll::Pending,
                answer => Poll::Ready(answer),
            }
        })
    }
}
