//! What a kernel holds: the calls that it makes, and those that serve the calls of others.

use core::time::Duration;
use core::{fmt, ptr};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::error::CallError;
use super::function::{Function, Functions, MAX_FUNCTIONS, Signature};
use super::server::{Exchange, Server};
use super::waiting::{Request, Status, Targets, incomplete};
use crate::endpoint::halves::{
    Half,
    sealed::{GivenUp, Restore},
};
use crate::on_drop::OnDrop;
use crate::protocol::Topology;
use crate::ring::Kind;
use crate::services::delivery::drain::{Deliverable, Drain};
use crate::{Endpoint, Error, Instant, Lane, Port, Rank};

/// One rank's end of the calls between all ranks. See [`Endpoint::take_calls`].
///
/// It is `Sync`, so a static can hold it for the doorbell's handler, for callers and for spin
/// loops, all on its rank's core. Dropping it tells nobody, and the lane stays taken.
pub struct Calls<'f, P: Deliverable, const RANKS: usize>(Server<'f, P, RANKS>);

impl<P: Deliverable> Endpoint<P> {
    /// Takes both directions of `lane` for calls among at most `RANKS` ranks. Each rank gives the
    /// same lane, and its `functions` in the same order. Delivery starts disabled.
    ///
    /// Fails as [`take_halves`](Self::take_halves) does for any rank, and then takes nothing. A rank has
    /// one lane of calls at a time, so a second gives [`Error::LaneTaken`] with the first.
    /// [`give_back`](Self::give_back) undoes it, unless a result is still under way or a function
    /// has panicked.
    #[inline]
    pub fn take_calls<'f, const RANKS: usize>(
        &mut self,
        lane: Lane,
        functions: &'f Functions<'f>,
    ) -> Result<Calls<'f, P, RANKS>, Error> {
        if functions.len() > MAX_FUNCTIONS {
            return Err(Error::TooLarge { len: functions.len(), max: MAX_FUNCTIONS });
        }
        // Calls that cross on two lanes would each wait for the other.
        if let Some(lane) = self.transport().state().calls {
            return Err(Error::LaneTaken { rank: self.rank(), lane });
        }
        let calls = Drain::take(self, lane).map(|drain| Calls(Server { functions, drain }));
        self.transport().state().calls = calls.is_ok().then_some(lane);
        calls
    }
}

impl<P: Deliverable, const RANKS: usize> Calls<'_, P, RANKS> {
    /// Runs `function` on each of `targets`, and waits until all have returned from it. All are
    /// rung before any is waited for.
    ///
    /// Meanwhile it serves the calls that reach this rank, and unmasks no interrupt.
    #[inline]
    pub fn call<A: IntoBytes + Immutable, R, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
    ) -> Result<(), CallError> {
        Timed { calls: self, deadline: None }.call(targets, function, argument)
    }

    /// As [`call`](Self::call), and then gives `each` the result of every rank that answered, from
    /// the lowest up. It does so even if others did not.
    #[inline]
    pub fn collect<A: IntoBytes + Immutable, R: FromBytes, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
        each: impl FnMut(Rank, R),
    ) -> Result<(), CallError> {
        Timed { calls: self, deadline: None }.collect(targets, function, argument, each)
    }

    /// As [`call`](Self::call), but waits only for room in the lane. A function may post, and then
    /// a rank with no room is late at once.
    #[inline]
    pub fn post<A: IntoBytes + Immutable, R, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
    ) -> Result<(), CallError> {
        Timed { calls: self, deadline: None }.post(targets, function, argument)
    }

    /// Has the calls through the result give up once `timeout` from now has passed.
    pub fn within(&self, timeout: Duration) -> Timed<'_, P, RANKS> {
        self.until(self.0.drain.shared.port().now() + timeout)
    }

    /// As [`within`](Self::within), up to an instant on the port's clock.
    pub fn until(&self, deadline: Instant) -> Timed<'_, P, RANKS> {
        Timed { calls: self, deadline: Some(deadline) }
    }

    /// The call for the doorbell's handler. Runs the functions that have been called, one of each rank
    /// in turn and with interrupts masked. After the round in which it reaches 64, it says that more may
    /// be waiting. No caller notifies for those, so call it again.
    #[must_use = "no doorbell rings for the calls that it has left; `poll` sees to that"]
    #[inline]
    pub fn serve(&self) -> bool {
        self.0.serve()
    }

    /// The call for a loop that spins with interrupts masked, as on a lock. It is
    /// [`serve`](Self::serve), but rings this rank's own doorbell for whatever it has left.
    #[inline]
    pub fn poll(&self) {
        if self.serve() {
            self.0.drain.come_back();
        }
    }

    /// Has callers ring this rank's doorbell. If a call is waiting already, it rings now.
    pub fn enable(&self) {
        self.0.drain.set_enabled(true);
    }

    /// Stops the ringing. Calls wait in the lane, where [`serve`](Self::serve) still finds them.
    pub fn disable(&self) {
        self.0.drain.set_enabled(false);
    }

    /// Runs `body` with delivery enabled, and has the port's doorbell serve the calls meanwhile.
    pub fn serving<R>(&self, body: impl FnOnce() -> R) -> R {
        let result = self.0.drain.serving(&|| self.poll(), body);
        // A rank that has left gets no doorbell for the posts that were accepted just before.
        while self.0.drain.shared.with(|state| state.lane.has_left()) && self.serve() {}
        result
    }
}

