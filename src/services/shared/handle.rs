//! Blocking calls that hold the lock only while they have something to do.

use core::fmt;
use core::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::turns::{Occupant, Track, Turns};
use super::{Locked, PortOf, Sharable, Shared};
use crate::endpoint::futures::Vigil;
use crate::endpoint::wait::Task;
use crate::protocol::{Progress, Wire};
use crate::services::collectives::Barrier;
use crate::{Endpoint, Envelope, Error, Instant, OnLane, Port, Rank, Source, Tag, Wait};

/// One thread's or task's way to a [`Shared`] endpoint. See [`Shared::handle`].
pub struct Handle<'s, P: Sharable> {
    shared: &'s Shared<P>,
    port: PortOf<P>,
    deadline: Option<Instant>,
}

impl<'s, P: Sharable> Handle<'s, P> {
    pub(super) fn new(shared: &'s Shared<P>) -> Self {
        Handle { shared, port: shared.port.clone(), deadline: shared.deadline }
    }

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
            let inlet = ep.inlet(from.into())?;
            Ok(ep.incoming(inlet, buffer.as_mut_bytes(), |_| Ok(())))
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

    fn run<T: Task<Turns<P>> + Occupant>(
        &mut self,
        call: &'static str,
        begin: impl FnOnce(&mut Endpoint<Turns<P>>) -> Result<T, Error>,
    ) -> Result<T::Output, Error> {
        let deadline = self.deadline;
        let mut ep = self.lock(deadline)?;
        let mut task = begin(&mut ep)?;
        let (mut vigil, mut held) = (Vigil::default(), None);
        let result = loop {
            let is_idle = match vigil.turn(&mut ep.platform, &mut task, deadline) {
                Ok(Progress::Done(output)) => break Ok(output),
                Err(error) => break Err(error),
                Ok(progress) => matches!(progress, Progress::Idle),
            };
            self.occupy(&mut ep, &mut held, task.track());
            let mut wait = Wait { call, peer: task.peer(&mut ep.platform), deadline, shared: true };
            let sleeps = is_idle && vigil.is_dozing();
            if sleeps {
                ep.wire().before_sleep(&mut wait);
            }
            drop(ep);

            if sleeps {
                self.port.sleep(&wait);
            }
            let dozes = is_idle && !vigil.lingers(&mut self.port);
            // A call that has begun must tidy up, so it waits for the lock whatever its deadline.
            ep = self.lock(None)?;
            if dozes {
                vigil.doze(ep.wire());
            }
        };
        vigil.end(&mut ep.platform, &mut task);
        self.occupy(&mut ep, &mut held, None);
        result
    }

    fn occupy(&self, ep: &mut Locked<'_, P>, held: &mut Option<Track>, wanted: Option<Track>) {
        if *held == wanted {
            return;
        }
        if let Some(track) = held.take() {
            ep.platform.toggle(track);
            // Another sharer may be asleep, waiting for its turn.
            self.port.ring(ep.wire().rank_in_node());
        }
        *held = wanted.inspect(|&track| ep.platform.toggle(track));
    }
}

impl<P: Sharable> fmt::Debug for Handle<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
