//! The handle on which collectives are called, and the steps that they are all made of.

use super::Group;
use super::agenda::Call;
use crate::endpoint::send::Exchange;
use crate::endpoint::wait::Task;
use crate::protocol::meeting::{Agenda, Contribution, Meeting, Status};
use crate::protocol::reset::unexpected;
use crate::protocol::roster::Roster;
use crate::protocol::{Delivery, Progress, Step, Wire};
use crate::{Endpoint, Envelope, Error, Platform, Rank, Service, Source, Tag};

/// The tag of all that is sent after a meeting.
const DATA: Tag = Tag(0xfffd);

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
    pub(super) roster: Roster<'a>,
}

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
        let (me, lane) = (self.rank(), self.wire().layout().service_lane(Service::Collectives)?);
        group.members().iter().try_for_each(|&rank| self.check_rank(rank).map(drop))?;
        let roster = Roster::of(group.members(), me, lane).ok_or(Error::NotAMember(me))?;
        Ok(Team { ep: self, roster })
    }

    #[inline]
    pub(super) fn world(&mut self) -> Result<Team<'_, P>, Error> {
        Ok(Team { roster: self.everyone()?, ep: self })
    }

    #[inline]
    pub(crate) fn everyone(&self) -> Result<Roster<'static>, Error> {
        let lane = self.platform.wire().layout().service_lane(Service::Collectives)?;
        Ok(Roster::world(self.ranks(), self.rank(), lane))
    }
}

impl<P: Platform> Team<'_, P> {
    pub(super) fn place_of(&self, root: Rank) -> Result<usize, Error> {
        self.roster.place_of(self.ep.check_rank(root)?).ok_or(Error::NotAMember(root))
    }

    /// Checks that `whole` has a block of `len` bytes for each member, and fits in one message.
    pub(super) fn check_blocks(&self, whole: &[u8], len: usize) -> Result<(), Error> {
        check_len(whole, self.check_total(len)?)
    }

    pub(super) fn check_total(&self, len: usize) -> Result<usize, Error> {
        let (len, max) = (len.saturating_mul(self.roster.len()), u32::MAX as usize);
        if len <= max { Ok(len) } else { Err(Error::TooLarge { len, max }) }
    }

    /// A call that is nothing but a meeting. Returns what `combine` makes of the contributions.
    #[inline(always)]
    pub(super) fn meet(
        &mut self,
        call: Call,
        value: Contribution,
        combine: impl FnMut(Contribution, Contribution) -> Contribution,
    ) -> Result<Contribution, Error> {
        self.attend(call, false, value, combine)
    }

    /// A call whose data is moved by `transfer`, once all members are found to agree.
    pub(super) fn meet_then(
        &mut self,
        call: Call,
        transfer: &mut dyn FnMut(&mut Transfer<'_, '_, P>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.attend(call, true, Contribution::default(), |value, _| value)?;
        transfer(&mut Transfer { roster: self.roster, name: call.operation.name(), ep: self.ep })?;
        self.ep.wire().attendance().0 = Status::Free;
        Ok(())
    }

    #[inline(always)]
    fn attend(
        &mut self,
        call: Call,
        has_data: bool,
        value: Contribution,
        combine: impl FnMut(Contribution, Contribution) -> Contribution,
    ) -> Result<Contribution, Error> {
        let (roster, agenda) = (&self.roster, call.agenda()?);
        let status = &mut self.ep.wire().attendance().0;
        match status {
            // It stays so if the call fails, or if the user's function panics.
            Status::Free => *status = Status::OutOfStep,
            Status::AtBarrier(..) => return Err(Error::BarrierPending),
            Status::OutOfStep | Status::Resetting(_) => return Err(Error::OutOfStep),
        }
        let task = Attending { meeting: Meeting::new(roster), roster, agenda, value, combine };
        let (meeting, value) = self.ep.block_on(call.operation.name(), task)?;
        if meeting.is_clean(has_data) {
            self.ep.wire().attendance().0 = Status::Free;
        }
        meeting.verdict().map(|()| value)
    }
}

