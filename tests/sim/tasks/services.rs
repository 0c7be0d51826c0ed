//! Calls and their replies.

use embassy_futures::select::select;

use super::*;
use crate::AGES;

async fn serve_doubles(router: &Router<'_>) {
    while let Ok((number, responder)) = router.server(&DOUBLE).unwrap().next().await {
        responder.reply(2 * u64::from(number)).unwrap();
    }
}

#[test]
fn floods_in_all_directions_finish_while_each_server_calls_another() {
    for sim in tight_and_roomy(3, 3) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                let (me, echo) = (ep.rank(), router.client(&ECHO).unwrap());
                let serve_echoes = spawn_all((0..2).map(async |_| {
                    while let Ok((request, responder)) = router.server(&ECHO).unwrap().next().await
                    {
                        let len = router
                            .client(&DOUBLE)
                            .unwrap()
                            .call(responder.caller(), request.len() as u32);
                        assert_eq!(len.await, Ok(2 * request.len() as u64));
                        responder.reply(request).unwrap();
                    }
                }));
                let flood = async {
                    spawn_all((0..18).map(async |task| {
                        let request = text(task + 100 * u32::from(me.0), 7 * task as usize);
                        assert_eq!(
                            echo.call(Rank(task as u8 % 3), request.clone()).await,
                            Ok(request)
                        );
                    }))
                    .await;
                    ep.barrier_async().await.unwrap();
                };
                assert!(
                    select(flood, select(serve_echoes, serve_doubles(router))).await.is_first()
                );
            });
        });
    }
}

#[test]
fn replies_come_in_the_order_that_the_server_chooses() {
    for sim in tight_and_roomy(2, 2) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                if ep.rank() == A {
                    let calls =
                        (0..4).map(|number| router.client(&DOUBLE).unwrap().call(B, number));
                    return assert_eq!(spawn_all(calls).await, [6, 4, 2, 0].map(Ok));
                }
                let requests =
                    spawn_all((0..4).map(|_| router.server(&DOUBLE).unwrap().next())).await;
                for (number, responder) in requests.into_iter().rev().map(Result::unwrap) {
                    responder.reply(2 * u64::from(number)).unwrap();
                }
            });
        });
    }
}

#[test]
fn a_call_that_is_given_up_frees_its_place_and_its_reply_reaches_no_other() {
    for sim in tight_and_roomy(2, 4) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                if ep.rank() == A {
                    let client = router.client(&DOUBLE).unwrap();
                    for number in 0..10 {
                        let late = client.within(AGES).call(B, number).await;
                        assert_eq!(named(late), Some(("double", Some(B), Cause::TimedOut)));
                    }
                    // The server's late replies cross these on their way.
                    ep.barrier().unwrap();
                    let calls = (10..14).map(async |number| {
                        assert_eq!(client.call(B, number).await, Ok(2 * u64::from(number)))
                    });
                    spawn_all(calls).await;
                    return;
                }
                let (server, mut held) = (router.server(&DOUBLE).unwrap(), Vec::new());
                for _ in 0..10 {
                    held.push(server.next().await.unwrap().1);
                }
                ep.barrier().unwrap();
                let early = held.split_off(8);
                early.into_iter().for_each(|responder| responder.reply(999).unwrap());
                let requests = spawn_all((0..4).map(|_| server.next())).await;
                held.into_iter().for_each(|responder| responder.reply(999).unwrap());
                for (number, responder) in requests.into_iter().map(Result::unwrap) {
                    responder.reply(2 * u64::from(number)).unwrap();
                }
            });
        });
    }
}

#[test]
fn a_run_does_not_wait_to_send_replies_that_nobody_wants() {
    for sim in tight_and_roomy(2, 3) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                if ep.rank() == A {
                    assert!(
                        router
                            .client(&ECHO)
                            .unwrap()
                            .within(AGES)
                            .call(B, text(0, 1))
                            .await
                            .is_err()
                    );
                } else {
                    let (_, responder) = router.server(&ECHO).unwrap().next().await.unwrap();
                    sleep(router, AGES * u32::from(sim.seed() % 2 == 0) * 2 + AGES / 2).await;
                    ep.port().pause(AGES);
                    responder.reply(text(0, 290)).unwrap();
                }
            });
            ep.barrier().unwrap();
        });
    }
}

#[test]
fn a_request_that_is_dropped_or_cannot_be_answered_fails_its_call() {
    for sim in tight_and_roomy(2, 1) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                let too_large = Cause::TooLarge { max: 300 };
                if ep.rank() == A {
                    for cause in [Cause::Unanswered, Cause::Unanswered, too_large] {
                        let reply = router.client(&ECHO).unwrap().call(B, text(0, 1)).await;
                        assert_eq!(named(reply), Some(("echo", Some(B), cause)));
                    }
                    return;
                }
                let next = async || router.server(&ECHO).unwrap().next().await.unwrap().1;
                drop(next().await);
                let responder = std::panic::AssertUnwindSafe(next().await);
                let panics = move || {
                    let _held = responder;
                    std::panic::resume_unwind(Box::new(()))
                };
                std::panic::catch_unwind(panics).unwrap_err();
                assert_eq!(
                    named(next().await.reply(text(0, 400))),
                    Some(("echo", Some(A), too_large))
                );
            });
        });
    }
}
