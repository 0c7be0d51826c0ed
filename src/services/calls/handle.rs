//! What a kernel holds: the calls that it makes, and those that serve the calls of others.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;
use core::{fmt, ptr};

use zerocopy::FromBytes;

use super::error::CallError;
use super::function::{Function, Functions, MAX_FUNCTIONS, Signature};
use super::server::{ExchangeOf, Server};
use super::waiting::{Known, Request, Status, incomplete};
use crate::endpoint::halves::{
    Half,
    sealed::{GivenUp, Restore},
};
use crate::endpoint::operations::check_len;
use crate::memory::layout::LaneId;
use crate::on_drop::OnDrop;
use crate::parts::HAS_FAST_PATH;
use crate::platform::WrongCore;
use crate::protocol::Topology;
use crate::rank_set::Targets;
use crate::ring::Kind;
use crate::services::delivery::drain::{Deliverable, Drain, Room};
use crate::{Endpoint, Error, Instant, Lane, Port, Rank, Sendable};

/// One rank's end of the calls between all ranks. See [`Endpoint::take_calls`].
///
/// It is `Sync`, so a static can hold it for the doorbell's handler, for callers and for spin
/// loops, all on its rank's core. Where the port [can tell](Port::is_home), a use on another core gives
/// [`Error::WrongCore`], or panics with that text if it returns no `Result`. Dropping it tells nobody, and the lane stays taken.
pub struct Calls<'f, P: Deliverable, const RANKS: usize>(Server<'f, P, RANKS>);

/// ## Calls on other ranks
impl<P: Deliverable> Endpoint<P> {
    /// Takes both directions of `lane` for calls among at most `RANKS` ranks. Each rank gives the
    /// same lane, and its `functions` in the same order. Delivery starts disabled.
    ///
    /// Fails as [`take_halves`](Self::take_halves) does for any rank, and then takes nothing. A rank has
    /// one lane of calls at a time, so a second gives [`Error::LaneTaken`] with the first.
    /// [`give_back`](Self::give_back) undoes it, unless a result is still under way or a function
    /// has panicked.
    #[cfg_attr(any(for_size, for_speed), inline(always))]
    pub fn take_calls<'f, const RANKS: usize>(
        &mut self,
        lane: Lane,
        functions: &'f Functions<'f>,
    ) -> Result<Calls<'f, P, RANKS>, Error> {
        let lane = self.claim_for_calls::<RANKS>(lane, functions.len())?;
        Ok(Calls(Server {
            functions,
            is_calling: AtomicBool::new(false),
            drain: Drain::take(self, lane),
        }))
    }

    #[inline]
    fn claim_for_calls<const RANKS: usize>(
        &mut self,
        lane: Lane,
        functions: usize,
    ) -> Result<LaneId, Error> {
        check_len(functions, MAX_FUNCTIONS)?;
        // Calls that cross on two lanes would each wait for the other.
        if let Some(lane) = self.transport().state().calls {
            return Err(Error::LaneTaken { rank: self.rank(), lane });
        }
        let id = self.check_lane::<ExchangeOf<P>, RANKS>(lane)?;
        self.transport().state().calls = Some(lane);
        Ok(id)
    }
}

/// The C library learns the number of ranks at run time.
#[doc(hidden)]
impl<'f, P: Deliverable> Calls<'f, P, 0> {
    pub const EACH: usize = Drain::<P, ExchangeOf<P>, 0>::EACH;

    /// As [`Endpoint::take_calls`], with `EACH` bytes of `room` for each rank.
    pub fn take_into(
        ep: &mut Endpoint<P>,
        lane: Lane,
        functions: &'f Functions<'f>,
        room: Room,
    ) -> Result<Self, Error> {
        let lane = ep.claim_for_calls::<{ Rank::LIMIT }>(lane, functions.len())?;
        let drain = Drain::take_into(ep, lane, room)
            .inspect_err(|_| ep.transport().state().calls = None)?;
        Ok(Calls(Server { functions, is_calling: AtomicBool::new(false), drain }))
    }
}