#[inline]
pub(super) fn check_len(buffer: &[u8], expected: usize) -> Result<(), Error> {
    let len = buffer.len();
    if len == expected { Ok(()) } else { Err(Error::WrongLength { len, expected }) }
}

struct Attending<'a, F> {
    meeting: Meeting,
    roster: &'a Roster<'a>,
    agenda: Agenda,
    value: Contribution,
    combine: F,
}

impl<P: Platform, F: FnMut(Contribution, Contribution) -> Contribution> Task<P>
    for Attending<'_, F>
{
    type Output = (Meeting, Contribution);

    #[inline(always)]
    fn step(&mut self, platform: &mut P) -> Step<Self::Output> {
        let Attending { meeting, roster, agenda, value, combine } = self;
        let progress = meeting.step(platform.wire_mut(), roster, *agenda, value, combine)?;
        Ok(progress.map(|()| (*meeting, *value)))
    }

    #[inline]
    fn peer(&self, _: &mut P) -> Source {
        self.meeting.route(self.roster).peer.into()
    }
}

/// Moves data between the places of a team whose members agree on their call.
pub(super) struct Transfer<'e, 'g, P> {
    ep: &'e mut Endpoint<P>,
    pub roster: Roster<'g>,
    name: &'static str,
}

impl<P: Platform> Transfer<'_, '_, P> {
    pub fn send(&mut self, to: usize, data: &[u8]) -> Result<(), Error> {
        let task = self.ep.outgoing(self.roster.route(to), DATA, data, Delivery::Standard);
        self.run(task)
    }

    /// Fills all of `buffer`.
    pub fn recv(&mut self, from: usize, buffer: &mut [u8]) -> Result<(), Error> {
        let accept = data_of(buffer.len());
        let task = self.ep.incoming(self.roster.route(from).into(), buffer, accept);
        self.run(task).map(drop)
    }

    /// Sends to the place `distance` further on, and receives from the one as far back.
    pub fn shift(&mut self, distance: usize, data: &[u8], buffer: &mut [u8]) -> Result<(), Error> {
        let (to, from) = self.partners(distance);
        let (to, from) = (self.roster.route(to), self.roster.route(from));
        let outgoing = self.ep.outgoing(to, DATA, data, Delivery::Standard);
        let incoming = self.ep.incoming(from.into(), buffer, data_of(data.len()));
        self.run(Exchange::new(outgoing, incoming)).map(drop)
    }

    /// The places `distance` further on and as far back, round the group.
    pub fn partners(&self, distance: usize) -> (usize, usize) {
        let (me, members) = (self.roster.me(), self.roster.len());
        ((me + distance) % members, (me + members - distance) % members)
    }

    fn run<T: Task<P>>(&mut self, task: T) -> Result<T::Output, Error> {
        self.ep.block_on(self.name, InCompany(task, self.roster))
    }
}

fn data_of(expected: usize) -> impl Fn(Envelope) -> Result<(), Error> {
    move |Envelope { from, tag, len }| {
        if (tag, len) == (DATA, expected) { Ok(()) } else { Err(unexpected(from, tag)) }
    }
}

/// A task that stops waiting once any member is lost, as its peer may have given up over that.
struct InCompany<'g, T>(T, Roster<'g>);

impl<P: Platform, T: Task<P>> Task<P> for InCompany<'_, T> {
    type Output = T::Output;

    #[inline(always)]
    fn step(&mut self, platform: &mut P) -> Step<T::Output> {
        let progress = self.0.step(platform);
        if matches!(progress, Ok(Progress::Idle)) {
            for route in self.1.routes() {
                let standing = platform.wire_mut().standing(route);
                if standing.has_failed() {
                    return Err(Error::Gone(route.peer));
                } else if standing.era() != standing.known_era() {
                    return Err(Error::Restarted(route.peer));
                }
            }
        }
        progress
    }

    fn peer(&self, platform: &mut P) -> Source {
        self.0.peer(platform)
    }

    fn abandon(&mut self, platform: &mut P) {
        self.0.abandon(platform);
    }
}
