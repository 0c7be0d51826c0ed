//! A call between tasks and its reply, beside the round trip of two bare futures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use anyhow::{Result, ensure};
use embassy_futures::block_on;
use mpb::tasks::{Channel, Service, Table};
use mpb::{Lane, Rank};

use crate::Endpoint;
use crate::measure::Bench;
use crate::patterns::{partner, trips};

const OTHERS: usize = 1000;
const INCREMENT: Service<u64, u64> = Service::new("increment");
const QUIET: Channel<u64> = Channel::new("quiet");
const TABLE: &Table = &[INCREMENT.entry(), QUIET.entry()];

type Router<'s> = mpb::tasks::Router<'s, mpb::hosted::Hosted, 2>;

pub fn all(bench: &mut Bench) -> Result<()> {
    let mut storage = Box::new(<mpb::storage!(TABLE, ranks = 2, tasks = OTHERS + 1)>::new());
    let router = &bench.ep.take_router(Lane(1), TABLE, &mut *storage)?;
    bench.measure("async", crate::services::futures, 8, trips(8))?;
    for (name, others) in [("call", 0), ("crowded call", OTHERS)] {
        let pattern = |ep: &mut Endpoint, _: &mut [u8], _, ops| {
            block_on(router.run(calls(ep, router, others, ops)))
        };
        bench.measure(name, pattern, 8, trips(8) / 2)?;
    }
    Ok(())
}

/// A task that an executor would poll only once it is woken.
#[derive(Default)]
struct IsWoken(AtomicBool);

impl Wake for IsWoken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// On the bare futures' executor. The `others` wait on both ranks, each with a waker and a deadline.
async fn calls(ep: &Endpoint, router: &Router<'_>, others: usize, ops: usize) -> Result<()> {
    let quiet = router.receiver(&QUIET)?.within(Duration::from_secs(1000));
    let mut others =
        Vec::from_iter((0..others).map(|_| (Box::pin(quiet.recv()), Arc::<IsWoken>::default())));
    for (task, is_woken) in &mut others {
        let waker = Waker::from(is_woken.clone());
        ensure!(task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
    let (client, server, partner) =
        (router.client(&INCREMENT)?, router.server(&INCREMENT)?, partner(ep));
    for op in 0..ops as u64 {
        if ep.rank() == Rank(0) {
            ensure!(client.call(partner, op).await? == op + 1, "a reply is wrong");
        } else {
            let (number, responder) = server.next().await?;
            responder.reply(number + 1)?;
        }
    }
    ensure!(
        !others.iter().any(|(_, is_woken)| is_woken.0.load(Relaxed)),
        "a task was woken in vain"
    );
    Ok(())
}
