//! One wire for the whole job: the MPBs to ranks of this node, and the link to the rest.

use core::fmt;

use super::handshake::Stage;
use super::pools::Storage;
use super::remote::{Remote, StreamId};
use super::stream::NEVER;
use super::{Config, Counts, Datagrams, Identity};
use crate::memory::layout::LaneId;
use crate::protocol::{Label, Progress, Step, Wire};
use crate::{Error, Exit, Instant, Port, Rank, Service, Source, Wait};

/// Where a rank of the job is.
#[derive(Clone, Copy)]
enum Seat {
    /// By its rank in this node's MPBs.
    Here(Rank),
    /// By its place in the pools.
    Elsewhere(u8),
}

/// A step costs a system call when hosted, which a rank that is busy within its node seldom pays.
const CALLS_PER_STEP: u16 = 1024;

/// The [`Platform`](crate::Platform) of a rank in a job of several nodes.
pub struct Linked<W: Wire, D: Datagrams, S: Storage> {
    local: W,
    /// `None` in a job of one node, where every seat is here.
    remote: Option<Remote<D, S>>,
    seats: [Seat; 256],
    rank: Rank,
    ranks: u8,
    /// The calls of `settle` before the link is next stepped. A rank that waits for it makes this 0.
    until_step: u16,
    /// Whether something may have been sent that a collective must not overtake.
    has_sent: bool,
}

/// Runs `$here` with the route in this node's own ranks, or `$elsewhere` on the link.
macro_rules! by_seat {
    ($self:ident, $route:ident => $here:expr, ($remote:ident, $id:ident) => $elsewhere:expr) => {
        match ($self.seats[$route.peer.index()], &mut $self.remote) {
            (Seat::Here(peer), _) => {
                let $route = Route { peer, ..$route };
                $here
            }
            (Seat::Elsewhere(peer), remote) => {
                core::hint::cold_path();
                let $remote = remote.as_mut().expect("there is a link to each seat elsewhere");
                let $id = StreamId { peer: peer.into(), lane: $route.lane.index() };
                $elsewhere
            }
        }
    };
}

mod windows;
mod wire;

impl<W: Wire, D: Datagrams, S: Storage> Linked<W, D, S> {
    /// A job of one node.
    pub(crate) fn alone(local: W) -> Self {
        let seats = core::array::from_fn(|rank| Seat::Here(Rank(rank as u8)));
        let (rank, ranks) = (local.rank(), local.ranks() as u8);
        Linked { local, remote: None, seats, rank, ranks, until_step: 0, has_sent: false }
    }

    /// Checks the arguments. Nothing is sent until the first step.
    pub(crate) fn open(
        &mut self,
        config: Config<'_>,
        identity: Identity,
        means: (D, S),
    ) -> Result<(), Error> {
        config.check()?;
        let (rank, ranks) = (identity.rank, config.placement.len());
        let home = config.placement.get(rank.index()).ok_or(Error::NoSuchRank { rank, ranks })?;
        let mut counts = [0, 0];
        for (seat, node) in self.seats.iter_mut().zip(config.placement) {
            let count = &mut counts[usize::from(node != home)];
            *seat = if node == home { Seat::Here(Rank(*count)) } else { Seat::Elsewhere(*count) };
            *count += 1;
        }
        if self.local.ranks() != counts[0].into()
            || !matches!(self.seats[rank.index()], Seat::Here(it) if it == self.local.rank())
        {
            return Err(Error::Misplaced(rank));
        }
        let (node, now) =
            ((self.local.layout(), self.local.eager_limit()), self.local.port().now());
        self.remote = Some(Remote::new(config, identity, node, means, now)?);
        (self.rank, self.ranks) = (rank, ranks as u8);
        Ok(())
    }

    /// Done once every remote rank has answered.
    pub(crate) fn step_join(&mut self) -> Step<()> {
        let has_news = self.step();
        let Some(remote) = &mut self.remote else { return Ok(Progress::Done(())) };
        if let Stage::Refused(error) = remote.stage {
            return Err(error);
        }
        if remote.missing_peer().is_some() {
            return Ok(Progress::advanced_if(has_news));
        }
        remote.stage = Stage::Running;
        Ok(Progress::Done(()))
    }

