//! The caller's side of a call.

use super::error::CallError;
use super::function::Signature;
use super::server::{Exchanges, Server};
use crate::on_drop::OnDrop;
use crate::platform::Interruptible;
use crate::platform::event::Event;
use crate::protocol::local::whole_lane::Peer;
use crate::ring::{Kind, Producer, Ring, Signals};
use crate::services::delivery::drain::Deliverable;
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

/// How far a call has got with one rank. The greatest of all ranks' says how the call stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    /// It is no target, or has left a call on all ranks.
    Uninvolved,
    Done,
    Ended,
    Refused,
    Unanswered,
    /// Its ring had no room, and it has been notified of that.
    Blocked,
    Unsent,
}

impl Status {
    #[inline]
    pub fn is_pending(self) -> bool {
        self >= Status::Unanswered
    }
}

/// One call.
#[derive(Clone, Copy)]
pub(super) struct Request<'r> {
    pub kind: Kind,
    forgives_leaving: bool,
    /// All targets are from the first of these ranks, and before the second.
    among: (u8, u8),
    signature: Signature,
    argument: &'r [u8],
}

impl<'r> Request<'r> {
    #[inline]
    pub fn new(kind: Kind, signature: Signature, argument: &'r [u8]) -> Self {
        Request { kind, forgives_leaving: false, among: (0, 0), signature, argument }
    }

    /// Finds the targets, and makes them unsent.
    #[cfg_attr(for_speed, inline(always))]
    pub fn begin<P: Deliverable, const RANKS: usize>(
        &mut self,
        state: &mut Exchanges<P, RANKS>,
        targets: &Targets,
        statuses: &mut [Status; RANKS],
    ) -> Result<(), Error> {
        let (me, ranks) = (state.lane.node.rank, state.lane.ranks());
        self.among = (0, ranks as u8);
        let named = match *targets {
            Targets::Rank(rank) => (self.among = (rank.0, rank.0.wrapping_add(1)), Some(rank)).1,
            Targets::Ranks(set) => set.iter().last(),
            Targets::All | Targets::Others => {
                // A rank that arrives unseen then sees all that this one has written so far.
                state.lane.node.lines().signal_before_poll();
                (self.forgives_leaving = true, None).1
            }
        };
        if let Some(rank) = named.filter(|rank| rank.index() >= ranks) {
            return Err(Error::NoSuchRank { rank, ranks });
        }
        for rank in (self.among.0..self.among.1).map(Rank) {
            let is_target = match targets {
                Targets::Rank(_) => true,
                Targets::Ranks(set) => set.contains(rank),
                Targets::Others if rank == me => false,
                Targets::All | Targets::Others => state.lane.is_present(rank),
            };
            statuses[rank.index()] = if is_target { Status::Unsent } else { Status::Uninvolved };
        }
        Ok(())
    }

    /// Takes the next steps with each pending target, and says how the call then stands.
    #[cfg_attr(for_speed, inline(always))]
    pub fn advance<P: Deliverable, const RANKS: usize>(
        &self,
        state: &mut Exchanges<P, RANKS>,
        statuses: &mut [Status; RANKS],
    ) -> Status {
        let mut worst = Status::Uninvolved;
        for rank in (self.among.0..self.among.1).map(Rank) {
            let mut status = statuses[rank.index()];
            if status.is_pending() {
                status = self.step(state, rank, status);
                if status == Status::Ended
                    && self.forgives_leaving
                    && !state.lane.peer_state(rank).has_failed()
                {
                    status = Status::Uninvolved;
                }
                statuses[rank.index()] = status;
            }
            worst = worst.max(status);
        }
        worst
    }

