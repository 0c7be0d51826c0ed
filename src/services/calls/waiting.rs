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
    /// These ranks. One that has yet to attach is waited for, and one that has ended is an error.
    Ranks(RankSet),
}

impl From<Rank> for Targets {
    #[inline]
    fn from(rank: Rank) -> Self {
        Targets::Ranks(rank.into())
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

/// How a call has ended for one target.
enum Outcome {
    Done,
    Ended,
    Refused,
}

/// One call. Each target is in one of the sets, unless it has left a call on all ranks.
pub(super) struct Request<'r> {
    tag: Tag,
    argument: &'r [u8],
    until: Until,
    forgives_leaving: bool,
    /// Those that are waited for, and among them those that have yet to be sent the request.
    pending: RankSet,
    unsent: RankSet,
    pub done: RankSet,
    ended: RankSet,
    refused: RankSet,
}

impl<'r> Request<'r> {
    #[inline(always)]
    pub fn new(function: u16, argument: &'r [u8], until: Until) -> Self {
        let wants_result = if matches!(until, Until::Result(_)) { WANTS_RESULT } else { 0 };
        let none = RankSet::EMPTY;
        Request {
            tag: Tag(function << 1 | wants_result),
            argument,
            until,
            forgives_leaving: false,
            pending: none,
            unsent: none,
            done: none,
            ended: none,
            refused: none,
        }
    }

    /// Finds the targets, and sends to each that has room.
    #[inline]
    pub fn begin<P: Deliverable, const RANKS: usize>(
        &mut self,
        state: &mut Exchanges<P, RANKS>,
        targets: &Targets,
    ) -> Result<(), Error> {
        let (me, ranks) = (state.lane.rank(), state.lane.ranks());
        state.lane.enter().map_err(|_| Error::Detached)?;
        if let Targets::Ranks(targets) = targets {
            if let Some(rank) = (*targets - RankSet::all(ranks)).first() {
                return Err(Error::NoSuchRank { rank, ranks });
            }
            self.pending = *targets;
        } else {
            self.forgives_leaving = true;
            state.lane.fence();
            for rank in Rank::all(ranks).filter(|&rank| rank != me || *targets == Targets::All) {
                if state.lane.is_present(rank) {
                    self.pending.insert(rank);
                }
            }
        }
        self.unsent = self.pending;
        for rank in self.pending {
            if rank == me && self.wants_answers() {
                // The caller is about to serve, so it needs no interrupt.
                state.lane.mute();
            }
            self.advance(state, rank);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn wants_answers(&self) -> bool {
        self.until != Until::Sent
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.pending.is_empty()
    }

    #[inline(always)]
    pub fn verdict(&self) -> Result<(), CallError> {
        let Request { pending: late, ended, refused, .. } = *self;
        let is_complete = (late | ended | refused).is_empty();
        if is_complete { Ok(()) } else { Err(CallError::Incomplete { late, ended, refused }) }
    }

    /// Takes the next step with one pending target, and says if there was one to take.
    #[inline]
    fn advance<P: Deliverable, const RANKS: usize>(
        &mut self,
        state: &mut Exchanges<P, RANKS>,
        rank: Rank,
    ) -> bool {
        let outcome = if self.unsent.contains(rank) {
            match self.send(state, rank) {
                Ok(None) => return !self.unsent.contains(rank),
                outcome => outcome,
            }
        } else {
            self.check(state, rank)
        };
        match outcome.unwrap_or(Some(Outcome::Refused)) {
            None => return false,
            Some(Outcome::Done) => self.done.insert(rank),
            Some(Outcome::Refused) => self.refused.insert(rank),
            Some(Outcome::Ended) => {
                if !self.forgives_leaving || state.lane.peer_state(rank).has_failed() {
                    self.ended.insert(rank);
                }
            }
        }
        self.pending.remove(rank);
        true
    }

    #[inline(always)]
    fn send<P: Deliverable, const RANKS: usize>(
        &mut self,
        state: &mut Exchanges<P, RANKS>,
        rank: Rank,
    ) -> Result<Option<Outcome>, Fault> {
        if !state.lane.watch(rank) {
            return Ok(state.lane.peer_state(rank).is_gone().then_some(Outcome::Ended));
        }
        let wants_result = matches!(self.until, Until::Result(_));
        if wants_result && state.lane.user(rank).owes_result {
            let is_refused = state.lane.read_credit(rank)? == Receipt::Refused;
            return Ok(is_refused.then_some(Outcome::Refused));
        }
        // A stream of requests must not keep a result from its caller.
        if state.lane.user(rank).has_outgoing {
            state.send_result(rank);
        }
        if !state.send(rank, self.tag, self.argument)? {
            return Ok(None);
        }
        self.unsent.remove(rank);
        if self.until == Until::Sent {
            return Ok(Some(Outcome::Done));
        }
        let exchange = state.lane.user(rank);
        (exchange.sent_since, exchange.is_void) = (0, false);
        exchange.owes_result |= wants_result;
        Ok(None)
    }

    /// Comes after a drain, which has watched the target.
    #[inline(always)]
    fn check<P: Deliverable, const RANKS: usize>(
        &self,
        state: &mut Exchanges<P, RANKS>,
        rank: Rank,
    ) -> Result<Option<Outcome>, Fault> {
        if state.lane.user(rank).is_void {
            return Ok(Some(Outcome::Ended));
        }
        if state.lane.read_credit(rank)? == Receipt::Refused {
            return Ok(Some(Outcome::Refused));
        }
        let (in_flight, exchange) = (state.lane.in_flight(rank), state.lane.user(rank));
        Ok(match self.until {
            Until::Result(len) if !exchange.owes_result => {
                let is_sound = exchange.incoming.as_bytes().len() == len;
                Some(if is_sound { Outcome::Done } else { Outcome::Refused })
            }
            Until::Answered if in_flight <= exchange.sent_since => Some(Outcome::Done),
            // What it sent before it ended still counts.
            _ => (state.lane.peer_state(rank).is_gone() && !state.lane.has_record(rank))
                .then_some(Outcome::Ended),
        })
    }

    /// Serves, and waits until no target is pending or `deadline` has passed.
    #[inline]
    pub fn wait<P: Deliverable, const RANKS: usize>(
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

impl<P: Deliverable, const RANKS: usize> Operation<Caller<'_, P, RANKS>> for Request<'_> {
    type Output = ();

    #[inline(always)]
    fn step(&mut self, caller: &mut Caller<'_, P, RANKS>) -> Step<()> {
        caller.server.drain.shared.section(|section| {
            caller.has_left_some = caller.server.serve(&section);
            let mut has_advanced = caller.has_left_some;
            section.with(|state| {
                state.lane.enter().map_err(|_| Error::Detached)?;
                for rank in self.pending {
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
        self.may_be_asleep = true;
        self.server.drain.shared.with(|state| state.sleepers += 1);
    }

    fn disable_notifications(&mut self) {
        self.may_be_asleep = false;
        self.server.drain.shared.with(|state| {
            state.sleepers -= 1;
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
}
