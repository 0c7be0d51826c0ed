//! The caller's side of a call: an operation for the one poll, and the wait that it runs in.

use super::error::CallError;
use super::exchange::{Exchanges, WANTS_RESULT};
use super::server::Server;
use crate::endpoint::poll::Operation;
use crate::platform::Interruptible;
use crate::protocol::transport::{Fault, Receipt};
use crate::protocol::{Events, Progress, Step};
use crate::services::delivery::drain::{Deliverable, PortOf};
use crate::{Endpoint, Error, Instant, Port, Rank, RankSet, Source, Tag, Wait};

/// The ranks that a call is for. A [`Rank`] and a [`RankSet`] convert into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Targets {
    /// Every rank that is present when the call begins. It is no error if one leaves during it.
    All,
    /// The same, but for the caller.
    Others,
    /// This rank. If it has yet to attach it is waited for, and if it has ended that is an error.
    Rank(Rank),
    /// Each of these, as for one.
    Ranks(RankSet),
}

impl From<Rank> for Targets {
    #[inline]
    fn from(rank: Rank) -> Self {
        Targets::Rank(rank)
    }
}

impl From<RankSet> for Targets {
    #[inline]
    fn from(ranks: RankSet) -> Self {
        Targets::Ranks(ranks)
    }
}

/// What a caller waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    Sent,
    Answered,
    /// A result of so many bytes.
    Result(usize),
}

/// How far a call has got with one rank.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    /// It is no target, or has left a call on all ranks.
    Uninvolved,
    Unsent,
    Unanswered,
    Done,
    Ended,
    Refused,
}

/// One call.
pub(super) struct Request<'r, const RANKS: usize> {
    tag: Tag,
    argument: &'r [u8],
    until: Until,
    forgives_leaving: bool,
    /// The targets that are waited for, and those that have ended or refused.
    pending: u8,
    failed: u8,
    statuses: [Status; RANKS],
}

impl<'r, const RANKS: usize> Request<'r, RANKS> {
    #[inline(always)]
    pub fn new(function: u16, argument: &'r [u8], until: Until) -> Self {
        let wants_result = if matches!(until, Until::Result(_)) { WANTS_RESULT } else { 0 };
        let (tag, statuses) = (Tag(function << 1 | wants_result), [Status::Uninvolved; _]);
        Request { tag, argument, until, forgives_leaving: false, pending: 0, failed: 0, statuses }
    }

