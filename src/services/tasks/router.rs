//! What a rank holds: one lane, shared among its tasks.

use core::fmt;
use core::future::{pending, poll_fn};
use core::pin::pin;
use core::task::Poll;

use super::channel::{Receiver, Sender};
use super::declaration::{Channel, Entry, Service, Table};
use super::driver::{Driver, Until};
use super::error::{Cause, TaskError};
use super::lane::Routed;
use super::lane::{Lane, Shared};
use super::mux::Mux;
use super::peer::Peer;
use super::service::{Client, Server};
use super::slots::Fault;
use super::storage::Lend;
use super::waiting::{AnyRouter, Handle, Limit};
use crate::endpoint::halves::{
    Half,
    sealed::{GivenUp, Restore},
};
use crate::on_drop::OnDrop;
use crate::platform::{Masked, WrongCore};
use crate::protocol::Events;
use crate::protocol::local::halves::Split;
use crate::services::delivery::drain::Deliverable;
use crate::{Endpoint, Error, Instant, Port, Rank};

/// Carries the channels and services of one rank over one lane. See [`Endpoint::take_router`].
///
/// It is `Sync`, and so are its handles, but all stay on their rank's core. Where the port
/// [can tell](Port::is_home), a use on another gives [`Cause::WrongCore`], or panics with that text if it returns
/// no `Result`. Dropping it tells nobody, and the lane stays taken.
pub struct Router<'s, P: Deliverable, const RANKS: usize> {
    shared: Shared<'s, P, RANKS>,
    table: &'s Table,
    rank: Rank,
    ranks: usize,
}

/// ## Tasks
impl<P: Deliverable> Endpoint<P> {
    /// Takes both directions of `lane` for the channels and services of `table`. Each rank gives the
    /// same lane and table, and a [`Storage`](super::Storage) of its own. It waits for nobody.
    ///
    /// Fails as [`take_halves`](Self::take_halves) does for any rank, and then takes nothing. After
    /// [`close`](Router::close), [`give_back`](Self::give_back) undoes it.
    pub fn take_router<'s, const RANKS: usize>(
        &mut self,
        lane: crate::Lane,
        table: &'s Table,
        storage: &'s mut impl Lend<RANKS>,
    ) -> Result<Router<'s, P, RANKS>, Error> {
        let (rank, ranks) = (self.rank(), self.ranks());
        let (mux, lane) = (storage.lend(table, ranks)?, self.check_lane::<Routed, RANKS>(lane)?);
        let mut state = self.transport().local().take_lane(lane);
        // A restart from before has cost this router nothing.
        Rank::all(ranks).for_each(|peer| _ = state.peer_state(peer).check());
        let port = self.transport().local().port().clone();
        Ok(Router { shared: Shared(Masked::new(port, Lane { state, mux })), table, rank, ranks })
    }
}

