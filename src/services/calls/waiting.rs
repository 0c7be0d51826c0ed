//! The caller's side of a call.

use core::ops::Range;

use super::error::CallError;
use super::function::Signature;
use super::server::{Exchanges, Server};
use crate::memory::lines::Lines;
use crate::on_drop::OnDrop;
use crate::parts::record::{Fault, Receipt};
use crate::platform::Interruptible;
use crate::ring::{Kind, Ring};
use crate::services::delivery::drain::Deliverable;
use crate::trace::Event;
use crate::{Error, Instant, Port, Rank, RankSet, Source, Wait};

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

/// How far a call has got with one rank.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// It is no target, or has left a call on all ranks.
    Uninvolved,
    Done,
    Unsent,
    /// Its ring had no room, and it has been notified of that.
    Blocked,
    Unanswered,
    Ended,
    Refused,
}

impl Status {
    #[inline]
    fn is_pending(self) -> bool {
        matches!(self, Status::Unsent | Status::Blocked | Status::Unanswered)
    }
}

/// One call.
pub(super) struct Request<'r, const RANKS: usize> {
    pub kind: Kind,
    signature: Signature,
    argument: &'r [u8],
    forgives_leaving: bool,
    /// All targets lie in this range, of which so many are pending, and so many pending or failed.
    among: Range<u8>,
    pending: u8,
    unfinished: u8,
    pub statuses: [Status; RANKS],
}

impl<'r, const RANKS: usize> Request<'r, RANKS> {
    #[inline]
    pub fn new(kind: Kind, signature: Signature, argument: &'r [u8]) -> Self {
        let (among, statuses) = (0..0, [Status::Uninvolved; _]);
        Request {
            kind,
            signature,
            argument,
            forgives_leaving: false,
            among,
            pending: 0,
            unfinished: 0,
            statuses,
        }
    }

    /// Finds the targets.
    #[inline]
    pub fn begin<P: Deliverable>(
        &mut self,
        state: &mut Exchanges<P, RANKS>,
        targets: &Targets,
    ) -> Result<(), Error> {
        let (me, ranks) = (state.lane.node.rank, state.lane.ranks());
        self.among = 0..ranks as u8;
        let last = match *targets {
            Targets::Rank(rank) => (self.among = rank.0..rank.0.saturating_add(1), rank).1,
            Targets::Ranks(set) => set.iter().last().unwrap_or(me),
            Targets::All | Targets::Others => {
                // A rank that arrives unseen then sees all that this one has written so far.
                state.lane.node.memory.signal_before_poll();
                (self.forgives_leaving = true, me).1
            }
        };
        if last.index() >= ranks {
            return Err(Error::NoSuchRank { rank: last, ranks });
        }
        for rank in self.among.clone().map(Rank) {
            let is_target = match targets {
                Targets::Rank(_) => true,
                Targets::Ranks(set) => set.contains(rank),
                Targets::Others if rank == me => false,
                Targets::All | Targets::Others => state.lane.is_present(rank),
            };
            if is_target {
                (self.statuses[rank.index()], self.pending) = (Status::Unsent, self.pending + 1);
            }
        }
        self.unfinished = self.pending;
        Ok(())
    }

    /// Takes the next steps with each pending target, and says if there were any. One that `may_sleep`
    /// first asks each for the doorbell.
    #[inline]
    pub fn advance<P: Deliverable>(
        &mut self,
        state: &mut Exchanges<P, RANKS>,
        may_sleep: bool,
    ) -> bool {
        let mut has_advanced = false;
        for rank in self.among.clone().map(Rank) {
            let before = self.statuses[rank.index()];
            if !before.is_pending() {
                continue;
            }
            let is_up = state.lane.watch(rank);
            let (channel, ring) = state.lane.to(rank);
            let credit = may_sleep
                .then(|| (channel.producer.await_credit(ring), channel.producer.credit(ring)).1);
            let after = match self.step(state, rank, before, is_up).unwrap_or(Status::Refused) {
                Status::Ended
                    if self.forgives_leaving && !state.lane.peer_state(rank).has_failed() =>
                {
                    Status::Uninvolved
                }
                status => status,
            };
            self.statuses[rank.index()] = after;
            self.pending -= u8::from(!after.is_pending());
            self.unfinished -= u8::from(matches!(after, Status::Done | Status::Uninvolved));
            // If the credit that it asked for has gone by, it must ask again.
            let (channel, ring) = state.lane.to(rank);
            has_advanced |=
                after != before || credit.is_some_and(|it| it != channel.producer.credit(ring));
        }
        has_advanced
    }