    /// Finds the targets, and sends to each that has room.
    #[inline(always)]
    pub fn begin<P: Deliverable>(
        &mut self,
        state: &mut Exchanges<P, RANKS>,
        targets: &Targets,
    ) -> Result<(), Error> {
        let (me, ranks) = (state.lane.rank(), state.lane.ranks());
        state.lane.enter().map_err(|_| Error::Detached)?;
        let last = match *targets {
            Targets::Rank(rank) => Some(rank),
            Targets::Ranks(set) => set.iter().last(),
            Targets::All | Targets::Others => {
                self.forgives_leaving = true;
                state.lane.fence();
                None
            }
        };
        if let Some(rank) = last.filter(|rank| rank.index() >= ranks) {
            return Err(Error::NoSuchRank { rank, ranks });
        }
        for rank in Rank::all(ranks) {
            let is_target = match targets {
                Targets::Rank(target) => rank == *target,
                Targets::Ranks(set) => set.contains(rank),
                Targets::Others if rank == me => false,
                Targets::All | Targets::Others => state.lane.is_present(rank),
            };
            if is_target {
                if rank == me && self.wants_answers() {
                    // The caller is about to serve, so it needs no interrupt.
                    state.lane.mute();
                }
                (self.statuses[rank.index()], self.pending) = (Status::Unsent, self.pending + 1);
                self.advance(state, rank);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn wants_answers(&self) -> bool {
        self.until != Until::Sent
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.pending == 0
    }

    /// The targets that have answered.
    #[inline(always)]
    pub fn answered(&self) -> impl Iterator<Item = Rank> {
        self.ranks_that(|status| status == Status::Done)
    }

    #[inline(always)]
    fn ranks_that(&self, is_chosen: impl Fn(Status) -> bool) -> impl Iterator<Item = Rank> {
        Rank::all(RANKS.min(Rank::LIMIT)).filter(move |rank| is_chosen(self.statuses[rank.index()]))
    }

    #[inline(always)]
    pub fn verdict(&self) -> Result<(), CallError> {
        if self.pending == 0 && self.failed == 0 {
            return Ok(());
        }
        core::hint::cold_path();
        let set = |wanted| self.ranks_that(|status| status == wanted).collect::<RankSet>();
        let late = set(Status::Unsent) | set(Status::Unanswered);
        Err(CallError::Incomplete {
            late,
            ended: set(Status::Ended),
            refused: set(Status::Refused),
        })
    }

    #[inline(always)]
    fn is_pending(&self, rank: Rank) -> bool {
        matches!(self.statuses[rank.index()], Status::Unsent | Status::Unanswered)
    }

    /// Takes the next step with one pending target, and says if there was one to take.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn advance<P: Deliverable>(&mut self, state: &mut Exchanges<P, RANKS>, rank: Rank) -> bool {
        let before = self.statuses[rank.index()];
        let after =
            if before == Status::Unsent { self.send(state, rank) } else { self.check(state, rank) };
        let after = match after.unwrap_or(Status::Refused) {
            Status::Ended if self.forgives_leaving && !state.lane.peer_state(rank).has_failed() => {
                Status::Uninvolved
            }
            status => status,
        };
        self.statuses[rank.index()] = after;
        self.pending -= u8::from(!self.is_pending(rank));
        self.failed += u8::from(matches!(after, Status::Ended | Status::Refused));
        after != before
    }

    #[inline(always)]
    fn send<P: Deliverable>(
        &self,
        state: &mut Exchanges<P, RANKS>,
        rank: Rank,
    ) -> Result<Status, Fault> {
        if !state.lane.watch(rank) {
            return Ok(if state.lane.peer_state(rank).is_gone() {
                Status::Ended
            } else {
                Status::Unsent
            });
        }
        let wants_result = matches!(self.until, Until::Result(_));
        if wants_result && state.lane.user(rank).owes_result {
            let is_refused = state.lane.read_credit(rank)? == Receipt::Refused;
            return Ok(if is_refused { Status::Refused } else { Status::Unsent });
        }
        // A stream of requests must not keep a result from its caller.
        if state.lane.user(rank).has_outgoing {
            state.send_result(rank);
        }
        if !state.send(rank, self.tag, self.argument)? {
            return Ok(Status::Unsent);
        }
        if self.until == Until::Sent {
            return Ok(Status::Done);
        }
        let exchange = state.lane.user(rank);
        (exchange.sent_since, exchange.is_void) = (0, false);
        exchange.owes_result |= wants_result;
        Ok(Status::Unanswered)
    }

    /// Comes after a drain, which has watched the target.
    #[inline(always)]
    fn check<P: Deliverable>(
        &self,
        state: &mut Exchanges<P, RANKS>,
        rank: Rank,
    ) -> Result<Status, Fault> {
        if state.lane.user(rank).is_void {
            return Ok(Status::Ended);
        }
        if state.lane.read_credit(rank)? == Receipt::Refused {
            return Ok(Status::Refused);
        }
        let (in_flight, exchange) = (state.lane.in_flight(rank), state.lane.user(rank));
        Ok(match self.until {
            Until::Result(len) if !exchange.owes_result => {
                let is_sound = exchange.incoming.as_bytes().len() == len;
                if is_sound { Status::Done } else { Status::Refused }
            }
            Until::Answered if in_flight <= exchange.sent_since => Status::Done,
            // What it sent before it ended still counts.
            _ if state.lane.peer_state(rank).is_gone() && !state.lane.has_record(rank) => {
                Status::Ended
            }
            _ => Status::Unanswered,
        })
    }

    /// Serves, and waits until no target is pending or `deadline` has passed.
    #[inline]
    pub fn wait<P: Deliverable>(
        &mut self,
        server: &Server<'_, P, RANKS>,
        deadline: Option<Instant>,
    ) -> Result<(), Error> {
        let port = KeepsMask(server.drain.shared.port().clone());
        let platform = Caller { server, port, may_be_asleep: false, has_left_some: true };
        match (Endpoint { platform, deadline }).wait_for("call", self) {
            Ok(()) | Err(Error::TimedOut(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl<P: Deliverable, const RANKS: usize> Operation<Caller<'_, P, RANKS>> for Request<'_, RANKS> {
    type Output = ();

    #[inline(always)]
    fn step(&mut self, caller: &mut Caller<'_, P, RANKS>) -> Step<()> {
        caller.server.drain.shared.section(|section| {
            caller.has_left_some = caller.server.serve(&section);
            let mut has_advanced = caller.has_left_some;
            section.with(|state| {
                state.lane.enter().map_err(|_| Error::Detached)?;
                for rank in Rank::all(state.lane.ranks()) {
                    if !self.is_pending(rank) {
                        continue;
                    }
                    state.lane.prepare_to_send(rank);
                    let in_flight = caller.may_be_asleep.then(|| {
                        state.lane.await_credit(rank);
                        state.lane.in_flight(rank)
                    });
                    has_advanced |= self.advance(state, rank);
                    // If the credit that it asked for has gone by, it must ask again.
                    has_advanced |= in_flight.is_some_and(|it| it != state.lane.in_flight(rank));
                }
                Ok(if self.is_over() {
                    Progress::Done(())
                } else {
                    Progress::advanced_if(has_advanced)
                })
            })
        })
    }

    #[inline(always)]
    fn peer(&self, _: &mut Caller<'_, P, RANKS>) -> Source {
        Source::Any
    }
}

/// What the poll waits on. Each step watches the peers, so it has no news of its own.
struct Caller<'c, P: Deliverable, const RANKS: usize> {
    server: &'c Server<'c, P, RANKS>,
    port: KeepsMask<PortOf<P>>,
    may_be_asleep: bool,
    /// Whether the last drain has left the lane muted.
    has_left_some: bool,
}

impl<P: Deliverable, const RANKS: usize> Drop for Caller<'_, P, RANKS> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.has_left_some {
            self.server.drain.come_back();
        }
    }
}

impl<P: Deliverable, const RANKS: usize> Events for Caller<'_, P, RANKS> {
    type Port = KeepsMask<PortOf<P>>;

    #[inline(always)]
    fn port(&self) -> &Self::Port {
        &self.port
    }

    #[inline(always)]
    fn port_mut(&mut self) -> &mut Self::Port {
        &mut self.port
    }

    #[inline(always)]
    fn watch(&mut self, _: Source) -> bool {
        false
    }

    #[inline(always)]
    fn check_liveness(&mut self) -> bool {
        false
    }

    /// The next step asks the peers, and then looks once more.
    fn enable_notifications(&mut self) {
        self.server.drain.shared.with(|state| {
            state.sleepers += 1;
            self.may_be_asleep = true;
        });
    }

    /// It also runs when `enable_notifications` has unwound before it could count this sleeper.
    fn disable_notifications(&mut self) {
        self.server.drain.shared.with(|state| {
            state.sleepers -= u16::from(core::mem::take(&mut self.may_be_asleep));
            state.mute_if_unwanted();
        });
    }

    #[inline(always)]
    fn before_sleep(&mut self, wait: &mut Wait) {
        wait.shared = true;
    }

    #[inline(always)]
    fn is_alone_with(&self, _: Source) -> bool {
        false
    }
}

/// A port that goes on polling wherever a sleep might unmask interrupts.
struct KeepsMask<P>(P);

impl<P: Interruptible> Port for KeepsMask<P> {
    #[inline(always)]
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn sleep(&mut self, wait: &Wait) {
        self.0.sleep(wait);
    }

    #[inline(always)]
    fn linger(&mut self, idle_polls: u32) -> bool {
        self.0.linger(idle_polls) || !self.0.may_sleep()
    }

    #[inline(always)]
    fn trace(&self, event: crate::trace::Event<'_>) {
        self.0.trace(event);
    }
}
