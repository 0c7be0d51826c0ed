//! Blocking calls that hold the lock only while they have something to do.

use core::fmt;
use core::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::claims::{Claimant, Claims, Direction};
use super::lock::{Locked, PortOf, Sharable, Shared};
use crate::endpoint::poll::{Next, Operation, Waiter};
use crate::protocol::{Topology, accept_any};
use crate::services::collectives::Barrier;
use crate::{Endpoint, Envelope, Error, Instant, OnLane, Port, Rank, Source, Tag, Wait};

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
        T: IntoBytes + Immutable + ?Sized,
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
        T: FromBytes + IntoBytes + ?Sized,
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
                self.port.sleep(&Wait { call: "lock", peer, deadline, shared: true });
            }
        })
    }

    /// The shared form of the poll: it holds the lock for one poll at a time.
    fn run<O: Operation<Claims<P>> + Claimant>(
        &mut self,
        name: &'static str,
        begin: impl FnOnce(&mut Endpoint<Claims<P>>) -> Result<O, Error>,
    ) -> Result<O::Output, Error> {
        let deadline = self.deadline;
        let mut ep = self.lock(deadline)?;
        let operation = begin(&mut ep)?;
        let waiter = Waiter::PATIENT;
        let mut call =
            SharedCall { handle: self, locked: Some(ep), operation, waiter, claim: None };
        loop {
            let SharedCall { handle, locked, operation, waiter, claim } = &mut call;
            let ep = locked.get_or_insert_with(|| handle.relock());
            let wait = match waiter.poll(&mut ep.platform, operation, &deadline) {
                Next::Ready(result) => return result,
                Next::Again => None,
                Next::Sleep => Some(Waiter::wait(&mut ep.platform, operation, name, deadline)),
            };
            handle.claim(ep, claim, operation.direction());
            *locked = None;
            match wait {
                Some(wait) => handle.port.sleep(&Wait { shared: true, ..wait }),
                None => waiter.pause(&mut handle.port),
            }
        }
    }

    /// A call that has begun must tidy up, so it waits for the lock whatever its deadline.
    fn relock(&mut self) -> Locked<'s, P> {
        loop {
            if let Ok(locked) = self.lock(None) {
                return locked;
            }
        }
    }

    fn claim(
        &self,
        ep: &mut Locked<'_, P>,
        held: &mut Option<Direction>,
        wanted: Option<Direction>,
    ) {
        if *held == wanted {
            return;
        }
        if let Some(direction) = held.take() {
            ep.platform.toggle(direction);
            // Another sharer may be asleep, waiting for its turn.
            ep.transport().in_node(self.shared.rank).into_iter().for_each(|me| self.port.ring(me));
        }
        *held = wanted.inspect(|&direction| ep.platform.toggle(direction));
    }
}

/// A call that has begun. Dropping it, as a panic does too, tidies up.
struct SharedCall<'h, 's, P: Sharable, O: Operation<Claims<P>>> {
    handle: &'h mut Handle<'s, P>,
    locked: Option<Locked<'s, P>>,
    operation: O,
    waiter: Waiter,
    /// Where its message is halfway.
    claim: Option<Direction>,
}

impl<P: Sharable, O: Operation<Claims<P>>> Drop for SharedCall<'_, '_, P, O> {
    fn drop(&mut self) {
        let ep = self.locked.get_or_insert_with(|| self.handle.relock());
        self.waiter.finish(&mut ep.platform, &mut self.operation);
        self.handle.claim(ep, &mut self.claim, None);
    }
}

impl<P: Sharable> fmt::Debug for Handle<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