    #[inline]
    fn step<P: Deliverable>(
        &self,
        state: &mut Exchanges<P, RANKS>,
        rank: Rank,
        status: Status,
        is_up: bool,
    ) -> Result<Status, Fault> {
        if status != Status::Unanswered {
            let exchange = state.lane.user(rank);
            if !is_up || self.kind == Kind::COLLECT && exchange.owes_result {
                return Ok(if state.lane.peer_state(rank).is_gone() {
                    Status::Ended
                } else {
                    status
                });
            }
            // A stream of calls must not keep a result from its caller.
            if exchange.unsent.is_some() {
                state.send_result(rank);
            }
            let session = state.lane.peer_state(rank).session();
            if !state.send(rank, self.kind, self.signature.0, self.argument)? {
                // The doorbell for the posts that fill the ring may have been lost.
                state.lane.to(rank).1.notify_consumer(status == Status::Unsent);
                return Ok(Status::Blocked);
            }
            if self.kind == Kind::POST {
                // Either a rank that leaves finds the post afterwards, or this finds that it has left.
                state.lane.node.memory.signal_before_poll();
                let has_stayed =
                    state.lane.watch(rank) && state.lane.peer_state(rank).session() == session;
                return Ok(if has_stayed { Status::Done } else { Status::Ended });
            }
            let exchange = state.lane.user(rank);
            exchange.has_called = true;
            exchange.owes_result |= self.kind == Kind::COLLECT;
        }
        let exchange = *state.lane.user(rank);
        let (channel, ring) = state.lane.to(rank);
        let is_rejected = channel.receipt(ring)? == Receipt::Rejected;
        let (is_answered, has_run) = match self.kind {
            Kind::CALL => (channel.has_receipt(), !is_rejected),
            _ => (!exchange.owes_result, exchange.has_result),
        };
        Ok(match () {
            _ if !exchange.has_called => Status::Ended,
            _ if is_answered => {
                if has_run {
                    Status::Done
                } else {
                    Status::Refused
                }
            }
            // What it sent before it ended still counts.
            _ if channel.state.is_gone() && !state.lane.has_record(rank) => Status::Ended,
            _ => Status::Unanswered,
        })
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.pending == 0
    }

    /// Serves, and waits until no target is pending or `deadline` has passed.
    #[inline(never)]
    pub fn wait<P: Deliverable>(
        &mut self,
        server: &Server<'_, P, RANKS>,
        deadline: Option<Instant>,
    ) -> Result<(), Error> {
        let (shared, mut port) = (&server.drain.shared, server.drain.shared.port().clone());
        port.trace(Event::Call("call"));
        let _span = OnDrop(|| shared.port().trace(Event::End));
        let (mut idle_polls, mut asleep) = (0, None);
        loop {
            let is_late = deadline.is_some_and(|deadline| port.now() >= deadline);
            // A post with no time to wait runs none of the user's code.
            let may_serve = !(is_late && self.kind == Kind::POST);
            let (has_left_some, has_advanced) = shared.section(|section| {
                let has_left_some = may_serve && server.serve(&section);
                section.with(|state| {
                    state.lane.enter().map_err(|_| Error::Detached)?;
                    Ok::<_, Error>((has_left_some, self.advance(state, asleep.is_some())))
                })
            })?;
            if self.is_over() || is_late {
                if has_left_some {
                    server.drain.come_back();
                }
                return Ok(());
            }
            if has_left_some || has_advanced {
                (idle_polls, asleep) = (0, None);
                continue;
            }
            port.trace(Event::Wait(Source::Any));
            if asleep.is_some() {
                port.sleep(&Wait {
                    call: "call",
                    peer: Source::Any,
                    deadline,
                    shared: true,
                    needs_waker: false,
                });
            } else if !port.linger(idle_polls) && port.may_sleep() {
                shared.with(|state| state.set_asleep(true));
                asleep = Some(OnDrop(|| shared.with(|state| state.set_asleep(false))));
            }
            idle_polls = idle_polls.saturating_add(1);
        }
    }

    #[inline]
    pub fn verdict(&self) -> Result<(), CallError> {
        if self.unfinished == 0 { Ok(()) } else { Err(self.incomplete()) }
    }

    #[cold]
    fn incomplete(&self) -> CallError {
        let mut error = CallError::Incomplete {
            late: RankSet::EMPTY,
            ended: RankSet::EMPTY,
            refused: RankSet::EMPTY,
        };
        if let CallError::Incomplete { late, ended, refused } = &mut error {
            for (rank, status) in Rank::all(RANKS).zip(&self.statuses) {
                match status {
                    Status::Uninvolved | Status::Done => continue,
                    Status::Ended => &mut *ended,
                    Status::Refused => &mut *refused,
                    _ => &mut *late,
                }
                .insert(rank);
            }
        }
        error
    }
}