    pub(crate) fn missing_peer(&mut self) -> Option<Rank> {
        self.remote.as_mut()?.missing_peer()
    }

    pub(crate) fn counts(&self) -> Counts {
        self.remote.as_ref().map_or(Counts::default(), |remote| remote.counts)
    }

    /// The datagrams, and what they can send by themselves to keep this rank alive.
    #[cfg(feature = "hosted")]
    pub(crate) fn heartbeats(&mut self) -> Option<(&mut D, super::Heartbeats)> {
        let remote = self.remote.as_mut()?;
        let beats = remote.heartbeats();
        Some((&mut remote.datagrams, beats))
    }

    #[inline(never)]
    fn step(&mut self) -> bool {
        self.until_step = CALLS_PER_STEP;
        let Some(remote) = &mut self.remote else { return false };
        let has_news = remote.step(self.local.port().now());
        if remote.has_accesses {
            remote.serve_accesses(&mut self.local);
        }
        has_news
    }

    /// Whether a record on `lane` must wait. As within a node, what was sent before a collective has
    /// arrived after it.
    #[inline(always)]
    fn must_hold_back(&mut self, lane: LaneId) -> bool {
        self.has_sent && self.is_overtaking(lane)
    }

    #[inline(never)]
    fn is_overtaking(&mut self, lane: LaneId) -> bool {
        if self.local.layout().service_lane(Service::Collectives) != Ok(lane) {
            return false;
        }
        let Some(remote) = &mut self.remote else { return false };
        (self.has_sent, self.until_step) = (!remote.has_flushed(|other| other != lane.index()), 0);
        self.has_sent
    }

    /// Sends what has been put in the next payload of a remote rank's stream.
    fn send_segment(&mut self, id: StreamId, label: Label, len: usize, remaining: usize) {
        let is_collective =
            self.local.layout().service_lane(Service::Collectives).map(LaneId::index)
                == Ok(id.lane);
        self.has_sent |= !is_collective;
        if let Some(remote) = &mut self.remote {
            remote.now = self.local.port().now();
            remote.send_segment(id, label, len, remaining);
        }
    }

    /// The rank in the job of one in this node's MPBs.
    fn in_job(&self, local: Rank) -> Rank {
        let mut ranks = Rank::all(self.ranks.into());
        ranks
            .find(|rank| matches!(self.seats[rank.index()], Seat::Here(it) if it == local))
            .unwrap_or(local)
    }

    /// Steps the link until `deadline` or until `is_done`, which it is if the peers fall silent.
    fn linger_until(&mut self, deadline: Instant, is_done: impl Fn(&mut Remote<D, S>) -> bool) {
        while self.remote.as_mut().is_some_and(|remote| !is_done(remote)) {
            let has_news = self.step();
            if self.local.port().now() >= deadline {
                return;
            }
            if !has_news {
                let mut wait = Wait::new("close", Source::Any).ending_by(deadline);
                self.before_sleep(&mut wait);
                self.local.port_mut().sleep(&wait);
            }
        }
    }

    /// Waits until `deadline` for the last messages to arrive, and says farewell.
    pub(crate) fn close(&mut self, deadline: Instant) -> Result<(), Error> {
        self.local.settle();
        let is_open =
            |it: &&mut Remote<D, S>| it.stage == Stage::Running && !it.datagrams.is_forked();
        let Some(remote) = self.remote.as_mut().filter(is_open) else { return Ok(()) };
        if remote.datagrams.exit() != Exit::Left {
            return remote.begin_to_leave();
        }
        self.linger_until(deadline, |remote| remote.has_flushed(|_| true));
        let delivered = self.remote.as_mut().map_or(Ok(()), Remote::begin_to_leave);
        self.linger_until(deadline, Remote::has_left);
        delivered
    }
}

impl<W: Wire, D: Datagrams, S: Storage> Drop for Linked<W, D, S> {
    fn drop(&mut self) {
        _ = self.close(NEVER);
    }
}

impl<W: Wire, D: Datagrams, S: Storage> fmt::Debug for Linked<W, D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Linked").field("rank", &self.rank).finish_non_exhaustive()
    }
}
