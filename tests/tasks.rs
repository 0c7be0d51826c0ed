//! Channels and services on tokio, with tasks that move between its threads.

#[path = "support/fork.rs"]
mod fork;

use std::panic::catch_unwind;
#[cfg(not(mpb_portable))]
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use mpb::hosted::{Hosted, Job, threads, threads_within};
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
    thread::scope(|scope| {
        scope.spawn(|| try_to_send(Rank(0)));
        fork::in_child(Rank(1), try_to_send);
    });
}

#[test]
fn sixteen_tasks_on_several_threads_each_send_once_they_are_ready() {
    threads(Geometry::scc(2), |ep| {
        on_tokio(ep, 3, async |ep, router| {
            let (sender, receiver) =
                (router.sender(&NUMBERS).unwrap(), router.receiver(&NUMBERS).unwrap());
            let other = ep.rank().next(2);
            let senders = JoinSet::from_iter((0..16).map(|task| async move {
                for _ in 0..1000 {
                    sender.ready(other).await.unwrap();
                    if sender.try_send(other, 1 << task).is_ok() {
                        return;
                    }
                }
                panic!("task {task} was ready 1,000 times in vain");
            }));
            let receive = async {
                let mut all = 0;
                while all != 0xffff {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    all += receiver.recv().await.unwrap().0;
                }
            };
            embassy_futures::join::join(senders.join_all(), receive).await;
            ep.barrier_async().await.unwrap();
        });
    });
}

#[test]
fn a_channel_carries_an_array_of_a_quarter_of_a_mebibyte() {
    const LONG: Channel<[u8; 262144]> = Channel::new("long").with_depth(1);
    const TABLE: &Table = &[LONG.entry()];
    let message = || std::array::from_fn(|index| (index % 251) as u8);
    let program = |ep: &mut Endpoint<Hosted>| {
        let mut storage = Box::new(<mpb::storage!(TABLE, ranks = 1, tasks = 1)>::new());
        let router = ep.take_router(Lane(0), TABLE, &mut *storage).unwrap();
        router.sender(&LONG).unwrap().try_send(Rank(0), message()).unwrap();
        assert!(router.receiver(&LONG).unwrap().recv_blocking().unwrap().0 == message());
    };
    // An unoptimised build keeps many copies of a message on the stack.
    thread::scope(|scope| {
        let run = || program(&mut Job::new(Geometry::new(1)).unwrap().attach(Rank(0)).unwrap());
        thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, run).unwrap();
    });
}

/// Several times as long as a deadlock takes to be reported.
const A_WHILE: Duration = Duration::from_millis(400);

/// Why a job of two ranks has failed, if it has.
fn failure(
    timeout: Duration,
    program: impl Fn(&mpb::tasks::Router<'_, Hosted, 2>) + Sync,
) -> Option<String> {
    let job = std::panic::AssertUnwindSafe(|| {
        threads_within(timeout, Geometry::new(2), |ep| {
            let mut storage = <mpb::storage!(TABLE, ranks = 2, tasks = 4)>::new();
            program(&ep.take_router(Lane(0), TABLE, &mut storage).unwrap());
        })
    });
    catch_unwind(job).err().map(|payload| *payload.downcast().unwrap())
}

/// The job has a process to itself, as the threads of other tests might yet wake it.
#[test]
#[cfg(not(mpb_portable))]
fn a_deadlock_among_tasks_is_reported() {
    fork::in_child((), |()| {
        for form in 0..3 {
            let report = failure(A_WHILE * 30, |router| {
                let receiver = router.receiver(&NUMBERS).unwrap();
                let tokio = || Builder::new_multi_thread().worker_threads(2).enable_time().build();
                _ = match form {
                    0 => receiver.recv_blocking(),
                    1 => pollster::block_on(router.run(receiver.recv())),
                    _ => tokio().unwrap().block_on(router.run(receiver.recv())),
                };
            });
            let expected = "deadlock: every rank that is left waits, and none can go on
  ranks 0-1 wait in tasks or threads for any rank";
            assert_eq!(report.as_deref(), Some(expected), "form {form}");
        }
    });
}

#[test]
fn no_deadlock_is_reported_while_a_thread_or_a_timer_may_wake_a_rank() {
    let pass_on = |router: &mpb::tasks::Router<'_, Hosted, 2>| {
        router.sender(&NUMBERS).unwrap().send_blocking(router.rank().next(2), 1).unwrap();
    };
    fork::in_child((), |()| {
        let with_thread = failure(A_WHILE * 30, |router| {
            thread::scope(|scope| {
                scope.spawn(|| (thread::sleep(A_WHILE), pass_on(router)));
                router.receiver(&NUMBERS).unwrap().recv_blocking().unwrap();
            });
        });
        let with_timer = failure(A_WHILE * 30, |router| {
            let runtime = Builder::new_current_thread().enable_time().build().unwrap();
            runtime.block_on(router.run(async { tokio::time::sleep(A_WHILE).await }));
        });
        // This thread is older than the job, and uses a router that it is handed.
        let (give, given) = mpsc::channel::<&'static Router>();
        thread::spawn(move || {
            let router = given.recv().unwrap();
            thread::sleep(A_WHILE);
            router.sender(&NUMBERS).unwrap().send_blocking(Rank(0), 1).unwrap();
        });
        threads(Geometry::new(1), |ep| {
            on_tokio(ep, 0, async |_, router| {
                give.send(router).unwrap();
                router.receiver(&NUMBERS).unwrap().recv_blocking().unwrap();
            });
        });
        assert_eq!((with_thread, with_timer), (None, None));
    });
}

