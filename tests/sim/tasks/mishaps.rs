//! Peers that die, restart, come late or make no sense, and tasks that are cancelled meanwhile.

use std::cell::RefCell;

use embassy_futures::join::{join, join3};
use embassy_futures::select::{Either, select};
use mpb::sim::{Event, STEP};
use mpb::{RankSet, Tag};

use super::*;
use crate::AGES;

/// What ends a peer, and what its callers hear.
type End = (fn(Rank) -> Event, Cause);

const ENDS: [End; 2] = [(Event::Kill, Cause::Gone), (Event::Restart, Cause::Restarted)];

#[test]
fn a_server_that_dies_or_restarts_fails_each_pending_call_by_name() {
    for (sim, (event, cause)) in
        tight_and_roomy(2, 2).flat_map(|sim| ENDS.map(|it| (sim.clone(), it)))
    {
        sim.with_event(AGES, event(B)).run(|ep| {
            with_router(ep, async |ep, router| {
                if ep.rank() == B {
                    let (number, responder) = router.server(&DOUBLE).unwrap().next().await.unwrap();
                    if ep.port().restarts() == 0 {
                        sleep(router, AGES * 5).await;
                    }
                    return responder.reply(2 * u64::from(number)).unwrap();
                }
                // Four have places, and the others wait for one.
                let client = router.client(&DOUBLE).unwrap();
                let failures =
                    spawn_all((0..7).map(async |it| named(client.call(B, it).await))).await;
                assert_eq!(failures, [Some(("double", Some(B), cause)); 7]);
                let again = client.call(B, 21).await.map_err(|error| error.cause);
                assert_eq!(again, if cause == Cause::Gone { Err(cause) } else { Ok(42) });
            });
        });
    }
}

#[test]
fn each_end_of_a_channel_hears_once_of_what_a_peer_has_lost() {
    for (sim, (event, cause)) in
        tight_and_roomy(2, 2).flat_map(|sim| ENDS.map(|it| (sim.clone(), it)))
    {
        sim.with_event(AGES, event(B)).run(|ep| {
            with_router(ep, async |ep, router| {
                let (sender, receiver) =
                    (router.sender(&NUMBERS).unwrap(), router.receiver(&NUMBERS).unwrap());
                if ep.rank() == B {
                    sender.send(A, ep.port().restarts()).await.unwrap();
                    if ep.port().restarts() > 0 {
                        return assert_eq!(receiver.recv().await, Ok((8, A)));
                    }
                    router.flush().await.unwrap();
                    return ep.port().pause(AGES * 5);
                }
                assert_eq!(receiver.recv().await, Ok((0, B)));
                sleep(router, AGES / 2).await;
                sender.send(B, 7).await.unwrap();
                router.sender(&TEXTS).unwrap().send(B, text(0, 290)).await.unwrap();
                assert_eq!(named(receiver.recv().await), Some(("numbers", Some(B), cause)));
                assert_eq!(named(sender.send(B, 8).await), Some(("numbers", Some(B), cause)));
                assert_eq!(named(router.flush().await), Some(("texts", Some(B), cause)));
                assert_eq!(router.flush().await, Ok(()));
                if cause == Cause::Restarted {
                    sender.send(B, 8).await.unwrap();
                    assert_eq!(receiver.recv().await, Ok((1, B)));
                }
                assert_eq!(named(receiver.try_recv()).unwrap().2, Cause::WouldBlock);
            });
        });
    }
}

#[test]
fn a_rank_that_comes_late_is_waited_for_and_one_that_leaves_ends_its_tasks() {
    let geometry = Geometry::scc(2).with_max_box_depth(1);
    for sim in sims(geometry, 6) {
        let run = sim.boot(|core| {
            core.pause(AGES * u32::from(core.rank() == B));
            let mut ep = core.join(geometry).unwrap();
            with_router(&mut ep, async |ep, router| {
                if ep.rank() == A {
                    return assert_eq!(router.client(&DOUBLE).unwrap().call(B, 4).await, Ok(8));
                }
                router.server(&DOUBLE).unwrap().next().await.unwrap().1.reply(8).unwrap();
                let mut stream = router.receiver(&NUMBERS).unwrap();
                let leave = async {
                    sleep(router, AGES).await;
                    ep.leave().unwrap();
                };
                assert_eq!(join(spawn_all([stream.next()]), leave).await.0, [None]);
            });
        });
        run.unwrap();
    }
}

#[test]
fn a_peer_that_sends_anything_else_on_the_lane_is_named_and_stops_no_other() {
    for sim in tight_and_roomy(2, 30) {
        sim.run(|ep| {
            let core = ep.port().clone();
            if ep.rank() == B {
                for _ in 0..20 {
                    let tag = Tag((core.random(..10) << 12 | core.random(..6)) as u16);
                    let words = [(); 3].map(|()| core.random(..3) | core.random(..40) << 32);
                    let bytes = mpb::zerocopy::IntoBytes::as_bytes(&words);
                    _ = ep.within(AGES / 100).send(A, tag, &bytes[..core.random(..=24) as usize]);
                }
                _ = ep.within(AGES / 100).send(A, Tag(0), &());
                return core.pause(AGES * 2);
            }
            with_router(ep, async |_, router| {
                sleep(router, AGES).await;
                core.pause(AGES / 2);
                let (client, server) =
                    (router.client(&DOUBLE).unwrap(), router.server(&DOUBLE).unwrap());
                let (_, _, cause) = named(client.call(B, 1).await).unwrap();
                assert!(matches!(cause, Cause::Corrupt | Cause::Gone | Cause::Mismatch), "{cause}");
                let serve = async {
                    loop {
                        if let Ok((_, responder)) = server.next().await {
                            break responder.reply(2).unwrap();
                        }
                    }
                };
                assert_eq!(join(client.call(A, 1), serve).await.0, Ok(2));
            });
        });
    }
}

