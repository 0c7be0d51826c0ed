//! Channels and services on tokio, with tasks that move between its threads.

#[path = "support/fork.rs"]
mod fork;

use std::time::{Duration, Instant};

use mpb::hosted::{Hosted, Job, threads};
use mpb::tasks::{Cause, Channel, Owned, Postcard, Service, Table};
use mpb::{Endpoint, Geometry, Lane, Rank};
use tokio::runtime::Builder;
use tokio::task::JoinSet;

type Router = mpb::tasks::Router<'static, Hosted, 3>;
type Words = heapless::Vec<u32, 50>;

const SUM: Service<Words, u64, Postcard<256>> = Service::new("sum");
const NUMBERS: Channel<u32> = Channel::new("numbers");
#[expect(unsafe_code)]
// SAFETY: only routers use the lane.
const PAGES: Channel<&'static mut [u8; 4096], Owned> = unsafe { Channel::owned("pages") };
const TABLE: &Table = &[SUM.entry(), NUMBERS.entry(), PAGES.entry()];

/// Runs `program` on tokio, beside a task that runs the router. No `workers` means this thread.
fn on_tokio<T>(
    ep: &mut Endpoint<Hosted>,
    workers: usize,
    program: impl AsyncFnOnce(&mut Endpoint<Hosted>, &'static Router) -> T,
) -> T {
    let storage = Box::leak(Box::new(<mpb::storage!(TABLE, ranks = 3, tasks = 256)>::new()));
    let router = Box::leak(Box::new(ep.take_router(Lane(0), TABLE, storage).unwrap()));
    let mut builder =
        if workers == 0 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.worker_threads(workers.max(1)).enable_time().build().unwrap();
    runtime.spawn(router.run_forever());
    let in_time =
        async { tokio::time::timeout(Duration::from_secs(100), program(ep, router)).await };
    runtime.block_on(in_time).expect("a task was never woken")
}

#[test]
fn hundreds_of_tasks_call_and_serve_on_one_thread_and_on_several() {
    for (workers, geometry) in [(0, Geometry::new(3)), (3, Geometry::new(3)), (3, Geometry::scc(3))]
    {
        threads(geometry, |ep| {
            on_tokio(ep, workers, async |ep, router| {
                let (client, server) = (router.client(&SUM).unwrap(), router.server(&SUM).unwrap());
                tokio::spawn(async move {
                    while let Ok((words, responder)) = server.next().await {
                        tokio::spawn(async move {
                            responder.reply(words.into_iter().map(u64::from).sum())
                        });
                    }
                });
                let tasks = (0..200).map(|task: u32| async move {
                    for round in 0..10 {
                        let (to, words) = (
                            Rank((task + round) as u8 % 3),
                            Words::from_iter(task..task + 5 * round),
                        );
                        let sum = words.iter().copied().map(u64::from).sum();
                        // One that is cancelled must cost the next nothing.
                        _ = tokio::time::timeout(Duration::ZERO, client.call(to, Words::new()))
                            .await;
                        assert_eq!(client.call(to, words).await, Ok(sum));
                    }
                });
                JoinSet::from_iter(tasks).join_all().await;
                ep.barrier_async().await.unwrap();
            });
        });
    }
}

#[test]
fn a_thread_that_blocks_and_a_task_share_a_router() {
    threads(Geometry::scc(2), |ep| {
        on_tokio(ep, 2, async |ep, router| {
            let (other, sender) = (ep.rank().next(2), router.sender(&NUMBERS).unwrap());
            let receiver = router.receiver(&NUMBERS).unwrap();
            let reader = tokio::task::spawn_blocking(move || {
                (0..2000)
                    .for_each(|number| assert_eq!(receiver.recv_blocking(), Ok((number, other))));
            });
            for number in 0..2000 {
                sender.send(other, number).await.unwrap();
            }
            reader.await.unwrap();
            ep.barrier_async().await.unwrap();
        });
    });
}

#[test]
fn a_deadline_wakes_a_task_even_if_a_later_one_came_first() {
    threads(Geometry::new(1), |ep| {
        on_tokio(ep, 2, async |_, router| {
            let receiver = router.receiver(&NUMBERS).unwrap();
            tokio::spawn(receiver.within(Duration::from_secs(1000)).recv());
            for _ in 0..3 {
                tokio::time::sleep(Duration::from_millis(20)).await;
                let (start, timeout) = (Instant::now(), Duration::from_millis(30));
                assert_eq!(
                    receiver.within(timeout).recv().await.unwrap_err().cause,
                    Cause::TimedOut
                );
                assert!(start.elapsed() >= timeout);
            }
        });
    });
}

#[test]
fn a_page_goes_round_the_ranks_and_is_never_copied() {
    let ends = threads(Geometry::new(3), |ep| {
        on_tokio(ep, 0, async |ep, router| {
            let (sender, next) = (router.sender(&PAGES).unwrap(), ep.rank().next(3));
            let mut own = Box::leak(Box::new([0; 4096]));
            let address = own.as_ptr().addr();
            for _ in 0..3 {
                own[ep.rank().index()] += 1;
                sender.send(next, own).await.unwrap();
                own = router.receiver(&PAGES).unwrap().recv().await.unwrap().0;
            }
            router.close().await;
            (own.as_ptr().addr() == address, own[..4] == [1, 1, 1, 0])
        })
    });
    assert_eq!(ends, [(true, true); 3]);
}

#[test]
fn a_page_is_given_back_between_processes_though_their_addresses_look_alike() {
    let job = Job::new(Geometry::scc(2)).unwrap();
    let try_to_send = |rank: Rank| {
        on_tokio(&mut job.attach(rank).unwrap(), 0, async |_, router| {
            let sent =
                router.sender(&PAGES).unwrap().send(rank.next(2), Box::leak(Box::new([7; 4096])));
            let failed = sent.await.unwrap_err();
            assert_eq!((failed.error.cause, failed.message[0]), (Cause::OtherAddressSpace, 7));
            router.close().await;
        });
    };
    // The child then inherits whatever names the parent's address space.
    threads(Geometry::new(1), |ep| mpb::Interruptible::address_space(ep.port()).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| try_to_send(Rank(0)));
        fork::in_child(Rank(1), try_to_send);
    });
}