impl<'s, P: Deliverable, const RANKS: usize> Router<'s, P, RANKS> {
    /// The rank that it belongs to.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The number of ranks in the job.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The sending end of a channel in the table.
    pub fn sender<T, E>(&self, channel: &Channel<T, E>) -> Result<Sender<'_, T, E>, TaskError> {
        self.find(channel.entry()).map(Sender::new)
    }

    /// The receiving end of a channel in the table.
    pub fn receiver<T, E>(&self, channel: &Channel<T, E>) -> Result<Receiver<'_, T, E>, TaskError> {
        self.find(channel.entry()).map(Receiver::new)
    }

    /// The calling end of a service in the table.
    pub fn client<Q, R, E>(
        &self,
        service: &Service<Q, R, E>,
    ) -> Result<Client<'_, Q, R, E>, TaskError> {
        self.find(service.entry()).map(Client::new)
    }

    /// The serving end of a service in the table.
    pub fn server<Q, R, E>(
        &self,
        service: &Service<Q, R, E>,
    ) -> Result<Server<'_, Q, R, E>, TaskError> {
        self.find(service.entry()).map(Server::new)
    }

    fn find(&self, entry: Entry) -> Result<Handle<'_>, TaskError> {
        let (name, place) = (entry.name, self.table.iter().position(|listed| *listed == entry));
        let place =
            place.ok_or(TaskError { channel: name, rank: None, cause: Cause::NotListed })?;
        Ok(Handle { router: self, name, channel: place as u16, limit: Limit::None })
    }

    /// Runs `body`. Meanwhile it moves messages, and wakes the task that each is for or whose deadline
    /// has come. It ends when `body` has, and all that was queued is on the lane or lost. To give that
    /// last wait a deadline, and to hear of losses, use [`within`](Self::within).
    ///
    /// While no `run` is under way, the router's futures still work, but by polling.
    pub async fn run<F: Future>(&self, body: F) -> F::Output {
        let output = self.run_beside(body).await;
        let mut driver = Driver::new(&self.shared, true, None);
        if driver.run_async(|| "router", Until(is_flushed)).await == Err(Error::WrongCore) {
            WrongCore.panic();
        }
        output
    }

    pub(super) async fn run_beside<F: Future>(&self, body: F) -> F::Output {
        let (mut runner, mut body) = (pin!(self.run_forever()), pin!(body));
        poll_fn(|context| {
            _ = runner.as_mut().poll(context);
            body.as_mut().poll(context)
        })
        .await
    }

    /// As [`run`](Self::run), for a task of its own.
    pub async fn run_forever(&self) -> ! {
        self.shared.0.with(|lane| lane.mux.runners += 1);
        let _end = OnDrop(|| {
            _ = self.shared.with(false, |Lane { mux, .. }, _| {
                mux.runners -= 1;
                if mux.runners == 0 {
                    mux.waiters.wake_all(true);
                }
            });
        });
        let mut driver = Driver::new(&self.shared, true, None);
        loop {
            match driver.run_async(|| "router", Until(has_woken_a_task)).await {
                Ok(()) => yield_now().await,
                Err(Error::WrongCore) => WrongCore.panic(),
                Err(_) => pending().await,
            }
        }
    }

    /// Waits until all that is queued is on the lane, and each receiver has agreed on its channel's type.
    /// Fails once for each channel and rank whose messages were lost, unless a send has told of that.
    pub async fn flush(&self) -> Result<(), TaskError> {
        self.flush_by(None).await
    }

    pub(super) async fn flush_by(&self, deadline: Option<Instant>) -> Result<(), TaskError> {
        let mut driver = Driver::new(&self.shared, true, deadline);
        self.check_flush(driver.run_async(|| "router", Until(is_confirmed)).await)
    }

    /// As [`flush`](Self::flush), with no executor, and up to any `deadline`.
    pub fn flush_blocking(&self, deadline: Option<Instant>) -> Result<(), TaskError> {
        let mut driver = Driver::new(&self.shared, false, deadline);
        self.check_flush(driver.block_on("flush", Until(is_confirmed)))
    }

    fn check_flush(&self, flushed: Result<(), Error>) -> Result<(), TaskError> {
        let error = |cause| TaskError { channel: "flush", rank: None, cause };
        self.shared.0.try_with(|lane| lane.mux.check_losses()).map_err(|it| error(it.into()))??;
        flushed.map_err(|it| match it {
            Error::Detached => error(Cause::Detached),
            Error::WrongCore => error(Cause::WrongCore),
            _ => error(Cause::TimedOut),
        })
    }

    /// Sends what is queued, and waits until each rank that is present has closed its router too.
    /// From the first poll on, this rank's tasks get [`Cause::Detached`], and other ranks' [`Cause::Gone`].
    pub async fn close(&self) {
        if self.close_by(None).await == Err(Error::WrongCore) {
            WrongCore.panic();
        }
    }

    pub(super) async fn close_by(&self, deadline: Option<Instant>) -> Result<(), Error> {
        self.shared.with(false, |lane, _| lane.mux.shut())?;
        Driver::new(&self.shared, true, deadline).run_async(|| "router", Until(is_closed)).await
    }

    /// As [`close`](Self::close), with no executor, and up to any `deadline`.
    pub fn close_blocking(&self, deadline: Option<Instant>) -> Result<(), Error> {
        self.shared.with(false, |lane, _| lane.mux.shut())?;
        Driver::new(&self.shared, false, deadline).block_on("close", Until(is_closed))
    }
}

