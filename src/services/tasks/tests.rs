//! How the router's work grows, counted in visits to its waiters, slots and pairs.

use core::task::{Context, Waker};
use core::time::Duration;
use std::boxed::Box;
use std::vec::Vec;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::list::VISITS;
use super::{Cause, Channel, Table};
use crate::sim::Sim;
use crate::{Geometry, Lane, Rank};

const NUMBERS: Channel<u32> = Channel::new("numbers").with_depth(1);
const TABLE: &Table = &[NUMBERS.entry(); 200];
type Storage = super::Storage<1, 1000, 200, 600, 800, 4800>;

/// The visits that `work` makes, on a router for the first `channels` of the table.
fn visits(
    channels: usize,
    work: impl Fn(&crate::sim::Core, &super::Router<'_, crate::sim::Simulated, 1>),
) -> u64 {
    // A simulated core has a small stack.
    let storage = core::cell::RefCell::new(Box::new(Storage::new()));
    let run = Sim::new(Geometry::new(1)).run(|ep| {
        let mut storage = storage.borrow_mut();
        let router = ep.take_router(Lane(0), &TABLE[..channels], &mut **storage).unwrap();
        let before = VISITS.get();
        work(ep.port(), &router);
        VISITS.get() - before
    });
    run.results[0].unwrap()
}

#[test]
fn ten_times_the_tasks_with_deadlines_take_at_most_fifteen_times_the_work() {
    let [few, many] = [100, 1000].map(|tasks| {
        visits(1, |core, router| {
            let receiver = router.receiver(&NUMBERS).unwrap();
            let mut waits = Vec::from_iter((1..=tasks).map(|it| Duration::from_millis(10 * it)));
            fastrand::Rng::with_seed(1).shuffle(&mut waits);
            let waits = waits.into_iter().map(|timeout| receiver.within(timeout).recv());
            let ends: Vec<_> =
                core.block_on(router.run(FuturesUnordered::from_iter(waits).collect()));
            assert!(ends.iter().all(|end| end.is_err_and(|it| it.cause == Cause::TimedOut)));
        })
    });
    assert!(many <= 15 * few, "{few} visits, and then {many}");
}

#[test]
fn idle_channels_add_no_work_to_a_flushed_message() {
    let [few, many] = [20, 200].map(|channels| {
        visits(channels, |_, router| {
            let (sender, receiver) = (router.sender(&NUMBERS), router.receiver(&NUMBERS));
            sender.unwrap().try_send(Rank(0), 7).unwrap();
            let flush = core::pin::pin!(router.flush());
            assert_eq!(flush.poll(&mut Context::from_waker(Waker::noop())), Ok(()).into());
            assert_eq!(receiver.unwrap().recv_blocking(), Ok((7, Rank(0))));
        })
    });
    assert_eq!(few, many);
}
