//! The barrier, which can be left and resumed: its state is the wire's, not a call's.

use super::Team;
use super::agenda::{Call, Operation};
use crate::endpoint::wait::Task;
use crate::protocol::meeting::{Contribution, Meeting, Status};
use crate::protocol::roster::Roster;
use crate::protocol::{Layer, Progress, Route, Step, Wire};
use crate::{Endpoint, Error, Platform, Source};

impl<'a, P: Platform> Team<'a, P> {
    /// Waits until every member has called this.
    ///
    /// After [`Error::TimedOut`] this rank still counts as arrived, and the next call goes on
    /// waiting for the same barrier.
    #[inline]
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.ep.block_on(Operation::Barrier.name(), Barrier(self.roster))
    }

    /// Arrives at the barrier, unless this rank is there already, and fails with
    /// [`Error::WouldBlock`] until all members have arrived.
    pub fn try_barrier(&mut self) -> Result<(), Error> {
        self.ep.try_once(Barrier(self.roster))
    }

    /// As [`barrier`](Self::barrier), as a future that the doorbell wakes. Once it has been polled,
    /// dropping it is as if it had timed out.
    pub async fn barrier_async(&mut self) -> Result<(), Error> {
        self.ep.run_async(Barrier(self.roster)).await
    }

    /// The first half of a [`barrier`](Self::barrier), which does not wait. See [`Arrived`].
    pub fn arrive(self) -> Result<Arrived<'a, P>, Error> {
        let barrier = Barrier(self.roster);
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
pub(crate) struct Barrier<'g>(pub Roster<'g>);

impl Barrier<'_> {
    /// Arrives if need be, and goes as far as it can. Unless it is to `report` the end, the barrier
    /// stays pending even once it is over.
    #[inline(always)]
    fn pass(&self, wire: &mut impl Wire, report: bool) -> Step<()> {
        let (roster, group) = (&self.0, self.0.fingerprint());
        let mut meeting = match wire.attendance().0 {
            Status::Free => Meeting::new(roster),
            Status::AtBarrier(pending, meeting) if pending == group => meeting,
            Status::AtBarrier(..) => return Err(Error::BarrierPending),
            Status::OutOfStep | Status::Resetting(_) => return Err(Error::OutOfStep),
        };
        let agenda = Call::new(Operation::Barrier, 0, 0).agenda()?;
        let nothing = Contribution::default();
        let progress = meeting.step(wire, roster, agenda, &mut { nothing }, &mut |_, _| nothing);
        let status = &mut wire.attendance().0;
        if report && meeting.is_over() {
            *status = if meeting.is_clean(false) { Status::Free } else { Status::OutOfStep };
            meeting.verdict()?;
        } else {
            *status = Status::AtBarrier(group, meeting);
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
        match platform.wire_mut().attendance().0 {
            Status::AtBarrier(_, meeting) => meeting.route(&self.0).peer.into(),
            _ => Source::Any,
        }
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
        let is_under_way =
            matches!(wire.attendance().0, Status::AtBarrier(_, meeting) if !meeting.is_over());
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