#[test]
fn a_timeout_says_when_all_ranks_wait_though_a_thread_is_awake() {
    let (_stop, stopped) = mpsc::channel::<()>();
    thread::spawn(move || stopped.recv_timeout(A_WHILE * 100));
    let report =
        failure(A_WHILE * 2, |router| _ = router.receiver(&NUMBERS).unwrap().recv_blocking());
    let report = report.unwrap();
    assert!(report.starts_with("timed out") && report.ends_with("may be a deadlock"), "{report}");
}

#[test]
#[cfg(not(mpb_portable))]
fn a_deadlock_in_another_process_is_reported_unless_a_signal_handler_may_end_it() {
    extern "C" fn handler(_: i32) {}
    for has_handler in [false, true] {
        let job = &Job::with_heap(Geometry::new(1), 4).unwrap();
        let wait = |()| {
            if has_handler {
                #[expect(unsafe_code)]
                // SAFETY: the handler does nothing.
                unsafe {
                    libc::signal(libc::SIGUSR1, handler as extern "C" fn(i32) as usize)
                };
            }
            let mut storage = <mpb::storage!(TABLE, ranks = 1, tasks = 1)>::new();
            let mut ep = job.attach(Rank(0)).unwrap();
            let router = ep.take_router(Lane(0), TABLE, &mut storage).unwrap();
            job.heap()[0].store(1, SeqCst);
            router.receiver(&NUMBERS).unwrap().recv_blocking().unwrap_err();
        };
        thread::scope(|scope| {
            scope.spawn(|| fork::in_child((), wait));
            let (mut watch, pause) = (job.watch(), A_WHILE / 10);
            let looks = if has_handler { 10 } else { 500 };
            let has_begun = || job.heap()[0].load(SeqCst) == 1;
            assert!((0..500).any(|_| (thread::sleep(pause), has_begun()).1));
            let report = (0..looks).find_map(|_| (thread::sleep(pause), watch.check()).1);
            job.mark(Rank(0), mpb::Exit::Failed);
            assert_eq!(report.is_none(), has_handler);
        });
    }
}

/// As when `main` returns an error: the drop leaves, and the launcher then marks the failure.
#[test]
fn a_rank_that_leaves_and_then_fails_is_reported_as_failed() {
    use mpb::hotplug::{Change, View};

    let job = Job::new(Geometry::new(3)).unwrap();
    let [mut a, mut b, _c] = [0, 1, 2].map(|rank| job.join(Rank(rank)).unwrap());
    let (mut view, mut storage) =
        (View::new(), <mpb::storage!(TABLE, ranks = 3, tasks = 1)>::new());
    _ = (a.present(), b.present());
    while a.try_next_change(&mut view).is_ok() {}
    let router = a.take_router(Lane(0), TABLE, &mut storage).unwrap();
    let cause = || router.receiver(&NUMBERS).unwrap().try_recv().unwrap_err().cause;
    drop(b);
    assert_eq!(
        (cause(), a.try_next_change(&mut view)),
        (Cause::WouldBlock, Ok(Change::Left(Rank(1))))
    );
    job.mark(Rank(1), mpb::Exit::Failed);
    assert_eq!((cause(), a.try_next_change(&mut view)), (Cause::Gone, Ok(Change::Failed(Rank(1)))));
    assert_eq!(
        (cause(), a.try_next_change(&mut view)),
        (Cause::WouldBlock, Err(mpb::Error::WouldBlock))
    );
}
