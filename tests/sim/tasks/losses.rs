//! Waits that end without their message, and what each side is told.

use embassy_futures::join::join;
use mpb::Port;
use mpb::calls::{Function, Functions};
use mpb::sim::{Event, STEP};

use super::*;
use crate::AGES;

const MS: Duration = Duration::from_millis(1);

#[test]
fn a_blocking_send_is_received_exactly_if_it_says_ok() {
    let mut failures = 0;
    for sim in tight_and_roomy(2, 3) {
        let run = sim.run(|ep| {
            with_idle_router(ep, |ep, router| {
                let (core, mut numbers) = (ep.port().clone(), Vec::new());
                if ep.rank() == B {
                    let receiver = router.receiver(&TEXTS).unwrap().within(AGES);
                    while let Ok((got, _)) = receiver.recv_blocking() {
                        numbers.push((0..40).find(|&it| got == text(it, 290)).unwrap());
                        core.pause(STEP * core.random(..3000) as u32);
                    }
                    return numbers;
                }
                for number in 0..40 {
                    let sender = router.sender(&TEXTS).unwrap();
                    let sender = sender.within(STEP * core.random(..3000) as u32);
                    match sender.send_blocking(B, text(number, 290)) {
                        Ok(()) => numbers.push(number),
                        Err(failed) => assert_eq!(
                            (failed.error.cause, failed.message),
                            (Cause::TimedOut, text(number, 290))
                        ),
                    }
                }
                router.flush_blocking(None).unwrap();
                numbers
            })
        });
        assert_eq!(run.results[0], run.results[1]);
        failures += 40 - run.results[0].as_ref().unwrap().len();
    }
    assert!(failures > 50, "only {failures} sends timed out");
}

#[test]
fn a_blocking_send_that_times_out_halfway_says_so() {
    Sim::new(Geometry::scc(2).with_max_box_depth(2)).run(|ep| {
        with_idle_router(ep, |ep, router| {
            if ep.rank() == B {
                ep.port().pause(AGES);
                let first = router.receiver(&TEXTS).unwrap().recv_blocking();
                return assert_eq!(first, Ok((text(1, 290), A)));
            }
            let sender = router.sender(&TEXTS).unwrap();
            let late = sender.within(MS).send_blocking(B, text(0, 290));
            assert_eq!(named(late), Some(("texts", Some(B), Cause::TimedOut)));
            sender.send_blocking(B, text(1, 290)).unwrap();
        });
    });
}

#[test]
fn a_blocking_send_gives_its_message_back_when_the_peer_ends_and_keeps_the_depth() {
    for (event, cause) in [(Event::Kill(B), Cause::Gone), (Event::Restart(B), Cause::Restarted)] {
        Sim::new(Geometry::scc(2).with_max_box_depth(1)).with_event(AGES, event).run(|ep| {
            with_idle_router(ep, |ep, router| {
                if ep.rank() == B {
                    return ep.port().pause(AGES * 3);
                }
                let sender = router.sender(&TEXTS).unwrap();
                let failed = sender.send_blocking(B, text(0, 290)).unwrap_err();
                assert_eq!((failed.error.cause, failed.message), (cause, text(0, 290)));
                assert_eq!(router.flush_blocking(None), Ok(()));
                let room = (0..5).filter(|_| sender.try_send(B, text(1, 1)).is_ok()).count();
                assert_eq!(room, if cause == Cause::Gone { 0 } else { 2 });
            });
        });
    }
}

