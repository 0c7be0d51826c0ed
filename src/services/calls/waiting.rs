//! The caller's side of a call.

use super::error::CallError;
use super::exchange::{Partner, send};
use super::function::Signature;
use super::server::{ExchangeOf, Server};
use crate::on_drop::OnDrop;
use crate::parts::node::Hold;
use crate::parts::record::Fault;
use crate::parts::{HAS_FAST_PATH, Node};
use crate::platform::event::Event;
use crate::platform::{Interruptible, WrongCore};
use crate::rank_set::Targets;
use crate::ring::{Kind, Producer, Ring, Signals};
use crate::services::delivery::drain::{Deliverable, LaneOf};
use crate::{Error, Instant, Port, Rank, RankSet, Source, Wait};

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
    /// It is a target if it is present.
    Candidate,
}

impl Status {
    #[inline]
    pub fn is_pending(self) -> bool {
        self >= Status::Unanswered
    }
}

/// A kind of record that the compiler knows.
#[derive(Clone, Copy)]
pub(super) struct Known<const KIND: u8>;

impl<const KIND: u8> From<Known<KIND>> for Kind {
    #[inline]
    fn from(_: Known<KIND>) -> Kind {
        Kind(KIND)
    }
}

/// One call.
#[derive(Clone, Copy)]
pub(super) struct Request<'r, K> {
    kind: K,
    forgives_leaving: bool,
    /// All targets are from the first of these ranks, and before the second.
    among: (u8, u8),
    signature: Signature,
    argument: &'r [u8],
}