fn has_woken_a_task<P: Deliverable, const RANKS: usize>(lane: &mut Lane<'_, P, RANKS>) -> bool {
    lane.mux.waiters.has_due()
}

fn is_flushed<P: Deliverable, const RANKS: usize>(lane: &mut Lane<'_, P, RANKS>) -> bool {
    lane.mux.peers.iter().all(Peer::is_flushed)
}

/// Whether all is flushed, and none of it can still be refused for its type.
fn is_confirmed<P: Deliverable, const RANKS: usize>(lane: &mut Lane<'_, P, RANKS>) -> bool {
    lane.mux.peers.iter().all(|peer| peer.is_flushed() && peer.unconfirmed == 0)
}

/// Whether neither end of any ring will use it again.
fn is_closed<P: Deliverable, const RANKS: usize>(
    Lane { state, mux }: &mut Lane<'_, P, RANKS>,
) -> bool {
    let is_done = |(rank, peer): (Rank, &Peer)| {
        let has_closed = peer.end.is_some() && peer.has_been_sent_close;
        state.peers[rank.index()].watch(&mut state.node);
        // A rank may have sent its last records and left since the latest drain.
        let is_away =
            !state.peer_state(rank).is_present() && (peer.end.is_some() || !state.has_record(rank));
        has_closed || peer.end == Some(Fault::Corrupt) || peer.messages == 0 && is_away
    };
    mux.is_shut && Rank::all(mux.peers.len()).zip(mux.peers.iter()).all(is_done)
}

/// Lets the executor's other tasks run.
fn yield_now() -> impl Future<Output = ()> {
    let mut has_yielded = false;
    poll_fn(move |context| {
        if core::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

impl<P: Deliverable, const RANKS: usize> AnyRouter for Router<'_, P, RANKS> {
    fn now(&self) -> Instant {
        self.shared.0.port().now()
    }

    fn step(
        &self,
        peer: Option<Rank>,
        step: &mut dyn FnMut(&mut Mux<'_>),
    ) -> Result<(), WrongCore> {
        self.shared.with(false, |lane, is_attached| {
            if is_attached {
                lane.serve_task(self.shared.0.port(), peer, step)
            } else {
                step(&mut lane.mux)
            }
        })
    }

    fn advance(&self, stands_in: bool) -> u32 {
        let moved = self.shared.with(false, |lane, is_attached| {
            let (port, waiters) = (self.shared.0.port(), &mut lane.mux.waiters);
            if stands_in && (waiters.has_woken() || waiters.earliest().is_some()) {
                let now = port.now();
                waiters.expire(now);
                waiters.pass_over(now);
            }
            if is_attached { lane.advance(port) } else { 0 }
        });
        moved.unwrap_or(0)
    }

    fn block_until(&self, deadline: Option<Instant>, is_over: &dyn Fn(&Mux<'_>) -> bool) {
        let is_over = Until(|lane: &mut Lane<'_, P, RANKS>| is_over(&lane.mux));
        _ = Driver::new(&self.shared, false, deadline).block_on("a channel or service", is_over);
    }
}

impl<P: Deliverable, const RANKS: usize> Half<P> for Router<'_, P, RANKS> {}

impl<P: Deliverable, const RANKS: usize> Restore<P> for Router<'_, P, RANKS> {
    fn restore(&mut self, endpoint: &mut Endpoint<P>, _: GivenUp) -> bool {
        let lane = self.shared.0.get_mut();
        is_closed(lane) && endpoint.transport().local().restore_lane(&mut lane.state)
    }
}

impl<P: Deliverable, const RANKS: usize> fmt::Debug for Router<'_, P, RANKS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Router").field(&self.rank).finish()
    }
}