#[test]
fn a_flush_waits_to_hear_whether_the_receiver_takes_the_type() {
    const FLOATS: Channel<f32> = Channel::new("numbers");
    let theirs: [(Option<&Table>, _); 4] = [
        (Some(TABLE), None),
        (Some(&[FLOATS.entry()]), Some(Cause::Mismatch)),
        (Some(&[]), Some(Cause::Mismatch)),
        (None, Some(Cause::Gone)),
    ];
    for (sim, (table, cause)) in
        tight_and_roomy(2, 1).flat_map(|sim| theirs.map(|it| (sim.clone(), it)))
    {
        sim.run(|ep| {
            if ep.rank() == B {
                ep.port().pause(AGES);
                let mut storage = <mpb::storage!(TABLE, ranks = 4, tasks = 1)>::new();
                let router: Option<Router<'_>> =
                    table.map(|it| ep.take_router(LANE, it, &mut storage).unwrap());
                return router.iter().for_each(|it| {
                    ep.port().clone().block_on(it.run(ep.barrier_async())).unwrap()
                });
            }
            with_idle_router(ep, |ep, router| {
                let send = router.sender(&NUMBERS).unwrap().send(B, 1);
                let (sent, flushed) = ep.port().block_on(router.within(AGES * 2).run(send));
                assert_eq!(
                    (sent, named(flushed)),
                    (Ok(()), cause.map(|it| ("numbers", Some(B), it)))
                );
                _ = ep.barrier();
            });
        });
    }
}

#[test]
fn a_flush_tells_of_messages_that_a_failed_rank_never_read() {
    Sim::new(Geometry::new(2)).with_event(AGES, Event::Kill(B)).run(|ep| {
        with_router(ep, async |ep, router| {
            let sender = router.sender(&NUMBERS).unwrap();
            sender.ready(ep.rank().next(2)).await.unwrap();
            sender.send(B, 1).await.unwrap();
            sleep(router, AGES * 2).await;
            assert_eq!(named(router.flush().await), Some(("numbers", Some(B), Cause::Gone)));
        });
    });
}

#[test]
fn a_run_a_flush_and_a_close_end_at_their_deadline_and_lose_nothing() {
    Sim::new(Geometry::scc(2).with_max_box_depth(1)).run(|ep| {
        with_idle_router(ep, |ep, router| {
            let core = ep.port();
            if ep.rank() == B {
                core.pause(AGES);
                assert_eq!(router.receiver(&TEXTS).unwrap().recv_blocking(), Ok((text(0, 290), A)));
                return router.close_blocking(None).unwrap();
            }
            let (start, timed_out) = (core.now(), Some(("flush", None, Cause::TimedOut)));
            let body = async {
                sleep(router, 30 * MS).await;
                router.sender(&TEXTS).unwrap().send(B, text(0, 290)).await
            };
            let (sent, flushed) = core.block_on(router.within(10 * MS).run(body));
            assert_eq!(
                (sent, named(flushed), core.now().since(start).as_millis()),
                (Ok(()), timed_out, 40)
            );
            assert_eq!(named(core.block_on(router.until(start + 50 * MS).flush())), timed_out);
            assert!(matches!(
                core.block_on(router.within(MS).close()),
                Err(mpb::Error::TimedOut(_))
            ));
            assert_eq!(core.block_on(router.within(AGES * 2).close()), Ok(()));
        });
    });
}

#[test]
fn a_flush_by_a_rank_that_has_left_fails() {
    Sim::new(Geometry::new(1)).run(|ep| {
        with_router(ep, async |ep, router| {
            ep.leave().unwrap();
            assert_eq!(named(router.flush().await), Some(("flush", None, Cause::Detached)));
        });
    });
}

#[test]
fn no_news_of_a_peer_displaces_other_news() {
    const FLOATS: Channel<f32> = Channel::new("numbers");
    for disagrees in [false, true] {
        let sim = Sim::new(Geometry::new(2)).with_event(AGES, Event::Restart(B));
        sim.with_event(AGES * 2, Event::Kill(B)).run(|ep| {
            let life = ep.port().restarts();
            if ep.rank() == B {
                let mut storage = <mpb::storage!(TABLE, ranks = 2, tasks = 1)>::new();
                let table = if disagrees && life > 0 { &[FLOATS.entry()] } else { TABLE };
                let router = ep.take_router(LANE, table, &mut storage).unwrap();
                _ = router.sender(&NUMBERS).map(|it| it.send_blocking(A, 100 * life));
                _ = router.sender(&FLOATS).map(|it| it.send_blocking(A, 0.0));
                return ep.port().pause(AGES * 5);
            }
            with_router(ep, async |_, router| {
                // A service has no news of a restart, which would end a `sleep` early.
                _ = router.server(&DOUBLE).unwrap().within(AGES * 3).next().await;
                let receiver = router.receiver(&NUMBERS).unwrap();
                let heard =
                    [(); 4].map(|()| receiver.try_recv().map(|it| it.0).map_err(|it| it.cause));
                let second = if disagrees { Err(Cause::Mismatch) } else { Ok(100) };
                assert_eq!(
                    heard,
                    [Err(Cause::Restarted), second, Err(Cause::Gone), Err(Cause::WouldBlock)]
                );
            });
        });
    }
}

