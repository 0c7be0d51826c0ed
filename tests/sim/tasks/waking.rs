//! Who is woken, and when.

use embassy_futures::join::join;
use mpb::{Error, Interruptible, Source};

use super::*;
use crate::AGES;

#[test]
fn a_message_wakes_only_the_task_that_it_is_for() {
    Sim::new(Geometry::new(1)).run(|ep| {
        with_router(ep, async |_, router| {
            let mut readers =
                [(); 3].map(|()| Task::waiting(router.receiver(&NUMBERS).unwrap().recv()));
            let idle = Task::waiting(router.receiver(&TEXTS).unwrap().recv());
            let callers =
                [1, 2].map(|it| Task::waiting(router.client(&DOUBLE).unwrap().call(A, it)));
            let server = router.server(&DOUBLE).unwrap();
            let (_first, second) = (server.next().await.unwrap(), server.next().await.unwrap());
            second.1.reply(4).unwrap();
            router.sender(&NUMBERS).unwrap().send(A, 7).await.unwrap();
            while readers[0].wakes() == 0 {
                embassy_futures::yield_now().await;
            }
            assert_eq!(readers[0].poll(), Poll::Ready(Ok((7, A))));
            sleep(router, AGES).await;
            let wakes = (
                readers.each_ref().map(Task::wakes),
                idle.wakes(),
                callers.each_ref().map(Task::wakes),
            );
            assert_eq!(wakes, ([1, 0, 0], 0, [0, 1]));
        });
    });
}

#[test]
fn a_task_that_is_dropped_or_forgotten_when_woken_holds_up_no_other() {
    for (sim, forgets) in tight_and_roomy(1, 2).flat_map(|sim| [(sim.clone(), false), (sim, true)])
    {
        sim.run(|ep| {
            with_router(ep, async |_, router| {
                let receiver = router.receiver(&NUMBERS).unwrap();
                let first = Task::waiting(receiver.recv());
                let give_up = async {
                    router.sender(&NUMBERS).unwrap().send(A, 7).await.unwrap();
                    while first.wakes() == 0 {
                        embassy_futures::yield_now().await;
                    }
                    if forgets { std::mem::forget(first) } else { drop(first) }
                };
                let second = spawn_all([receiver.recv()]);
                assert_eq!(join(second, give_up).await.0, [Ok((7, A))]);
            });
        });
    }
}

#[test]
fn callers_get_their_places_in_turn() {
    Sim::new(Geometry::new(1)).run(|ep| {
        with_router(ep, async |_, router| {
            let (client, server) =
                (router.client(&DOUBLE).unwrap(), router.server(&DOUBLE).unwrap());
            let callers = spawn_all((0..12).map(async |task| {
                for _ in 0..3 {
                    client.call(A, task).await.unwrap();
                }
            }));
            let serve = async {
                for expected in (0..36).map(|turn| turn % 12) {
                    let (task, responder) = server.next().await.unwrap();
                    assert_eq!(task, expected);
                    responder.reply(0).unwrap();
                }
            };
            join(callers, serve).await;
        });
    });
}

#[test]
fn each_deadline_wakes_its_task_and_the_core_sleeps_between_them() {
    for sim in tight_and_roomy(2, 2) {
        let run = sim.with_step_limit(100_000).run(|ep| {
            let (core, start) = (ep.port().clone(), ep.now());
            let seconds = with_router(ep, async |_, router| {
                spawn_all([5, 1, 3, 2].map(async |seconds| {
                    sleep(router, AGES * seconds).await;
                    (seconds, mpb::Port::now(&core).since(start).as_secs() as u32)
                }))
                .await
            });
            assert_eq!(seconds, [1, 2, 3, 5].map(|it| (it, it)));
        });
        assert!(run.elapsed >= AGES * 5);
    }
}

#[test]
fn a_deadline_wakes_the_futures_of_an_endpoint_and_a_half() {
    Sim::new(Geometry::new(2)).with_step_limit(100_000).run(|ep| {
        let (core, other) = (ep.port().clone(), ep.rank().next(2));
        let mut half = ep.take_receiver(other.on(Lane(1))).unwrap();
        let late = Err(Error::TimedOut(Source::Rank(other)));
        assert_eq!(core.block_on(ep.within(AGES).recv_async(other, &mut ())), late);
        assert_eq!(core.block_on(half.within(AGES).recv_async(&mut ())), late);
        ep.barrier().unwrap();
    });
}

#[test]
fn futures_outlive_the_run_that_was_to_wake_them() {
    for sim in tight_and_roomy(1, 1) {
        sim.run(|ep| {
            let mut storage = <mpb::storage!(TABLE, ranks = 1, tasks = 2)>::new();
            let router = ep.take_router(LANE, TABLE, &mut storage).unwrap();
            let runner = Task::waiting(router.run_forever());
            let mut reader = Task::waiting(router.receiver(&TEXTS).unwrap().recv());
            drop(runner);
            assert_eq!(reader.wakes(), 1);
            router.sender(&TEXTS).unwrap().try_send(A, text(0, 200)).unwrap();
            assert_eq!(ep.port().block_on(reader.0.as_mut()), Ok((text(0, 200), A)));
        });
    }
}

