//! Channels and services between tasks. A task is polled only when it has been woken.

mod channels;
mod losses;
mod mishaps;
#[path = "../../examples/rpc/program.rs"]
mod rpc;
mod services;
mod turns;
mod waking;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mpb::sim::{Sim, Simulated};
use mpb::tasks::{Cause, Channel, Postcard, Service, Table, TaskError};
use mpb::{Endpoint, Geometry, Lane, Rank};

use crate::sims;

const A: Rank = Rank(0);
const B: Rank = Rank(1);
const LANE: Lane = Lane(0);

type Text = heapless::Vec<u8, 400>;

const NUMBERS: Channel<u32> = Channel::new("numbers");
const TEXTS: Channel<Text, Postcard<300>> = Channel::new("texts").with_depth(2);
const SILENT: Channel<()> = Channel::new("silent");
const DOUBLE: Service<u32, u64> = Service::new("double");
const ECHO: Service<Text, Text, Postcard<300>> = Service::new("echo").with_depth(2);
const TABLE: &Table =
    &[NUMBERS.entry(), TEXTS.entry(), SILENT.entry(), DOUBLE.entry(), ECHO.entry()];

const TASKS: usize = 40;
type Router<'s> = mpb::tasks::Router<'s, Simulated, 4>;

/// Gives `program` a router for `TABLE`, which is running.
fn with_router<T>(
    ep: &mut Endpoint<Simulated>,
    program: impl AsyncFnOnce(&mut Endpoint<Simulated>, &Router<'_>) -> T,
) -> T {
    with_idle_router(ep, |ep, router| ep.port().clone().block_on(router.run(program(ep, router))))
}

/// Gives `program` a router for `TABLE`, and runs nothing beside it.
fn with_idle_router<T>(
    ep: &mut Endpoint<Simulated>,
    program: impl FnOnce(&mut Endpoint<Simulated>, &Router<'_>) -> T,
) -> T {
    let mut storage = <mpb::storage!(TABLE, ranks = 4, tasks = TASKS)>::new();
    let router = ep.take_router(LANE, TABLE, &mut storage).unwrap();
    program(ep, &router)
}

/// A roomy ring, and one of a single line.
fn tight_and_roomy(ranks: usize, seeds: u64) -> impl Iterator<Item = Sim> {
    let geometries = [Geometry::scc(ranks).with_max_box_depth(1), Geometry::scc(ranks)];
    geometries.into_iter().flat_map(move |geometry| sims(geometry, seeds))
}

/// Runs each future with a waker of its own, and gives their results as they end.
async fn spawn_all<F: Future>(tasks: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    FuturesUnordered::from_iter(tasks).collect().await
}

async fn sleep(router: &Router<'_>, time: Duration) {
    _ = router.receiver(&SILENT).unwrap().within(time).recv().await;
}

fn text(seed: u32, len: usize) -> Text {
    Text::from_slice(&crate::pattern(seed.into(), len)).unwrap()
}

/// The three things that an error names.
fn named<T>(
    result: Result<T, impl Into<TaskError>>,
) -> Option<(&'static str, Option<Rank>, Cause)> {
    result.err().map(Into::into).map(|error| (error.channel, error.rank, error.cause))
}

/// A task that is polled by hand, and counts how often it is woken.
struct Task<F>(std::pin::Pin<Box<F>>, Arc<Wakes>);

#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl<F: Future> Task<F> {
    fn waiting(future: F) -> Self {
        let mut task = Task(Box::pin(future), Arc::default());
        assert!(task.poll().is_pending());
        task
    }

    fn poll(&mut self) -> Poll<F::Output> {
        self.0.as_mut().poll(&mut Context::from_waker(&Waker::from(self.1.clone())))
    }

    fn wakes(&self) -> u32 {
        self.1.0.load(Relaxed)
    }
}

#[test]
fn the_example_passes_and_leaves_its_lane_clean() {
    for sim in tight_and_roomy(3, 2).chain(sims(Geometry::new(1), 1)) {
        sim.run(|ep| {
            let mut storage = <mpb::storage!(rpc::TABLE, ranks = 3, tasks = rpc::TASKS)>::new();
            for _ in 0..2 {
                let (core, router) =
                    (ep.port().clone(), ep.take_router(LANE, rpc::TABLE, &mut storage).unwrap());
                core.block_on(rpc::run(ep, &router)).unwrap();
                let router = ep.give_back(router).unwrap_err();
                core.block_on(router.close());
                ep.give_back(router).unwrap();
                ep.send(ep.rank().next(ep.ranks()), mpb::Tag(0), &rpc::CALLS).unwrap();
                assert_eq!(
                    ep.recv_value::<u32>(ep.rank().previous(ep.ranks())).unwrap().0,
                    rpc::CALLS
                );
            }
        });
    }
}
