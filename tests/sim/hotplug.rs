//! Ranks that join without waiting, leave and return.

use std::cell::Cell;
use std::time::Duration;

use mpb::hotplug::{Change, View};
use mpb::sim::{Core, Event, STEP, Sim};
use mpb::{Error, ErrorKind, Geometry, Lane, LayoutField, Rank, RankSet, Tag};

use crate::{AGES, sims};

#[path = "../../examples/hotplug/program.rs"]
mod example;

const A: Rank = Rank(0);
const B: Rank = Rank(1);
const C: Rank = Rank(2);

fn boot<T>(sim: &Sim, program: impl Fn(&Core) -> T) -> Vec<Option<T>> {
    sim.boot(program).unwrap_or_else(|failure| panic!("{failure}")).results
}

/// Stands for a core that does not exist.
fn never_come(core: &Core) {
    core.after(Duration::ZERO, Event::Crash(core.rank()));
    core.pause(AGES);
}

fn dawdle(core: &Core) {
    core.pause(STEP * core.random(..400) as u32);
}

#[test]
fn the_example_accounts_for_every_job_where_some_ranks_never_come() {
    for (geometry, seeds) in [(Geometry::scc(6), 30), (Geometry::scc(48), 1), (Geometry::new(5), 3)]
    {
        for sim in sims(geometry, seeds) {
            let results = boot(&sim, |core| {
                if core.rank().0 > 3 {
                    never_come(core);
                }
                dawdle(core);
                example::run(&mut core.join(geometry).unwrap(), 3, || dawdle(core)).unwrap()
            });
            assert_eq!(results[0], Some(Some(example::Account { done: 60, dealt_again: 9 })));
        }
    }
}

#[test]
fn a_peer_that_has_not_come_is_not_yet() {
    const GEOMETRY: Geometry = Geometry::scc(2).with_user_lanes(2);
    for sim in sims(GEOMETRY, 12) {
        boot(&sim, |core| {
            core.pause(AGES * core.rank().0.into());
            let mut ep = core.join(GEOMETRY).unwrap();
            if core.rank() == B {
                assert_eq!(ep.recv_value::<u8>(A.on(Lane(1))).unwrap().0, 1);
                return assert_eq!(ep.recv_value::<u8>(A).unwrap().0, 2);
            }
            assert_eq!(
                (ep.present(), ep.try_send(B, Tag(0), &0u8)),
                (A.into(), Err(Error::WouldBlock))
            );
            let timeout = ep.within(AGES / 2).recv(B, &mut ()).unwrap_err();
            assert_eq!(timeout.kind(), ErrorKind::NotYet);
            // Its coming is no restart, to a half or to the endpoint.
            assert_eq!(ep.take_sender(B.on(Lane(1))).unwrap().send(Tag(0), &1u8), Ok(()));
            assert_eq!(ep.send_sync(B, Tag(0), &2u8), Ok(()));
        });
    }
}

#[test]
fn a_rank_leaves_and_returns_again_and_again_while_its_peer_is_busy() {
    for sim in sims(Geometry::scc(2), 9) {
        sim.run(|ep| {
            let mut view = View::new();
            assert_eq!(ep.next_change(&mut view), Ok(Change::Joined(ep.rank().next(2))));
            if ep.rank() == A {
                ep.port().pause(AGES);
                assert_eq!(ep.next_change(&mut view), Ok(Change::Left(B)));
                assert_eq!(ep.next_change(&mut view), Ok(Change::Joined(B)));
                assert_eq!(ep.try_next_change(&mut view), Err(Error::WouldBlock));
                assert_eq!(ep.recv(B, &mut ()), Err(Error::Restarted(B)));
                return assert_eq!(ep.recv_value::<u8>(B).unwrap().0, 7);
            }
            ep.port().pause(AGES / 10);
            let start = ep.now();
            for _ in 0..300 {
                ep.leave().unwrap();
                assert_eq!(ep.try_send(A, Tag(0), &0u8), Err(Error::Detached));
                assert_eq!(ep.present(), RankSet::EMPTY);
                ep.rejoin().unwrap();
                assert_eq!(ep.present(), RankSet::all(2));
                assert_eq!(ep.try_send(A, Tag(0), &0u8), Err(Error::WouldBlock));
            }
            assert!(ep.now().since(start) < AGES / 2, "it waited for its peer");
            assert_eq!(ep.next_change(&mut View::new()), Ok(Change::Joined(A)));
            ep.send_sync(A, Tag(0), &7u8).unwrap();
        });
    }
}