type EachResult<'e> = &'e mut dyn FnMut(Rank, &[u8]);

/// [`Calls`] with a deadline.
#[must_use = "the deadline applies only to calls made through this"]
pub struct Timed<'c, P: Deliverable, const RANKS: usize> {
    calls: &'c Calls<'c, P, RANKS>,
    deadline: Option<Instant>,
}

impl<P: Deliverable, const RANKS: usize> Timed<'_, P, RANKS> {
    /// As [`Calls::call`].
    #[inline]
    pub fn call<A: IntoBytes + Immutable, R, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
    ) -> Result<(), CallError> {
        let request = Request::new(Kind::CALL, self.find(function)?, argument.as_bytes());
        self.run(&targets.into(), request, None)
    }

    /// As [`Calls::collect`].
    #[inline]
    pub fn collect<A: IntoBytes + Immutable, R: FromBytes, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
        mut each: impl FnMut(Rank, R),
    ) -> Result<(), CallError> {
        let request = Request::new(Kind::COLLECT, self.find(function)?, argument.as_bytes());
        let each = &mut |rank, result: &[u8]| {
            R::read_from_prefix(result).into_iter().for_each(|(result, _)| each(rank, result));
        };
        self.run(&targets.into(), request, Some(each))
    }

    /// As [`Calls::post`].
    #[inline]
    pub fn post<A: IntoBytes + Immutable, R, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
    ) -> Result<(), CallError> {
        let request = Request::new(Kind::POST, self.find(function)?, argument.as_bytes());
        self.run(&targets.into(), request, None)
    }

    #[inline]
    fn find<A, R, F>(&self, function: &Function<A, R, F>) -> Result<Signature, CallError> {
        let place = self.calls.0.functions.iter().position(|&it| ptr::addr_eq(it, function));
        place.map(|place| function.signature(place)).ok_or(CallError::NotRegistered)
    }

    #[inline]
    fn run(
        &self,
        targets: &Targets,
        mut request: Request<'_>,
        each: Option<EachResult<'_>>,
    ) -> Result<(), CallError> {
        let (server, waits) = (&self.calls.0, request.kind != Kind::POST);
        let (shared, statuses) = (&server.drain.shared, &mut [Status::Uninvolved; RANKS]);
        let (mut worst, must_wait) = shared.with(|state| {
            if waits && (state.is_draining | state.is_calling) {
                return Err(if state.is_draining {
                    CallError::InFunction
                } else {
                    CallError::Busy
                });
            }
            state.lane.enter().map_err(|_| Error::Detached)?;
            request.begin(state, targets, statuses)?;
            let worst = request.advance(state, statuses);
            let must_wait = worst.is_pending() && !state.is_draining || each.is_some();
            state.is_calling |= waits && must_wait;
            Ok((worst, must_wait))
        })?;
        if must_wait {
            let _end = OnDrop(|| _ = waits.then(|| shared.with(|state| state.is_calling = false)));
            worst = request.wait(server, statuses, self.deadline).ok_or(Error::Detached)?;
            if let Some(each) = each {
                for (rank, _) in Rank::all(RANKS).zip(&*statuses).filter(|it| *it.1 == Status::Done)
                {
                    each(rank, &shared.with(|state| state.lane.user(rank).incoming).0);
                }
            }
        }
        if worst <= Status::Done { Ok(()) } else { Err(incomplete(statuses)) }
    }
}

impl<P: Deliverable, const RANKS: usize> Half<P> for Calls<'_, P, RANKS> {}

impl<P: Deliverable, const RANKS: usize> Restore<P> for Calls<'_, P, RANKS> {
    fn restore(&mut self, endpoint: &mut Endpoint<P>, _: GivenUp) -> bool {
        // The lane's next user would take a late result for something else, or give the credit for a
        // function that panicked.
        let lane = &mut self.0.drain.shared.get_mut().lane;
        let is_settled = Rank::all(lane.ranks()).all(|rank| {
            let is_up = lane.watch(rank);
            let Exchange { owes_result, unsent, .. } = *lane.user(rank);
            !(is_up && (owes_result || unsent.is_some()))
        });
        let has_failed = lane.enter().is_err() && !lane.has_left();
        let is_restored = is_settled && !has_failed && self.0.drain.restore(endpoint);
        endpoint.transport().state().calls.take_if(|_| is_restored);
        is_restored
    }
}

impl<P: Deliverable, const RANKS: usize> fmt::Debug for Calls<'_, P, RANKS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Calls").field(&self.0.drain.rank).field(&self.0.drain.lane).finish()
    }
}

impl<P: Deliverable, const RANKS: usize> fmt::Debug for Timed<'_, P, RANKS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timed").field(self.calls).field(&self.deadline).finish()
    }
}
