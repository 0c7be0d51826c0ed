//! Joining a node's ranks to those of other nodes.

use core::time::Duration;

use super::handle::Endpoint;
use super::poll::Operation;
use crate::link::{Config, Counts, Datagrams, Identity, Linked, PoolStorage};
use crate::platform::Memory;
use crate::protocol::{ChannelTable, Local, Platform, Step};
use crate::{Error, Port, Source};

type Linking<W, D, S> = Result<Endpoint<Linked<W, D, S>>, Error>;

/// ## Several nodes
impl<M: Memory, P: Port, T: ChannelTable> Endpoint<Local<M, P, T>> {
    /// Makes this rank of a node one of a larger job, and waits up to `timeout` for the ranks of the
    /// other nodes. `pools` is a [`Pools`](crate::link::Pools), or a `&mut` to one.
    ///
    /// Fails with [`Error::Absent`] if a rank does not answer, as with another key, and with
    /// [`Error::Mismatch`] if its node or link is laid out differently. Dropping the result waits
    /// until this rank's last messages have arrived, or their receivers are gone;
    /// [`close`](Endpoint::close) does so with a deadline.
    pub fn link<D: Datagrams, S: PoolStorage>(
        self,
        config: Config<'_>,
        identity: Identity,
        datagrams: D,
        pools: S,
        timeout: Duration,
    ) -> Linking<Local<M, P, T>, D, S> {
        let mut endpoint = Endpoint { platform: Linked::alone(self.platform), deadline: None };
        endpoint.platform.open(config, identity, (datagrams, pools))?;
        endpoint.meet_nodes(timeout).map(|()| endpoint)
    }
}

impl<W: Platform, D: Datagrams, S: PoolStorage> Endpoint<Linked<W, D, S>> {
    /// What this rank's link has sent and dropped so far.
    pub fn link_counts(&self) -> Counts {
        self.platform.counts()
    }

    /// Leaves the job as a drop does, but waits at most `timeout` for the last messages to arrive.
    ///
    /// Fails with [`Error::TimedOut`] or [`Error::Gone`] for a rank that may not have got them all. That rank sees
    /// the caller as failed.
    pub fn close(mut self, timeout: Duration) -> Result<(), Error> {
        let deadline = self.now() + timeout;
        self.platform.close(deadline)
    }

    pub(crate) fn meet_nodes(&mut self, timeout: Duration) -> Result<(), Error> {
        self.within(timeout).block_on("link", Joining).map_err(|error| match error {
            Error::TimedOut(Source::Rank(rank)) => Error::Absent(rank),
            other => other,
        })
    }
}

struct Joining;

impl<W: Platform, D: Datagrams, S: PoolStorage> Operation<Linked<W, D, S>> for Joining {
    type Output = ();

    fn step(&mut self, linked: &mut Linked<W, D, S>) -> Step<()> {
        linked.step_join()
    }

    fn peer(&self, linked: &mut Linked<W, D, S>) -> Source {
        linked.missing_peer().map_or(Source::Any, Source::Rank)
    }
}