/// Tasks send and call, and are cancelled at random, while the last rank dies or restarts.
fn chaos(
    ep: &mut Endpoint<Simulated>,
    survivors: RankSet,
    sent: &RefCell<Vec<Vec<u32>>>,
) -> Vec<Vec<u32>> {
    let (me, core) = (ep.rank(), &ep.port().clone());
    let any_rank = || Rank(core.random(..4) as u8);
    let check = |error: TaskError| {
        let is_victims = error.rank.is_some_and(|rank| !survivors.contains(rank));
        assert!(is_victims && matches!(error.cause, Cause::Gone | Cause::Restarted), "{error}");
    };
    let mut received = vec![Vec::new(); 4];
    with_router(ep, async |_, router| {
        let a_while = || sleep(router, STEP * core.random(..3000) as u32);
        let work = spawn_all((0..5).map(async |task: u32| {
            for number in (0..8).map(|round| round * 5 + task) {
                let (to, request) = (any_rank(), text(number, core.random(..120) as usize));
                let call = router.client(&ECHO).unwrap().call(to, request.clone());
                match select(call, a_while()).await {
                    Either::First(Ok(reply)) => assert_eq!(reply, request),
                    Either::First(Err(error)) if error.cause != Cause::Unanswered => check(error),
                    _ => {}
                }
                match select(router.sender(&NUMBERS).unwrap().send(to, number), a_while()).await {
                    Either::First(Ok(())) => {
                        sent.borrow_mut()[to.index() * 4 + me.index()].push(number)
                    }
                    Either::First(Err(failed)) => check(failed.error),
                    Either::Second(()) => {}
                }
            }
            std::future::pending::<()>().await;
        }));
        let serve = spawn_all((0..3).map(async |_| {
            while let next = select(router.server(&ECHO).unwrap().next(), a_while()).await
                && mpb::Port::now(core).as_nanos() < AGES.as_nanos() as u64 / 50
            {
                if let Either::First(next) = next {
                    let (request, responder) = next.unwrap();
                    if select(a_while(), a_while()).await.is_first() {
                        responder.reply(request).unwrap();
                    }
                }
            }
        }));
        let receive = async {
            loop {
                let is_early = mpb::Port::now(core).as_nanos() < AGES.as_nanos() as u64 / 50;
                let recv = router.receiver(&NUMBERS).unwrap().recv();
                let got = if is_early {
                    select(recv, a_while()).await
                } else {
                    Either::First(recv.await)
                };
                match got {
                    Either::First(Ok((number, from))) => received[from.index()].push(number),
                    Either::First(Err(error)) => check(error),
                    Either::Second(()) => {}
                }
            }
        };
        let end = async {
            while mpb::Port::now(core).as_nanos() < AGES.as_nanos() as u64 {
                sleep(router, AGES).await;
            }
        };
        select(end, join3(work, serve, receive)).await;
    });
    received
}

#[test]
fn tasks_are_cancelled_at_random_while_a_rank_dies() {
    let (victim, survivors) = (Rank(3), RankSet::all(3));
    for sim in tight_and_roomy(4, 6) {
        let (mut rng, sent) =
            (fastrand::Rng::with_seed(sim.seed()), RefCell::new(vec![Vec::new(); 16]));
        let (time, event) =
            (AGES / 1000 + STEP * rng.u32(..40_000), ENDS[sim.seed() as usize % 2].0);
        let run = sim.with_event(time, event(victim)).run(|ep| chaos(ep, survivors, &sent));
        for (to, from) in
            survivors.iter().flat_map(|to| survivors.iter().map(move |from| (to, from)))
        {
            let received = &run.results[to.index()].as_ref().unwrap()[from.index()];
            assert_eq!(*received, sent.borrow()[to.index() * 4 + from.index()]);
        }
        assert!(sent.borrow().concat().len() > 50);
    }
}

#[test]
fn closing_waits_for_a_late_rank_that_has_messages_to_get() {
    let geometry = Geometry::scc(2);
    let run = Sim::new(geometry).boot(|core| {
        core.pause(AGES * u32::from(core.rank() == B));
        with_router(&mut core.join(geometry).unwrap(), async |ep, router| {
            if ep.rank() == A {
                router.sender(&NUMBERS).unwrap().try_send(B, 7).unwrap();
                router.close().await;
                return ep.leave().unwrap();
            }
            assert_eq!(router.receiver(&NUMBERS).unwrap().recv().await, Ok((7, A)));
            router.close().await;
        });
    });
    run.unwrap();
}

#[test]
fn a_sender_that_waits_for_room_or_for_a_greeting_hears_of_a_death() {
    for sim in tight_and_roomy(2, 1) {
        sim.with_event(AGES, Event::Kill(B)).run(|ep| {
            if ep.rank() == B {
                return ep.port().pause(AGES * 2);
            }
            with_router(ep, async |_, router| {
                let sender = router.sender(&NUMBERS).unwrap();
                (0..4).for_each(|number| sender.try_send(B, number).unwrap());
                let (sent, ready) =
                    join(spawn_all([sender.send(B, 4)]), spawn_all([sender.ready(B)])).await;
                assert_eq!(
                    [named(sent[0]), named(ready[0])],
                    [Some(("numbers", Some(B), Cause::Gone)); 2]
                );
            });
        });
    }
}