#[test]
fn an_interrupt_handler_sends_to_a_task_whatever_that_is_doing() {
    for sim in tight_and_roomy(2, 5) {
        sim.run(|ep| {
            let mut storage = <mpb::storage!(TABLE, ranks = 2, tasks = 4)>::new();
            let (core, router) =
                (ep.port().clone(), ep.take_router(LANE, TABLE, &mut storage).unwrap());
            let (me, sender, sent) =
                (ep.rank(), router.sender(&NUMBERS).unwrap(), AtomicU32::new(0));
            let handler = || {
                if sent.load(Relaxed) < 20
                    && sender.try_send(me.next(2), sent.load(Relaxed)).is_ok()
                {
                    sent.fetch_add(1, Relaxed);
                }
            };
            let receive = async {
                let receiver = router.receiver(&NUMBERS).unwrap().within(AGES / 1000);
                let mut expected = 0;
                while expected < 20 || sent.load(Relaxed) < 20 {
                    mpb::Port::ring(&core, me);
                    if let Ok((number, _)) = receiver.recv().await {
                        assert_eq!(number, expected);
                        expected += 1;
                    }
                }
            };
            core.with_handler(&handler, || core.block_on(router.run(receive)));
        });
    }
}

#[test]
fn with_no_run_a_stream_that_has_lost_a_select_keeps_no_message_from_a_try() {
    Sim::new(Geometry::new(1)).run(|ep| {
        let mut storage = <mpb::storage!(TABLE, ranks = 1, tasks = 2)>::new();
        let router = ep.take_router(LANE, TABLE, &mut storage).unwrap();
        let mut receiver = router.receiver(&NUMBERS).unwrap();
        drop(Task::waiting(receiver.next()));
        router.sender(&NUMBERS).unwrap().try_send(A, 7).unwrap();
        assert_eq!((0..2).find_map(|_| receiver.try_recv().ok()), Some((7, A)));
    });
}

#[test]
fn a_task_that_waits_for_a_greeting_keeps_no_room_from_a_sender() {
    Sim::new(Geometry::new(2)).run(|ep| {
        if ep.rank() == B {
            return ep.port().pause(AGES);
        }
        with_router(ep, async |_, router| {
            let sender = router.sender(&NUMBERS).unwrap();
            let _ready = Task::waiting(sender.ready(B));
            (0..4).for_each(|number| sender.try_send(B, number).unwrap());
        });
    });
}

#[test]
fn a_deadline_wakes_a_task_that_began_to_wait_after_the_router_had_gone_to_sleep() {
    Sim::new(Geometry::new(1)).run(|ep| {
        let mut storage = <mpb::storage!(TABLE, ranks = 4, tasks = 2)>::new();
        let router = ep.take_router(LANE, TABLE, &mut storage).unwrap();
        let late = async {
            for _ in 0..20 {
                embassy_futures::yield_now().await;
            }
            sleep(&router, AGES).await;
        };
        let runner = spawn_all([async { _ = router.run_forever().await }]);
        ep.port().block_on(embassy_futures::select::select(runner, late));
    });
}

#[test]
fn a_greeting_wakes_the_task_that_waits_for_it() {
    for sim in tight_and_roomy(2, 1) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                let ready = router.sender(&NUMBERS).unwrap().ready(ep.rank().next(2));
                assert_eq!(spawn_all([ready]).await, [Ok(())]);
                ep.barrier_async().await.unwrap();
            });
        });
    }
}

/// No room comes back from a rank that leaves in good order, and a third keeps this one from being alone.
#[test]
fn a_rank_that_leaves_wakes_the_tasks_that_wait_for_its_room_or_its_greeting() {
    for sim in sims(Geometry::scc(3), 1) {
        sim.run(|ep| match ep.rank() {
            A => with_router(ep, async |ep, router| {
                let (sender, start) = (router.sender(&NUMBERS).unwrap(), ep.now());
                (0..4).for_each(|number| sender.try_send(B, number).unwrap());
                let ready = router.sender(&TEXTS).unwrap().ready(B);
                let (sent, ready) = join(spawn_all([sender.send(B, 4)]), spawn_all([ready])).await;
                assert_eq!(sent[0].as_ref().unwrap_err().error.cause, Cause::Gone);
                assert_eq!(named(ready[0]), Some(("texts", Some(B), Cause::Gone)));
                assert!(ep.now().since(start) < AGES * 2);
            }),
            B => (ep.port().pause(AGES), ep.leave().unwrap()).1,
            _ => ep.port().pause(AGES * 3),
        });
    }
}

/// A message rings only if all before it has had its credit, which the `run` has no cause to give.
#[test]
fn a_message_wakes_a_run_that_slept_while_a_try_took_the_one_before() {
    for sim in sims(Geometry::new(2), 1) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                let (core, start) = (ep.port(), ep.now());
                if ep.rank() == B {
                    for number in 0..2 {
                        core.pause(AGES * (number + 1));
                        router.sender(&NUMBERS).unwrap().try_send(A, number).unwrap();
                    }
                    return core.pause(AGES * 2);
                }
                for _ in 0..20 {
                    embassy_futures::yield_now().await;
                }
                core.pause(AGES * 2);
                let receiver = router.receiver(&NUMBERS).unwrap();
                assert_eq!(receiver.try_recv(), Ok((0, B)));
                assert_eq!(receiver.recv().await, Ok((1, B)));
                assert!(ep.now().since(start) < AGES * 4);
            });
        });
    }
}
