//! Blocking calls that hold the lock only while they have something to do.

use core::fmt;
use core::ops::ControlFlow;
use core::time::Duration;

use super::claims::{Claimant, Claims, Direction};
use super::lock::{Locked, PortOf, Sharable, Shared};
use crate::endpoint::poll::{Call, Host, Next, Operation, Waiter, is_due, wait};
use crate::endpoint::span::{Span, Trace};
use crate::platform::event::Event;
use crate::protocol::{Topology, accept_any};
use crate::services::collectives::Barrier;
use crate::{
    Endpoint, Envelope, Error, Instant, OnLane, Port, Rank, Receivable, Sendable, Source, Tag, Wait,
};

/// One thread's or task's way to a [`Shared`] endpoint. See [`Shared::handle`].
pub struct Handle<'s, P: Sharable> {
    shared: &'s Shared<P>,
    port: PortOf<P>,
    deadline: Option<Instant>,
}

impl<P: Sharable> Shared<P> {
    /// The blocking calls, for one thread or task.
    pub fn handle(&self) -> Handle<'_, P> {
        Handle { shared: self, port: self.port.clone(), deadline: self.deadline }
    }
}

impl<'s, P: Sharable> Handle<'s, P> {
    /// A handle whose calls give up once `timeout` from now has passed. See [`Endpoint::within`].
    #[must_use]
    pub fn within(&self, timeout: Duration) -> Self {
        let end = self.port.now() + timeout;
        let deadline = Some(self.deadline.map_or(end, |outer| outer.min(end)));
        Handle { shared: self.shared, port: self.port.clone(), deadline }
    }

    /// As [`Endpoint::send`].
    pub fn send<T>(&mut self, to: impl Into<OnLane<Rank>>, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        self.run("send", |ep| {
            let route = ep.route(to.into())?;
            Ok(ep.outgoing(route, tag, data.as_bytes(), Endpoint::<P>::DELIVERY))
        })
    }

    /// As [`Endpoint::recv`]. Of several sharers that wait for a message, one gets it.
    pub fn recv<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        self.run("recv", |ep| {
            let source = ep.source_lane(from.into())?;
            Ok(ep.incoming(source, buffer.as_mut_bytes(), accept_any))
        })
    }

    /// As [`Endpoint::barrier`]. One sharer at a time calls it.
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.run("barrier", |ep| ep.everyone().map(Barrier))
    }

    fn lock(&mut self, deadline: Option<Instant>) -> Result<Locked<'s, P>, Error> {
        self.shared.lock_by(deadline, |attempts| {
            // Past its patience a port may not pause at all, yet the holder may need this CPU.
            if !self.port.linger(attempts) {
                let deadline = Some(self.port.now() + Duration::from_micros(50));
                let peer = self.shared.rank.into();
                self.port.sleep(&Wait {
                    call: "lock",
                    peer,
                    deadline,
                    shared: true,
                    needs_waker: false,
                });
            }
        })
    }

    fn run<O: Operation<Claims<P>> + Claimant>(
        &mut self,
        name: &'static str,
        begin: impl FnOnce(&mut Endpoint<Claims<P>>) -> Result<O, Error>,
    ) -> Result<O::Output, Error> {
        Span::begin(self, Event::Call(name)).0.poll_to_end(name, begin)
    }

    /// The shared form of the poll: it holds the lock for one poll at a time.
    fn poll_to_end<O: Operation<Claims<P>> + Claimant>(
        &mut self,
        name: &'static str,
        begin: impl FnOnce(&mut Endpoint<Claims<P>>) -> Result<O, Error>,
    ) -> Result<O::Output, Error> {
        let deadline = self.deadline;
        let mut ep = self.lock(deadline)?;
        let operation = begin(&mut ep)?;
        let (hold, waiter) =
            (Hold { handle: self, locked: Some(ep), claim: None }, &mut Waiter::default());
        let mut call = Call::new(hold, operation, waiter);
        loop {
            let polled = call.poll(|ep, waiter, peer, advanced| {
                let is_due = is_due(deadline, ep.port());
                match waiter.next(&mut ep.platform, peer, advanced, is_due) {
                    Next::Again => Ok(None),
                    Next::Sleep => Ok(Some(wait(ep.transport(), name, peer, deadline))),
                    Next::GiveUp => Err(Error::TimedOut(peer)),
                }
            });
            let sleep = match polled? {
                ControlFlow::Break(output) => return Ok(output),
                ControlFlow::Continue(sleep) => sleep,
            };
            call.host.let_go(call.operation.direction());
            let port = &mut call.host.handle.port;
            match sleep {
                Some(wait) => port.sleep(&Wait { shared: true, ..wait }),
                None => call.waiter.pause(port),
            }
        }
    }
}

impl<P: Sharable> Trace for Handle<'_, P> {
    #[inline]
    fn trace(&mut self, event: Event<'_>) {
        self.port.trace(event);
    }
}

/// A handle's hold on the endpoint during one call.
struct Hold<'h, 's, P: Sharable> {
    handle: &'h mut Handle<'s, P>,
    locked: Option<Locked<'s, P>>,
    /// Where its message is halfway, which the other sharers must leave alone.
    claim: Option<Direction>,
}

impl<P: Sharable> Hold<'_, '_, P> {
    /// Unlocks the endpoint, and keeps only `claim`.
    fn let_go(&mut self, claim: Option<Direction>) {
        if claim != self.claim {
            if let Some(direction) = self.claim.take() {
                let (me, ep) = (self.handle.shared.rank, self.endpoint());
                ep.platform.toggle(direction);
                // Another sharer may be asleep, waiting for its turn.
                ep.transport().in_node(me).into_iter().for_each(|me| self.handle.port.ring(me));
            }
            self.claim = claim.inspect(|&direction| self.endpoint().platform.toggle(direction));
        }
        self.locked = None;
    }
}

impl<P: Sharable> Host for Hold<'_, '_, P> {
    type Layer = Claims<P>;

    /// A call that has begun must tidy up, so it waits for the lock whatever its deadline.
    fn endpoint(&mut self) -> &mut Endpoint<Claims<P>> {
        self.locked.get_or_insert_with(|| self.handle.lock(None).expect("it has no deadline"))
    }
}

impl<P: Sharable> Drop for Hold<'_, '_, P> {
    fn drop(&mut self) {
        self.let_go(None);
    }
}

impl<P: Sharable> fmt::Debug for Handle<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
