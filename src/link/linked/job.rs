//! A rank of a job of several nodes: where its peers are, and when its link is stepped.

use core::fmt;
use core::time::Duration;

use crate::link::pools::PoolStorage;
use crate::link::remote::{LinkState, Remote};
use crate::link::stream::NEVER;
use crate::link::{Config, Counts, Datagrams, Identity};
use crate::memory::layout::{LaneId, Layout};
use crate::protocol::topology::EndpointState;
use crate::protocol::{Events, InPlace, Platform, Progress, Route, Step, Topology};
use crate::{Error, Exit, Instant, Port, Rank, Service, Source, Wait};

/// A step costs a system call when hosted, which a rank that is busy within its node seldom pays.
const CALLS_PER_STEP: u16 = 1024;

/// The longest sleep of a rank that no datagram can wake.
const NAP: Duration = Duration::from_micros(500);

/// Where a rank of the job is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Location {
    /// By its rank in this node's MPBs.
    Local(Rank),
    /// By its place in the pools.
    Remote(Rank),
}

/// The transport that reaches a rank, and the number by which that one knows it.
pub(super) enum Via<'l, T, D, S> {
    Mpbs(&'l mut T, Rank),
    Link(&'l mut Remote<D, S>, Rank),
}

/// The [`Platform`] of a rank in a job of several nodes.
pub struct Linked<P: Platform, D: Datagrams, S: PoolStorage> {
    pub(super) local: P,
    /// `None` in a job of one node, where every rank is local.
    pub(super) remote: Option<Remote<D, S>>,
    locations: [Location; 256],
    rank: Rank,
    ranks: u8,
    /// Whether something may have been sent over the link that a collective must not overtake.
    has_sent: bool,
}

impl<P: Platform, D: Datagrams, S: PoolStorage> Linked<P, D, S> {
    /// A job of one node.
    pub(crate) fn alone(local: P) -> Self {
        let locations = core::array::from_fn(|rank| Location::Local(Rank(rank as u8)));
        let (rank, ranks) = (local.transport().rank(), local.transport().ranks() as u8);
        Linked { local, remote: None, locations, rank, ranks, has_sent: false }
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
        for (location, node) in self.locations.iter_mut().zip(config.placement) {
            let count = &mut counts[usize::from(node != home)];
            *location = if node == home { Location::Local } else { Location::Remote }(Rank(*count));
            *count += 1;
        }
        let local = self.local.transport();
        if local.ranks() != usize::from(counts[0]) || self.in_node(rank) != Some(local.rank()) {
            return Err(Error::Misplaced(rank));
        }
        let (node, now) = ((local.layout(), local.eager_limit(None)), local.port().now());
        self.remote = Some(Remote::new(config, identity, node, means, now)?);
        (self.rank, self.ranks) = (rank, ranks as u8);
        Ok(())
    }

    /// Done once every remote rank has answered.
    pub(crate) fn step_join(&mut self) -> Step<()> {
        let has_news = self.step();
        let Some(remote) = &mut self.remote else { return Ok(Progress::Done(())) };
        if let LinkState::Refused(error) = remote.link_state {
            return Err(error);
        }
        if remote.missing_peer().is_some() {
            return Ok(Progress::advanced_if(has_news));
        }
        remote.link_state = LinkState::Running;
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
    pub(crate) fn heartbeats(&mut self) -> Option<(&mut D, crate::link::Heartbeats)> {
        let remote = self.remote.as_mut()?;
        let beats = remote.heartbeats();
        Some((&mut remote.datagrams, beats))
    }

    #[inline]
    pub(super) fn via(&mut self, rank: Rank) -> Via<'_, P::Transport, D, S> {
        match self.locations[rank.index()] {
            Location::Local(rank) => Via::Mpbs(self.local.transport_mut(), rank),
            Location::Remote(place) => {
                core::hint::cold_path();
                Via::Link(self.remote.as_mut().expect("there is a link to each remote rank"), place)
            }
        }
    }

    /// Steps the link once in so many calls, and says if that brought news.
    #[inline]
    pub(super) fn check_link(&mut self) -> bool {
        let mut is_due = false;
        if let Some(remote) = &mut self.remote {
            (remote.until_step, is_due) = remote.until_step.overflowing_sub(1);
        }
        is_due && self.step()
    }

    #[inline(never)]
    fn step(&mut self) -> bool {
        let Some(remote) = &mut self.remote else { return false };
        remote.until_step = CALLS_PER_STEP;
        let has_news = remote.step(self.local.transport().port().now());
        if remote.has_accesses {
            remote.serve_accesses(self.local.transport_mut());
        }
        has_news
    }

    /// Comes before each record. As within a node, what was sent before a collective has arrived
    /// after it, so a record of a collective may have to wait.
    #[inline]
    pub(super) fn may_send(&mut self, route: Route) -> bool {
        !self.has_sent && self.in_node(route.peer).is_some() || self.may_send_beside_link(route)
    }

    #[inline(never)]
    fn may_send_beside_link(&mut self, Route { peer, lane }: Route) -> bool {
        let is_remote = self.in_node(peer).is_none();
        let is_collective = self.layout().service_lane(Service::Collectives) == Ok(lane);
        let Some(remote) = &mut self.remote else { return true };
        if is_remote {
            remote.now = self.local.transport().port().now();
        }
        if !is_collective {
            self.has_sent |= is_remote;
        } else if self.has_sent {
            self.has_sent = !remote.has_flushed(|other| other != lane.index());
            remote.until_step = 0;
        }
        !(is_collective && self.has_sent)
    }

    /// The rank in the job of one in this node's MPBs.
    pub(super) fn in_job(&self, local: Rank) -> Rank {
        Rank::all(self.ranks.into())
            .find(|&rank| self.in_node(rank) == Some(local))
            .unwrap_or(local)
    }

    /// Steps the link until `deadline` or until `is_done`, which it is if the peers fall silent.
    fn linger_until(&mut self, deadline: Instant, is_done: impl Fn(&mut Remote<D, S>) -> bool) {
        while self.remote.as_mut().is_some_and(|remote| !is_done(remote)) {
            let has_news = self.step();
            if self.port().now() >= deadline {
                return;
            }
            if !has_news {
                let mut wait = Wait::new("close", Source::Any).ending_by(deadline);
                self.before_sleep(&mut wait);
                self.port_mut().sleep(&wait);
            }
        }
    }

    /// Waits until `deadline` for the last messages to arrive, and says farewell.
    pub(crate) fn close(&mut self, deadline: Instant) -> Result<(), Error> {
        let is_open = |it: &&mut Remote<D, S>| {
            it.link_state == LinkState::Running && !it.datagrams.is_forked()
        };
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

impl<P: Platform, D: Datagrams, S: PoolStorage> Topology for Linked<P, D, S> {
    #[inline]
    fn layout(&self) -> &Layout {
        self.local.transport().layout()
    }

    #[inline]
    fn rank(&self) -> Rank {
        self.rank
    }

    #[inline]
    fn ranks(&self) -> usize {
        self.ranks.into()
    }

    #[inline]
    fn in_node(&self, rank: Rank) -> Option<Rank> {
        if let Location::Local(rank) = self.locations[rank.index()] { Some(rank) } else { None }
    }

    #[inline]
    fn eager_limit(&self, lane: Option<LaneId>) -> usize {
        self.remote
            .as_ref()
            .map_or(self.local.transport().eager_limit(lane), InPlace::in_place_limit)
    }

    #[inline]
    fn state(&mut self) -> &mut EndpointState {
        self.local.transport_mut().state()
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> Events for Linked<P, D, S> {
    type Port = <P::Transport as Events>::Port;

    #[inline]
    fn port(&self) -> &Self::Port {
        self.local.transport().port()
    }

    #[inline]
    fn port_mut(&mut self) -> &mut Self::Port {
        self.local.transport_mut().port_mut()
    }

    fn watch(&mut self, peers: Source) -> bool {
        let is_due = self.remote.as_ref().is_some_and(|remote| remote.until_step == 0);
        let Source::Rank(peer) = peers else {
            return self.local.transport_mut().watch(peers) | self.step();
        };
        match self.via(peer) {
            Via::Mpbs(local, peer) => local.watch(peer.into()) | (is_due && self.step()),
            Via::Link(..) => self.step(),
        }
    }

    #[inline]
    fn check_liveness(&mut self) -> bool {
        self.local.transport_mut().check_liveness() | self.check_link()
    }

    fn set_asleep(&mut self, is_asleep: bool) {
        self.local.transport_mut().set_asleep(is_asleep);
    }

    fn before_sleep(&mut self, wait: &mut Wait) {
        self.local.transport_mut().before_sleep(wait);
        let Some(remote) = &mut self.remote else { return };
        // No data is coming for them to ride on.
        remote.send_receipts_due_by(NEVER);
        (wait.shared, remote.until_step) = (true, 0);
        if !remote.datagrams.listen(remote.alarm) {
            *wait = wait.ending_by(remote.alarm.min(remote.now + NAP));
        }
    }

    fn is_alone_with(&self, peer: Source) -> bool {
        let local = self.local.transport();
        (peer == self.rank.into() || self.ranks == 1) && local.is_alone_with(local.rank().into())
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> Drop for Linked<P, D, S> {
    fn drop(&mut self) {
        _ = self.close(NEVER);
    }
}

impl<P: Platform, D: Datagrams, S: PoolStorage> fmt::Debug for Linked<P, D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Linked").field("rank", &self.rank).finish_non_exhaustive()
    }
}