impl<'r, K: Into<Kind> + Copy> Request<'r, K> {
    /// Finds the targets and makes them unsent.
    #[cfg_attr(for_speed, inline(always))]
    pub fn new<const MOST: usize>(
        kind: K,
        node: &Node<impl Hold>,
        targets: &Targets,
        (signature, argument): (Signature, &'r [u8]),
        statuses: &mut [Status; MOST],
    ) -> Result<Self, Error> {
        let (me, ranks) = (node.rank, node.layout.ranks().min(MOST));
        let (among, named) = match *targets {
            Targets::Rank(rank) => ((rank.0, rank.0.wrapping_add(1)), Some(rank)),
            Targets::Ranks(set) => ((0, ranks as u8), set.iter().last()),
            Targets::All | Targets::Others => {
                // A rank that arrives unseen then sees all that this one has written so far.
                node.lines().signal_before_poll();
                ((0, ranks as u8), None)
            }
        };
        if let Some(rank) = named.filter(|rank| rank.index() >= ranks) {
            return Err(Error::NoSuchRank { rank, ranks });
        }
        for rank in (among.0..among.1).map(Rank) {
            statuses[rank.index()] = match targets {
                Targets::Ranks(set) if !set.contains(rank) => Status::Uninvolved,
                Targets::Others if rank == me => Status::Uninvolved,
                Targets::Rank(_) | Targets::Ranks(_) => Status::Unsent,
                Targets::All | Targets::Others => Status::Candidate,
            };
        }
        Ok(Request { kind, forgives_leaving: named.is_none(), among, signature, argument })
    }

    /// Takes the next steps with each pending target, and says how the call then stands.
    #[cfg_attr(for_speed, inline(always))]
    pub fn advance<P: Deliverable, const RANKS: usize, const MOST: usize>(
        &self,
        lane: &mut LaneOf<P, ExchangeOf<P>, RANKS>,
        statuses: &mut [Status; MOST],
    ) -> Status {
        let mut worst = Status::Uninvolved;
        for rank in (self.among.0..self.among.1).map(Rank) {
            let ((node, peer), status) = (lane.open(rank), &mut statuses[rank.index()]);
            if status.is_pending() {
                *status = self.step(node, peer, *status);
                if *status == Status::Ended
                    && self.forgives_leaving
                    && !peer.channel.state.has_failed()
                {
                    *status = Status::Uninvolved;
                }
            }
            worst = worst.max(*status);
        }
        worst
    }

    #[cfg_attr(for_speed, inline(always))]
    fn step<H: Hold>(
        &self,
        node: &mut Node<H>,
        peer: &mut Partner<H>,
        mut status: Status,
    ) -> Status {
        let kind: Kind = self.kind.into();
        // A result goes first, so that a stream of calls does not keep it from its caller.
        let is_up = if HAS_FAST_PATH && !peer.user.has_unsent {
            peer.watch(node)
        } else {
            peer.attend(node)
        };
        if status == Status::Candidate {
            if !peer.channel.state.is_present() {
                return Status::Uninvolved;
            }
            status = Status::Unsent;
        }
        if status != Status::Unanswered {
            if !is_up || kind == Kind::COLLECT && peer.user.owes_result {
                return if peer.channel.state.is_gone() { Status::Ended } else { status };
            }
            match send(
                &mut peer.channel,
                node.on(&peer.outbox),
                kind,
                self.signature,
                self.argument,
            ) {
                Ok(()) => {}
                // The doorbell for the posts that fill the ring may have been lost.
                Err(Fault::WouldBlock) => {
                    node.on(&peer.outbox).notify_consumer(status == Status::Unsent);
                    return Status::Blocked;
                }
                Err(_) => return Status::Refused,
            }
            if kind == Kind::POST {
                // Either a rank that leaves finds the post afterwards, or this finds that it has left.
                node.lines().signal_before_poll();
                let session = peer.channel.state.session;
                let has_stayed = peer.watch(node) && peer.channel.state.session == session;
                return if has_stayed { Status::Done } else { Status::Ended };
            }
            peer.user.called = peer.channel.producer.position();
            peer.user.owes_result |= kind == Kind::COLLECT;
        } else if !peer.user.called.is_open() {
            return Status::Ended;
        }
        let (mut is_answered, mut has_run) =
            (!peer.user.owes_result, peer.user.incoming.refusal == 0);
        if kind == Kind::CALL {
            let flag = Producer::flag(node.on(&peer.outbox));
            is_answered = peer.channel.producer.is_credited(peer.user.called, flag);
            if is_answered && status == Status::Unanswered && HAS_FAST_PATH {
                peer.channel.prepare_reply(node.on(&peer.outbox), 0);
            }
            has_run = !flag.has(Signals::REJECTING);
        }
        // A result that it sent before it ended still counts.
        let may_answer =
            || !peer.channel.state.is_gone() || kind == Kind::COLLECT && peer.has_record(node);
        match () {
            _ if is_answered && has_run => Status::Done,
            _ if is_answered => Status::Refused,
            _ if may_answer() => Status::Unanswered,
            _ => Status::Ended,
        }
    }

    /// Serves, and waits until no target is pending or `deadline` has passed. It gives `None` if this rank has ended.
    #[cfg_attr(for_speed, inline(never))]
    pub fn wait<P: Deliverable, const RANKS: usize, const MOST: usize>(
        self,
        server: &Server<'_, P, RANKS>,
        statuses: &mut [Status; MOST],
        deadline: Option<Instant>,
    ) -> Result<Option<Status>, WrongCore> {
        let (shared, mut port) = (&server.drain.0, server.drain.0.port().clone());
        port.trace(Event::Call("call"));
        let _span = OnDrop(|| shared.port().trace(Event::End));
        let (mut idle_polls, mut asleep) = (0, None);
        loop {
            let is_late = deadline.is_some_and(|deadline| port.now() >= deadline);
            // A post with no time to wait runs none of the user's code.
            let is_busy = !(is_late && self.kind.into() == Kind::POST) && server.serve::<false>();
            let worst = shared.try_with(|lane| {
                lane.enter().then_some(())?;
                loop {
                    let worst = self.advance::<P, RANKS, MOST>(lane, statuses);
                    let (node, peers) = lane.open_all();
                    // Each pending target is asked for the doorbell at its next credit.
                    let mut pending =
                        peers.iter_mut().zip(&*statuses).filter(|it| it.1.is_pending());
                    if asleep.is_none()
                        || !pending.any(|(it, _)| it.channel.await_credit(node.on(&it.outbox)))
                    {
                        (is_busy && (is_late || !worst.is_pending())).then(|| lane.come_back());
                        return Some(worst);
                    }
                }
            })?;
            if is_late || !worst.is_some_and(Status::is_pending) {
                return Ok(worst);
            } else if is_busy {
                continue;
            }
            port.trace(Event::Wait(Source::Any));
            if asleep.is_some() {
                let wait = Wait::new("call", Source::Any);
                port.sleep(&Wait { deadline, shared: true, needs_waker: false, ..wait });
            } else if !port.linger(idle_polls) && port.may_sleep() {
                shared.try_with(|lane| lane.set_asleep(true))?;
                asleep = Some(OnDrop(|| _ = shared.try_with(|lane| lane.set_asleep(false))));
            }
            idle_polls = idle_polls.saturating_add(1);
        }
    }
}

/// The error of a call in which not every target is done.
#[inline]
pub(super) fn incomplete(statuses: &[Status]) -> CallError {
    let mut ranks = [RankSet::EMPTY; Status::Unanswered as usize + 1];
    for (rank, &status) in Rank::all(statuses.len()).zip(statuses) {
        ranks[status.min(Status::Unanswered) as usize].insert(rank);
    }
    let [_, _, ended, refused, late] = ranks;
    CallError::Incomplete { late, ended, refused }
}