#[test]
fn every_form_of_receive_ends_once_all_other_ranks_have() {
    for (sim, form) in
        tight_and_roomy(3, 1).flat_map(|sim| (0..5).map(move |form| (sim.clone(), form)))
    {
        sim.run(|ep| {
            with_idle_router(ep, |ep, router| {
                let core = ep.port();
                core.pause(AGES * ep.rank().0.into());
                router.sender(&NUMBERS).unwrap().send_blocking(A, 1).unwrap();
                if ep.rank() != A {
                    return;
                }
                let (receiver, server) =
                    (router.receiver(&NUMBERS).unwrap(), router.server(&DOUBLE).unwrap());
                let gone = |name| Some((name, None, Cause::Gone));
                match form {
                    0 => {
                        (0..3).for_each(|_| _ = receiver.recv_blocking().unwrap());
                        assert_eq!(named(receiver.recv_blocking()), gone("numbers"));
                    }
                    1 => assert_eq!(core.block_on(router.run(receiver.count())), 3),
                    2 => {
                        let all =
                            core.block_on(router.run(spawn_all((0..5).map(|_| receiver.recv()))));
                        assert_eq!(
                            all.into_iter().filter(|&it| named(it) == gone("numbers")).count(),
                            2
                        );
                    }
                    3 => assert_eq!(named(server.next_blocking()), gone("double")),
                    _ => assert_eq!(named(server.within(AGES * 5).next_blocking()), gone("double")),
                }
            });
        });
    }
}

#[test]
fn a_rank_that_is_left_alone_still_hears_its_own_tasks() {
    Sim::new(Geometry::new(2)).run(|ep| {
        if ep.rank() == B {
            return;
        }
        with_router(ep, async |ep, router| {
            let (sender, receiver) =
                (router.sender(&NUMBERS).unwrap(), router.receiver(&NUMBERS).unwrap());
            let later = async {
                sleep(router, AGES).await;
                sender.send(A, 1).await.unwrap();
            };
            assert_eq!(join(receiver.recv(), later).await.0, Ok((1, A)));
            // The router knows nothing of this timer, but the channel has proved to be this rank's own.
            let later = async {
                _ = ep.within(AGES).recv_async(A.on(Lane(1)), &mut ()).await;
                sender.send(A, 2).await.unwrap();
            };
            assert_eq!(join(receiver.recv(), later).await.0, Ok((2, A)));
        });
    });
}

#[test]
fn a_server_can_ask_which_callers_have_given_up() {
    for sim in tight_and_roomy(2, 2) {
        sim.with_event(AGES * 4, Event::Kill(A)).run(|ep| {
            with_router(ep, async |ep, router| {
                if ep.rank() == A {
                    let client = router.client(&DOUBLE).unwrap();
                    let dropped =
                        embassy_futures::select::select(client.call(B, 1), sleep(router, AGES * 2));
                    join(client.within(AGES).call(B, 0), join(dropped, client.call(B, 2)))
                        .await
                        .0
                        .unwrap_err();
                }
                let (server, mut held) = (router.server(&DOUBLE).unwrap(), Vec::new());
                for _ in 0..3 {
                    held.push(server.next().await.unwrap().1);
                }
                for (pause, abandoned) in [(1, 0), (2, 1), (2, 2), (4, 3)] {
                    ep.port().pause(AGES * pause / 2);
                    assert!(
                        held.iter().map(|it| it.is_abandoned()).eq((0..3).map(|it| it < abandoned))
                    );
                }
            });
        });
    }
}