    #[cfg_attr(for_speed, inline(always))]
    fn step<P: Deliverable, const RANKS: usize>(
        &self,
        state: &mut Exchanges<P, RANKS>,
        rank: Rank,
        status: Status,
    ) -> Status {
        // A stream of calls must not keep a result from its caller.
        if state.lane.user(rank).unsent.is_some() {
            state.attend(rank);
        }
        let is_up = state.lane.watch(rank);
        if status != Status::Unanswered {
            if !is_up || self.kind == Kind::COLLECT && state.lane.user(rank).owes_result {
                return if state.lane.peer_state(rank).is_gone() { Status::Ended } else { status };
            }
            match state.send(rank, self.kind, self.signature.0, self.argument) {
                Ok(true) => {}
                // The doorbell for the posts that fill the ring may have been lost.
                Ok(false) => {
                    state.lane.to(rank).1.notify_consumer(status == Status::Unsent);
                    return Status::Blocked;
                }
                Err(_) => return Status::Refused,
            }
            let (node, Peer { channel, user, .. }) = state.lane.open(rank);
            if self.kind == Kind::POST {
                // Either a rank that leaves finds the post afterwards, or this finds that it has left.
                node.lines().signal_before_poll();
                let session = channel.state.session();
                let has_stayed =
                    state.lane.watch(rank) && state.lane.peer_state(rank).session() == session;
                return if has_stayed { Status::Done } else { Status::Ended };
            }
            user.called = Some(channel.producer.position());
            user.owes_result |= self.kind == Kind::COLLECT;
        }
        let (node, Peer { channel, outbox, user, .. }) = state.lane.open(rank);
        let Some(called) = user.called else { return Status::Ended };
        let (mut is_answered, mut has_run) = (!user.owes_result, user.has_result);
        if self.kind == Kind::CALL {
            let flag = Producer::flag(node.on(outbox));
            is_answered = channel.producer.is_credited(called, flag);
            if is_answered && status == Status::Unanswered {
                channel.prepare_reply(node.on(outbox), 0);
            }
            has_run = !flag.has(Signals::REJECTING);
        }
        match () {
            _ if is_answered && has_run => Status::Done,
            _ if is_answered => Status::Refused,
            // What it sent before it ended still counts.
            _ if channel.state.is_gone() && !state.lane.has_record(rank) => Status::Ended,
            _ => Status::Unanswered,
        }
    }

    /// Serves, and waits until no target is pending or `deadline` has passed.
    #[inline(never)]
    pub fn wait<P: Deliverable, const RANKS: usize>(
        self,
        server: &Server<'_, P, RANKS>,
        statuses: &mut [Status; RANKS],
        deadline: Option<Instant>,
    ) -> Option<Status> {
        let (shared, mut port) = (&server.drain.shared, server.drain.shared.port().clone());
        port.trace(Event::Call("call"));
        let _span = OnDrop(|| shared.port().trace(Event::End));
        let (mut idle_polls, mut asleep) = (0, None);
        loop {
            let is_late = deadline.is_some_and(|deadline| port.now() >= deadline);
            // A post with no time to wait runs none of the user's code.
            let may_serve = !(is_late && self.kind == Kind::POST);
            let is_busy = may_serve && server.serve();
            let worst = shared.with(|state| {
                state.lane.enter().ok()?;
                loop {
                    let worst = self.advance(state, statuses);
                    if !(asleep.is_some() && worst.is_pending() && ask(state, statuses)) {
                        return Some(worst);
                    }
                }
            })?;
            if !worst.is_pending() || is_late {
                is_busy.then(|| server.drain.come_back());
                return Some(worst);
            }
            if is_busy {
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
}

/// Asks each pending target for the doorbell at its next credit, and says if any credit has come.
#[inline]
fn ask<P: Deliverable, const RANKS: usize>(
    state: &mut Exchanges<P, RANKS>,
    statuses: &[Status; RANKS],
) -> bool {
    Rank::all(RANKS).zip(statuses).any(|(rank, status)| {
        let (channel, ring) = state.lane.to(rank);
        status.is_pending() && channel.await_credit(ring)
    })
}

/// The error of a call in which not every target is done.
#[inline]
pub(super) fn incomplete(statuses: &[Status]) -> CallError {
    let all = |wanted: fn(Status) -> bool| {
        Rank::all(statuses.len()).zip(statuses).filter(|it| wanted(*it.1)).map(|it| it.0).collect()
    };
    CallError::Incomplete {
        late: all(Status::is_pending),
        ended: all(|it| it == Status::Ended),
        refused: all(|it| it == Status::Refused),
    }
}
