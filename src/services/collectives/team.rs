//! The handle on which collectives are called, and the steps that they are all made of.

use super::call::{Call, EncodedCall};
use super::group::Group;
use super::members::Members;
use super::message::Contribution;
use super::round::Round;
use super::state::{CollectiveState, Status};
use super::transfer::Transfer;
use crate::endpoint::blocking::Form;
use crate::endpoint::poll::Operation;
use crate::endpoint::span::{Span, Trace};
use crate::platform::event::Event;
use crate::protocol::{Events, Progress, Step, Topology};
use crate::{Endpoint, Error, Platform, Rank, Service, Source};

/// An [`Endpoint`] among the members of a [`Group`], made by [`Endpoint::among`].
///
/// All members make the same calls in the same order. Those that disagree on the operation, the
/// size, the root or the reduction get [`Error::Disagreement`], and no data. A call whose own
/// arguments are wrong fails at once, as if it had not been made.
///
/// A root is named by its rank in the job. Blocks lie in the order of the group's members.
#[derive(Debug)]
pub struct Team<'a, P> {
    pub(super) ep: &'a mut Endpoint<P>,
    pub(super) members: Members<'a>,
}

/// ## Groups
impl<P: Platform> Endpoint<P> {
    /// Calls collectives among the members of `group`, of which this rank must be one. The other
    /// ranks take no part.
    ///
    /// ```
    /// # use mpb::{Geometry, Group, Rank, Sum};
    /// # mpb::hosted::threads(Geometry::scc(5), |ep| -> Result<(), mpb::Error> {
    /// let ends = Group::new([Rank(4), Rank(0)])?;
    /// if ends.place_of(ep.rank()).is_some() {
    ///     assert_eq!(ep.among(&ends)?.allreduce_value(1u32, Sum)?, 2);
    /// }
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn among<'a>(&'a mut self, group: &'a Group) -> Result<Team<'a, P>, Error> {
        let (me, lane) =
            (self.rank(), self.transport().layout().service_lane(Service::Collectives)?);
        group.members().iter().try_for_each(|&rank| self.check_rank(rank).map(drop))?;
        let members = Members::of(group.members(), me, lane).ok_or(Error::NotAMember(me))?;
        Ok(Team { ep: self, members })
    }

    #[inline]
    pub(super) fn world(&mut self) -> Result<Team<'_, P>, Error> {
        Ok(Team { members: self.everyone()?, ep: self })
    }

    #[inline]
    pub(crate) fn everyone(&self) -> Result<Members<'static>, Error> {
        let lane = self.platform.transport().layout().service_lane(Service::Collectives)?;
        Ok(Members::world(self.ranks(), self.rank(), lane))
    }
}