#[test]
fn a_view_hears_of_each_change_once_even_while_asleep() {
    const GEOMETRY: Geometry = Geometry::scc(3);
    for sim in sims(GEOMETRY, 9) {
        let results = boot(&sim.with_event(AGES * 4, Event::Kill(C)), |core| {
            core.pause(AGES * core.rank().0.into());
            let (mut ep, mut view) = (core.join(GEOMETRY).unwrap(), View::new());
            if core.rank() != A {
                // A call answers those that have come since.
                _ = ep.within(AGES * 2).recv(A, &mut ());
                core.pause(AGES * u32::from(core.rank() == C));
                ep.leave().unwrap();
            }
            let mut ep = ep.within(AGES * 10);
            std::iter::from_fn(|| ep.next_change(&mut view).ok()).collect::<Vec<_>>()
        });
        let expected = [Change::Joined(B), Change::Joined(C), Change::Left(B), Change::Failed(C)];
        assert_eq!(results[0].as_deref(), Some(&expected[..]));
    }
}

#[test]
fn attach_still_waits_for_all_and_meets_those_that_join() {
    const GEOMETRY: Geometry = Geometry::scc(3);
    for sim in sims(GEOMETRY, 12) {
        boot(&sim, |core| {
            core.pause(AGES * u32::from(core.rank() == C));
            dawdle(core);
            let mut ep = match core.rank() {
                A => core.attach(GEOMETRY, Duration::MAX).unwrap(),
                _ => core.join(GEOMETRY).unwrap(),
            };
            assert!(core.rank() != A || ep.now().as_nanos() >= AGES.as_nanos() as u64);
            assert_eq!(ep.allreduce_value(1u32, mpb::Sum), Ok(3));
        });
    }
}

#[test]
fn a_lock_has_one_holder_while_ranks_come_and_go() {
    const GEOMETRY: Geometry = Geometry::scc(5);
    for sim in sims(GEOMETRY, 24) {
        let (holder, finished) = (Cell::new(None), Cell::new(0));
        boot(&sim, |core| {
            if core.rank() == Rank(4) {
                never_come(core);
            }
            dawdle(core);
            let mut ep = core.join(GEOMETRY).unwrap();
            for _ in 0..4 {
                ep.lock(A).unwrap();
                assert_eq!(holder.replace(Some(core.rank())), None);
                dawdle(core);
                holder.set(None);
                ep.unlock(A).unwrap();
                if core.rank() != A && core.random(..2) == 0 {
                    ep.leave().unwrap();
                    dawdle(core);
                    ep.rejoin().unwrap();
                }
            }
            finished.set(finished.get() + 1);
            while finished.get() < 4 {
                _ = ep.within(AGES).next_change(&mut View::new());
                dawdle(core);
            }
        });
    }
}

#[test]
fn a_rank_with_another_geometry_is_named() {
    let results = boot(&Sim::new(Geometry::scc(2)), |core| {
        core.pause(AGES * core.rank().0.into());
        let mut ep = core.join(Geometry::scc(2).with_user_lanes(1 + core.rank().index())).unwrap();
        assert!(ep.within(AGES * 2).next_change(&mut View::new()).is_err());
        (ep.check_layout(ep.rank()), ep.check_layout(ep.rank().next(2)))
    });
    let mismatch = Error::Mismatch { rank: A, field: LayoutField::UserLanes, ours: 2, theirs: 1 };
    assert_eq!(results[1], Some((Ok(()), Err(mismatch))));
}

#[test]
fn a_rank_cannot_return_under_a_pending_request() {
    Sim::new(Geometry::scc(1)).run(|ep| {
        let (mut byte, mut requests) = (0u8, ep.requests::<1>());
        let request = requests.post_recv(A, &mut byte).unwrap();
        assert_eq!(requests.rejoin(), Err(Error::WouldBlock));
        requests.leave().unwrap();
        assert_eq!(requests.wait(request).unwrap().result, Err(Error::Detached));
        assert_eq!(requests.rejoin(), Ok(()));
    });
}

#[test]
fn rejoining_wakes_the_future_of_a_former_half() {
    Sim::new(Geometry::scc(1)).run(|ep| {
        let (core, mut half) = (ep.port().clone(), ep.take_receiver(Rank(0)).unwrap());
        let mut buffer = ();
        let mut receive = std::pin::pin!(half.recv_async(&mut buffer));
        // By then it has long stopped waking itself, and only this closure does.
        let mut polls_left = 10;
        let got = core.block_on(std::future::poll_fn(|context| {
            let polled = receive.as_mut().poll(context);
            polls_left -= 1;
            match polls_left {
                0 => ep.rejoin().unwrap(),
                1.. => context.waker().wake_by_ref(),
                _ => {}
            }
            polled
        }));
        assert_eq!(got, Err(Error::Detached));
    });
}
