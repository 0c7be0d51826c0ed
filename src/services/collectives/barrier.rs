//! The barrier, which can be left and resumed: its state is the wire's, not a call's.

use super::call::{Call, Operation};
use super::members::Members;
use super::message::Contribution;
use super::round::Round;
use super::state::{CollectiveState, Status};
use super::team::Team;
use crate::endpoint::wait::Task;
use crate::protocol::{Layer, Progress, Route, Step, Wire};
use crate::{Endpoint, Error, Platform, Source};

impl<'a, P: Platform> Team<'a, P> {
    /// Waits until every member has called this.
    ///
    /// After [`Error::TimedOut`] this rank still counts as arrived, and the next call goes on
    /// waiting for the same barrier.
    #[inline]
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.ep.block_on(Operation::Barrier.name(), Barrier(self.members))
    }

    /// Arrives at the barrier, unless this rank is there already, and fails with
    /// [`Error::WouldBlock`] until all members have arrived.
    pub fn try_barrier(&mut self) -> Result<(), Error> {
        self.ep.try_once(Barrier(self.members))
    }

    /// As [`barrier`](Self::barrier), as a future that the doorbell wakes. Once it has been polled,
    /// dropping it is as if it had timed out.
    pub async fn barrier_async(&mut self) -> Result<(), Error> {
        self.ep.run_async(Barrier(self.members)).await
    }

    /// The first half of a [`barrier`](Self::barrier), which does not wait. See [`Arrived`].
    pub fn arrive(self) -> Result<Arrived<'a, P>, Error> {
        let barrier = Barrier(self.members);
        barrier.pass(self.ep.wire(), false)?;
        self.ep.wire().settle();
        let platform = AtBarrier { below: &mut self.ep.platform, barrier };
        Ok(Endpoint { platform, deadline: self.ep.deadline })
    }
}

/// An [`Endpoint`] that has [arrived](Endpoint::arrive) at a barrier, and has yet to
/// [`wait`](Arrived::wait) for it.
///
/// All calls work on it but the other collectives, and keep the barrier moving while they wait.
/// Nothing moves between calls, so members that are done may have to wait for this one's next call.
/// If it is dropped, the barrier stays pending for [`barrier`](Endpoint::barrier) to finish.
pub type Arrived<'a, P> = Endpoint<AtBarrier<'a, P>>;

/// The calls of [`Arrived`].
impl<P: Platform> Endpoint<AtBarrier<'_, P>> {
    /// The second half of a barrier: waits until every member has arrived.
    pub fn wait(mut self) -> Result<(), Error> {
        self.block_on(Operation::Barrier.name(), self.platform.barrier)
    }
}

/// Arrives at its first step, unless this rank has arrived already. Giving it up loses nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Barrier<'g>(pub Members<'g>);

impl Barrier<'_> {
    #[inline(always)]
    fn pending(&self, wire: &mut impl Wire) -> Option<Round> {
        CollectiveState::of(wire).barrier(self.0.fingerprint())
    }

    /// Arrives if need be, and goes as far as it can. Unless it is to `report` the end, the barrier
    /// stays pending even once it is over.
    #[inline(always)]
    fn pass(&self, wire: &mut impl Wire, report: bool) -> Step<()> {
        let (members, group) = (&self.0, self.0.fingerprint());
        let state = CollectiveState::of(wire);
        let mut round = match state.status() {
            Status::Idle => Round::new(members),
            Status::AtBarrier => state.barrier(group).ok_or(Error::BarrierPending)?,
            _ => return Err(Error::OutOfStep),
        };
        let call = Call::new(Operation::Barrier, 0, 0).encode()?;
        let nothing = Contribution::default();
        let progress = round.step(wire, members, call, &mut { nothing }, &mut |_, _| nothing);
        let mut state = CollectiveState::of(wire);
        if report && round.is_over() {
            state.set_status(if round.is_clean(false) { Status::Idle } else { Status::OutOfStep });
            round.result()?;
        } else {
            state.set_barrier(group, round);
        }
        progress
    }
}

impl<P: Platform> Task<P> for Barrier<'_> {
    type Output = ();

    #[inline(always)]
    fn step(&mut self, platform: &mut P) -> Step<()> {
        self.pass(platform.wire_mut(), true)
    }

    #[inline]
    fn peer(&self, platform: &mut P) -> Source {
        let round = self.pending(platform.wire_mut());
        round.map_or(Source::Any, |round| round.route(&self.0).peer.into())
    }
}

/// The [`Platform`] of an endpoint that has [`Arrived`].
#[derive(Debug)]
pub struct AtBarrier<'a, P> {
    below: &'a mut P,
    barrier: Barrier<'a>,
}

impl<P: Layer> Layer for AtBarrier<'_, P> {
    type Wire = P::Wire;

    const IS_SYNCHRONOUS: bool = P::IS_SYNCHRONOUS;

    fn wire(&self) -> &P::Wire {
        self.below.wire()
    }

    fn wire_mut(&mut self) -> &mut P::Wire {
        self.below.wire_mut()
    }

    fn advance(&mut self) -> bool {
        let wire = self.below.wire_mut();
        let is_under_way = self.barrier.pending(wire).is_some_and(|round| !round.is_over());
        // An error comes again in `wait`, which reports it.
        let advanced = is_under_way
            && matches!(self.barrier.pass(wire, false), Ok(Progress::Advanced | Progress::Done(_)));
        advanced | self.below.advance()
    }

    fn is_sending(&self, route: Route) -> bool {
        self.below.is_sending(route)
    }

    fn is_receiving(&self, route: Route) -> bool {
        self.below.is_receiving(route)
    }
}