impl<P: Platform> Team<'_, P> {
    /// As [`Endpoint::reset_collectives`], among the members alone. Members that have [returned](Endpoint::rejoin)
    /// take part. Ranks outside the group need never have joined.
    ///
    /// If a collective has stopped halfway, this group must include every rank of that collective that is not gone.
    pub fn reset(&mut self) -> Result<(), Error> {
        // A member that has returned must not be passed over as gone.
        self.ep.transport().watch(Source::Any);
        let (members, awaited) = (self.members, self.ep.rank().next(self.ep.ranks()));
        self.ep.block_on("reset_collectives", Resetting { members, awaited })
    }

    pub(super) fn place_of(&self, root: Rank) -> Result<usize, Error> {
        self.members.place_of(self.ep.check_rank(root)?).ok_or(Error::NotAMember(root))
    }

    /// Checks that `whole` has a block of `len` bytes for each member, and fits in one message.
    pub(super) fn check_blocks(&self, whole: &[u8], len: usize) -> Result<(), Error> {
        check_len(whole, self.check_total(len)?)
    }

    pub(super) fn check_total(&self, len: usize) -> Result<usize, Error> {
        let (len, max) = (len.saturating_mul(self.members.len()), u32::MAX as usize);
        if len <= max { Ok(len) } else { Err(Error::TooLarge { len, max }) }
    }

    /// A call that is nothing but a round. Returns what `combine` makes of the contributions.
    #[inline]
    pub(super) fn round_only(
        &mut self,
        call: Call,
        value: Contribution,
        combine: impl FnMut(Contribution, Contribution) -> Contribution,
    ) -> Result<Contribution, Error> {
        self.begin(call).0.run_round(call, false, value, combine)
    }

    /// A call whose data is moved by `transfer`, once all members are found to agree.
    pub(super) fn round_then(
        &mut self,
        call: Call,
        transfer: &mut dyn FnMut(&mut Transfer<'_, '_, P>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Span(team) = &mut self.begin(call);
        team.run_round(call, true, Contribution::default(), |value, _| value)?;
        team.run_transfer(call, transfer)
    }

    /// Comes after a round that says it has data.
    #[inline]
    pub(super) fn run_transfer(
        &mut self,
        call: Call,
        transfer: &mut dyn FnMut(&mut Transfer<'_, '_, P>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        transfer(&mut Transfer { members: self.members, name: call.operation.name, ep: self.ep })?;
        CollectiveState::of(self.ep.transport()).set_status(Status::Idle);
        Ok(())
    }

    #[inline]
    pub(super) fn begin(&mut self, call: Call) -> Span<'_, Self> {
        Span::begin(self, Event::Call(call.operation.name))
    }

    #[inline]
    pub(super) fn run_round(
        &mut self,
        call: Call,
        has_data: bool,
        value: Contribution,
        combine: impl FnMut(Contribution, Contribution) -> Contribution,
    ) -> Result<Contribution, Error> {
        let (members, encoded) = (&self.members, call.encode()?);
        let mut state = CollectiveState::of(self.ep.transport());
        match state.status() {
            // It stays so if the call fails, or if the user's function panics.
            Status::Idle => state.set_status(Status::OutOfStep),
            Status::Arrived => return Err(Error::BarrierPending),
            _ => return Err(Error::OutOfStep),
        }
        let operation =
            RoundOperation { round: Round::new(members), members, encoded, value, combine };
        let (round, value) = self.ep.run(Form::Blocking(call.operation.name), operation)?;
        if round.is_clean(has_data) {
            CollectiveState::of(self.ep.transport()).set_status(Status::Idle);
        }
        round.result().map(|()| value)
    }
}

impl<P: Platform> Trace for Team<'_, P> {
    #[inline]
    fn trace(&mut self, event: Event<'_>) {
        self.ep.trace(event);
    }
}

#[inline]
pub(super) fn check_len(buffer: &[u8], expected: usize) -> Result<(), Error> {
    let len = buffer.len();
    if len == expected { Ok(()) } else { Err(Error::WrongLength { len, expected }) }
}

struct Resetting<'g> {
    members: Members<'g>,
    awaited: Rank,
}

impl<P: Platform> Operation<P> for Resetting<'_> {
    type Output = ();

    fn step(&mut self, platform: &mut P) -> Step<()> {
        let transport = platform.transport_mut();
        let mut reset = CollectiveState::of(transport).reset();
        let progress = reset.step(transport, &self.members, &mut self.awaited);
        let mut state = CollectiveState::of(transport);
        state.set_reset(reset);
        if progress == Ok(Progress::Done(())) {
            state.set_status(Status::Idle);
        }
        progress
    }

    fn peer(&self, _: &mut P) -> Source {
        self.awaited.into()
    }
}

struct RoundOperation<'a, F> {
    round: Round,
    members: &'a Members<'a>,
    encoded: EncodedCall,
    value: Contribution,
    combine: F,
}

impl<P: Platform, F: FnMut(Contribution, Contribution) -> Contribution> Operation<P>
    for RoundOperation<'_, F>
{
    type Output = (Round, Contribution);

    #[inline]
    fn step(&mut self, platform: &mut P) -> Step<Self::Output> {
        let RoundOperation { round, members, encoded, value, combine } = self;
        let progress = round.step(platform.transport_mut(), members, *encoded, value, combine)?;
        Ok(progress.map(|()| (*round, *value)))
    }

    #[inline]
    fn peer(&self, _: &mut P) -> Source {
        self.round.route(self.members).peer.into()
    }
}