impl<P: Deliverable, const RANKS: usize> Calls<'_, P, RANKS> {
    /// Runs `function` on each of `targets`, and waits until all have returned from it. All are
    /// rung before any is waited for.
    ///
    /// Meanwhile it serves the calls that reach this rank, and unmasks no interrupt.
    #[inline]
    pub fn call<A: Sendable, R, F>(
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
    pub fn collect<A: Sendable, R: FromBytes, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
        each: impl FnMut(Rank, R),
    ) -> Result<(), CallError> {
        Timed { calls: self, deadline: None }.collect(targets, function, argument, each)
    }

    /// As [`call`](Self::call), but waits only for room in the lane. A called function may post too. It does not
    /// wait, and a rank with no room is reported as `late`.
    #[inline]
    pub fn post<A: Sendable, R, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
    ) -> Result<(), CallError> {
        Timed { calls: self, deadline: None }.post(targets, function, argument)
    }

    /// Has the calls through the result give up once `timeout` from now has passed.
    pub fn within(&self, timeout: Duration) -> Timed<'_, P, RANKS> {
        self.until(self.0.drain.0.port().now() + timeout)
    }

    /// As [`within`](Self::within), up to an instant on the port's clock.
    pub fn until(&self, deadline: Instant) -> Timed<'_, P, RANKS> {
        Timed { calls: self, deadline: Some(deadline) }
    }

    /// The call for the doorbell's handler. Runs the functions that have been called, one of each rank in turn and
    /// with interrupts masked. It stops after the round in which it has run 64, and says that more may be waiting.
    /// No caller rings for those, so call it again.
    #[must_use = "no doorbell rings for the calls that it has left; `poll` sees to that"]
    #[inline]
    pub fn serve(&self) -> bool {
        WrongCore::rule_out(self.0.drain.0.port());
        self.0.serve::<false>()
    }

    /// The call for a loop that spins with interrupts masked, as on a lock. It is
    /// [`serve`](Self::serve), but rings this rank's own doorbell for whatever it has left.
    #[inline]
    pub fn poll(&self) {
        WrongCore::rule_out(self.0.drain.0.port());
        self.0.serve::<true>();
    }

    /// Has callers ring this rank's doorbell. It rings once now, for any call that is waiting already.
    pub fn enable(&self) {
        self.0.drain.enable(0, true);
    }

    /// Stops the ringing. Calls wait in the lane, where [`serve`](Self::serve) still finds them.
    pub fn disable(&self) {
        self.0.drain.enable(0, false);
    }

    /// Runs `body` with delivery enabled, and has the port's doorbell serve the calls meanwhile.
    #[inline(never)]
    pub fn serving<R>(&self, body: impl FnOnce() -> R) -> R {
        let result = self.0.drain.serving(&|| self.poll(), body);
        // A rank that has left gets no doorbell for the posts that were accepted just before.
        while self.0.drain.0.with(|lane| lane.has_left()) && self.serve() {}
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
    pub fn call<A: Sendable, R, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
    ) -> Result<(), CallError> {
        self.run::<{ Kind::CALL.0 }>(
            &targets.into(),
            (self.find(function)?, argument.as_bytes()),
            None,
        )
    }

    /// As [`Calls::collect`].
    #[inline]
    pub fn collect<A: Sendable, R: FromBytes, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
        mut each: impl FnMut(Rank, R),
    ) -> Result<(), CallError> {
        let call = (self.find(function)?, argument.as_bytes());
        let each = &mut |rank, result: &[u8]| {
            R::read_from_prefix(result).into_iter().for_each(|(result, _)| each(rank, result));
        };
        self.run::<{ Kind::COLLECT.0 }>(&targets.into(), call, Some(each))
    }

    /// As [`Calls::post`].
    #[inline]
    pub fn post<A: Sendable, R, F>(
        &self,
        targets: impl Into<Targets>,
        function: &Function<A, R, F>,
        argument: A,
    ) -> Result<(), CallError> {
        self.run::<{ Kind::POST.0 }>(
            &targets.into(),
            (self.find(function)?, argument.as_bytes()),
            None,
        )
    }

    #[inline]
    fn find<A, R, F>(&self, function: &Function<A, R, F>) -> Result<Signature, CallError> {
        let place = self.calls.0.functions.iter().position(|&it| ptr::addr_eq(it, function));
        place.map(|place| function.signature(place)).ok_or(CallError::NotRegistered)
    }

    #[inline]
    fn run<const KIND: u8>(
        &self,
        targets: &Targets,
        call: (Signature, &[u8]),
        each: Option<EachResult<'_>>,
    ) -> Result<(), CallError> {
        if const { RANKS == 0 } {
            // A function may run on top of a call, so it is refused before it takes a second large frame.
            if KIND != Kind::POST.0
                && self.calls.0.drain.0.try_with(|lane| lane.is_nested()).unwrap_or(false)
            {
                return Err(CallError::InFunction);
            }
            // The C library has one copy for all three kinds.
            self.run_among::<{ Rank::LIMIT }>(Kind(KIND), targets, call, each)
        } else {
            self.run_among::<RANKS>(Known::<KIND>, targets, call, each)
        }
    }

    /// `MOST` is the most ranks that the job can have.
    #[inline]
    fn run_among<const MOST: usize>(
        &self,
        kind: impl Into<Kind> + Copy,
        targets: &Targets,
        call: (Signature, &[u8]),
        each: Option<EachResult<'_>>,
    ) -> Result<(), CallError> {
        let (server, waits) = (&self.calls.0, kind.into() != Kind::POST);
        let (shared, statuses) = (&server.drain.0, &mut [Status::Uninvolved; MOST]);
        let (mut request, mut worst) = (None, Status::Unsent);
        shared
            .try_with(|lane| {
                match () {
                    _ if waits && lane.is_nested() => return Err(CallError::InFunction),
                    _ if waits && server.is_calling.load(Relaxed) => return Err(CallError::Busy),
                    _ if !lane.enter() => return Err(Error::Detached.into()),
                    _ => {}
                }
                let new = Request::new(kind, &lane.node, targets, call, statuses)?;
                if HAS_FAST_PATH || !waits {
                    worst = new.advance::<P, RANKS, MOST>(lane, statuses);
                }
                if worst.is_pending() && !lane.is_nested() || each.is_some() {
                    request = Some(new);
                    waits.then(|| server.is_calling.store(true, Relaxed));
                }
                Ok(())
            })
            .map_err(Error::from)??;
        if let Some(request) = request {
            let _end = OnDrop(|| _ = waits.then(|| server.is_calling.store(false, Relaxed)));
            worst = request
                .wait(server, statuses, self.deadline)
                .map_err(Error::from)?
                .ok_or(Error::Detached)?;
            if let Some(each) = each {
                for (rank, _) in Rank::all(MOST).zip(&*statuses).filter(|it| *it.1 == Status::Done)
                {
                    let result =
                        shared.try_with(|lane| lane.peers[rank.index()].user.incoming.bytes);
                    each(rank, &result.map_err(Error::from)?);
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
        let lane = self.0.drain.0.get_mut();
        let is_current = lane.enter();
        let has_failed = !is_current && !lane.has_left();
        let (node, peers) = lane.open_all();
        // The answer to a late call may make room for the endpoint, and notifies only those who ask so.
        for peer in peers.iter_mut().filter(|_| is_current) {
            while peer.channel.await_credit(node.on(&peer.outbox)) {}
        }
        let is_settled = (peers.iter_mut())
            .all(|it| !(it.watch(node) && (it.user.owes_result || it.user.has_unsent)));
        let is_restored = is_settled && !has_failed && self.0.drain.restore(endpoint);
        endpoint.transport().state().calls.take_if(|_| is_restored);
        is_restored
    }
}

impl<P: Deliverable, const RANKS: usize> fmt::Debug for Calls<'_, P, RANKS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.drain.describe("Calls", f)
    }
}

impl<P: Deliverable, const RANKS: usize> fmt::Debug for Timed<'_, P, RANKS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timed").field(self.calls).field(&self.deadline).finish()
    }
}
