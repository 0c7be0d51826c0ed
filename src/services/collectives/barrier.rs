//! The barrier, which can be left and resumed: its state is the endpoint's, not a call's.

use super::call::{Call, Collective};
use super::members::Members;
use super::message::Contribution;
use super::round::Round;
use super::state::{CollectiveState, Status};
use super::team::Team;
use crate::endpoint::poll::Operation;
use crate::protocol::{Layer, Progress, Step, Topology, Transport, on_top_of};
use crate::{Endpoint, Error, Platform, Source};

impl<'a, P: Platform> Team<'a, P> {
    /// Waits until every member has called this.
    ///
    /// After [`Error::TimedOut`] this rank still counts as arrived, and the next call goes on
    /// waiting for the same barrier.
    #[inline]
    pub fn barrier(&mut self) -> Result<(), Error> {
        let passing = Barrier(self.members).arrive(self.ep.transport())?;
        self.ep.block_on(Collective::BARRIER.name, passing)
    }

    /// Arrives at the barrier, unless this rank is there already, and fails with
    /// [`Error::WouldBlock`] until all members have arrived.
    pub fn try_barrier(&mut self) -> Result<(), Error> {
        self.ep.try_once(Barrier(self.members))
    }

    /// As [`barrier`](Self::barrier), as a future that the doorbell wakes. Once it has been polled,
    /// dropping it is as if it had timed out.
    pub async fn barrier_async(&mut self) -> Result<(), Error> {
        self.ep.run_async(|| "barrier_async", Barrier(self.members)).await
    }

    /// The first half of a [`barrier`](Self::barrier), which does not wait. See [`Arrived`].
    pub fn arrive(self) -> Result<Endpoint<Arrived<'a, P>>, Error> {
        let barrier = Barrier(self.members);
        barrier.pass(self.ep.transport(), false)?;
        let platform = Arrived { below: &mut self.ep.platform, barrier };
        Ok(Endpoint { platform, deadline: self.ep.deadline })
    }
}

/// The calls of [`Arrived`].
impl<P: Platform> Endpoint<Arrived<'_, P>> {
    /// The second half of a barrier: waits until every member has arrived.
    pub fn wait(mut self) -> Result<(), Error> {
        self.block_on(Collective::BARRIER.name, self.platform.barrier)
    }
}

/// Arrives at its first step, unless this rank has arrived already. Giving it up loses nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Barrier<'g>(pub Members<'g>);

impl<'g> Barrier<'g> {
    #[inline]
    fn pending(&self, transport: &mut (impl Transport + Topology)) -> Option<Round> {
        CollectiveState::of(transport).barrier(self.0.fingerprint())
    }

    /// Starts its round, or takes that up where an earlier call left it.
    #[inline]
    fn arrive(&self, transport: &mut impl Topology) -> Result<Passing<'g>, Error> {
        let (members, state) = (self.0, CollectiveState::of(transport));
        let round = match state.status() {
            Status::Idle => Round::new(&members),
            Status::Arrived => state.barrier(members.fingerprint()).ok_or(Error::BarrierPending)?,
            _ => return Err(Error::OutOfStep),
        };
        Ok(Passing { members, round })
    }

    /// Arrives if need be, and goes as far as it can. Unless it is to `report` the end, the barrier
    /// stays pending even once it is over.
    #[inline]
    fn pass(&self, transport: &mut (impl Transport + Topology), report: bool) -> Step<()> {
        let mut passing = self.arrive(transport)?;
        let progress = passing.advance(transport);
        if report && passing.round.is_over() {
            return passing.report(transport);
        }
        passing.keep(transport);
        progress
    }
}

/// A barrier whose round is in the hands of a call that cannot be forgotten, and so need not put it
/// back after each step.
struct Passing<'g> {
    members: Members<'g>,
    round: Round,
}

impl Passing<'_> {
    #[inline]
    fn advance(&mut self, transport: &mut (impl Transport + Topology)) -> Step<()> {
        let (call, nothing) =
            (Call::new(Collective::BARRIER, 0, 0).encode()?, Contribution::default());
        self.round.step(transport, &self.members, call, &mut { nothing }, &mut |_, _| nothing)
    }

    /// Ends a barrier whose round is over.
    #[inline]
    fn report(&self, transport: &mut impl Topology) -> Step<()> {
        let status = if self.round.is_clean(false) { Status::Idle } else { Status::OutOfStep };
        CollectiveState::of(transport).set_status(status);
        self.round.result().map(Progress::Done)
    }

    /// Leaves it pending.
    #[inline]
    fn keep(&self, transport: &mut impl Topology) {
        CollectiveState::of(transport).set_barrier(self.members.fingerprint(), self.round);
    }
}

impl<P: Platform> Operation<P> for Passing<'_> {
    type Output = ();

    #[inline]
    fn step(&mut self, platform: &mut P) -> Step<()> {
        match self.advance(platform.transport_mut())? {
            Progress::Done(()) => self.report(platform.transport_mut()),
            progress => Ok(progress),
        }
    }

    #[inline]
    fn peer(&self, _: &mut P) -> Source {
        self.round.route(&self.members).peer.into()
    }

    #[inline]
    fn abandon(&mut self, platform: &mut P) {
        if !self.round.is_over() {
            self.keep(platform.transport_mut());
        }
    }
}

impl<P: Platform> Operation<P> for Barrier<'_> {
    type Output = ();

    #[inline]
    fn step(&mut self, platform: &mut P) -> Step<()> {
        self.pass(platform.transport_mut(), true)
    }

    #[inline]
    fn peer(&self, platform: &mut P) -> Source {
        let round = self.pending(platform.transport_mut());
        round.map_or(Source::Any, |round| round.route(&self.0).peer.into())
    }
}

/// The [`Platform`] of an endpoint that has [arrived](Endpoint::arrive) at a barrier, and has yet to
/// `wait` for it.
///
/// All calls except the other collectives work on it, and keep the barrier moving while they wait. Nothing moves
/// between calls, so members that are done may have to wait for this one's next call. If it is dropped, the barrier
/// stays pending for [`barrier`](Endpoint::barrier) to finish.
#[derive(Debug)]
pub struct Arrived<'a, P> {
    below: &'a mut P,
    barrier: Barrier<'a>,
}

impl<P: Platform> Layer for Arrived<'_, P> {
    on_top_of!(below: P, delivery, sends, receives, claims, matcher, sources);

    fn advance(&mut self) -> bool {
        let transport = self.below.transport_mut();
        let is_under_way = self.barrier.pending(transport).is_some_and(|round| !round.is_over());
        // An error comes again in `wait`, which reports it.
        let advanced = is_under_way
            && matches!(
                self.barrier.pass(transport, false),
                Ok(Progress::Advanced | Progress::Done(_))
            );
        advanced | self.below.advance()
    }
}