#[test]
fn a_refusal_by_the_former_holder_of_a_lane_arrives_and_ends_no_flush_of_a_reply() {
    static NOTHING: Function<()> = Function::new(|_, ()| ());
    static FUNCTIONS: &Functions = &[&NOTHING];
    Sim::new(Geometry::scc(2).with_max_box_depth(4)).run(|ep| {
        let (core, functions) = (ep.port().clone(), if ep.rank() == A { FUNCTIONS } else { &[] });
        let calls = ep.take_calls::<2>(LANE, functions).unwrap();
        if ep.rank() == A {
            // The refusal is read only once the router has the lane.
            core.after(AGES / 2, Event::Stall(A, AGES));
            calls.call(B, &NOTHING, ()).unwrap_err();
        } else {
            core.pause(AGES);
            calls.poll();
        }
        ep.give_back(calls).unwrap();
        with_idle_router(ep, |ep, router| {
            if ep.rank() == B {
                core.pause(AGES);
                let mut call = Task::waiting(router.client(&ECHO).unwrap().call(A, text(0, 1)));
                core.pause(AGES * 3);
                return assert_eq!(core.block_on(call.0.as_mut()), Ok(text(0, 290)));
            }
            let (_, responder) = router.server(&ECHO).unwrap().next_blocking().unwrap();
            responder.reply(text(0, 290)).unwrap();
            let flushed = router.flush_blocking(Some(core.now() + AGES));
            assert_eq!(named(flushed), Some(("flush", None, Cause::TimedOut)));
            router.flush_blocking(None).unwrap();
        });
    });
}

/// A panic in a destructor, as an underflow is, would abort the process.
#[test]
fn a_rank_can_be_killed_at_any_step_of_a_wait() {
    static NOTHING: Function<()> = Function::new(|_, ()| ());
    static FUNCTIONS: &Functions = &[&NOTHING];
    /// Calls its second argument just before it waits.
    type Wait = fn(&mut Endpoint<Simulated>, &dyn Fn());
    let waits: [Wait; 9] = [
        |ep, arm| {
            let calls = ep.take_calls::<2>(LANE, FUNCTIONS).unwrap();
            arm();
            calls.serving(|| _ = calls.call(B, &NOTHING, ()));
        },
        |ep, arm| {
            let calls = ep.take_calls::<2>(LANE, FUNCTIONS).unwrap();
            _ = (arm(), calls.call(B, &NOTHING, ()));
        },
        |ep, arm| _ = (arm(), ep.recv(B, &mut ())),
        |ep, arm| _ = (arm(), ep.take_receiver(B).unwrap().recv(&mut ())),
        |ep, arm| _ = (arm(), ep.share().handle().recv(B, &mut ())),
        |ep, arm| {
            with_idle_router(ep, |_, it| {
                _ = (arm(), it.receiver(&NUMBERS).unwrap().recv_blocking())
            })
        },
        |ep, arm| {
            with_idle_router(ep, |_, it| {
                _ = (arm(), it.sender(&TEXTS).unwrap().send_blocking(B, text(0, 290)))
            });
        },
        |ep, arm| with_idle_router(ep, |_, it| _ = (arm(), it.close_blocking(None))),
        |ep, arm| {
            with_router(ep, async |_, router| {
                arm();
                let client = router.client(&DOUBLE).unwrap();
                let serve =
                    async { router.server(&DOUBLE).unwrap().next().await.unwrap().1.reply(0) };
                _ = join(join(client.call(B, 0), client.call(A, 0)), serve).await;
            });
        },
    ];
    for (wait, steps) in waits.iter().flat_map(|wait| (0..250).map(move |steps| (wait, steps))) {
        let run = Sim::new(Geometry::scc(2).with_max_box_depth(2)).run(|ep| {
            let core = ep.port().clone();
            core.pause(MS + AGES * u32::from(ep.rank().0));
            if ep.rank() == A {
                wait(ep, &|| core.after(STEP * steps, Event::Kill(A)));
            }
        });
        assert_eq!(run.results, [None, Some(())]);
    }
}
