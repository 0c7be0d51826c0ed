//! Delivery by interrupt, at whichever access the seed picks.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use mpb::memory::Address;
use mpb::sim::{Event, STEP, Sim};
use mpb::{Envelope, Error, Geometry, Interruptible, Lane, Rank, Tag};

use crate::{AGES, pattern, sims};

const A: Rank = Rank(0);
const B: Rank = Rank(1);
const LANE: Lane = Lane(0);

type Message = Result<(u32, Envelope), Error>;

#[test]
fn messages_arrive_in_order_whatever_the_interrupted_code_does_in_mpb() {
    const COUNT: u32 = 12;
    let geometries = [Geometry::scc(3), Geometry::scc(3).with_max_box_depth(1), Geometry::new(3)];
    for sim in geometries.into_iter().flat_map(|geometry| sims(geometry, 12)) {
        sim.run(|ep| {
            let (core, counts) = (ep.port().clone(), [0; 3].map(AtomicU32::new));
            let inbox = ep.take_inbox::<3>(LANE).unwrap();
            let handler = |message: Message| {
                let (number, got) = message.unwrap();
                assert_eq!(number, counts[got.from.index()].fetch_add(1, Relaxed));
            };
            inbox.serving(handler, || {
                for number in 0..COUNT {
                    Rank::all(3).for_each(|rank| ep.send(rank, Tag(0), &number).unwrap());
                    if core.random(..3) == 0 {
                        inbox.disable();
                        core.pause(STEP * core.random(..200) as u32);
                        inbox.enable();
                    }
                    let (root, expected) = (Rank(number as u8 % 3), pattern(number.into(), 300));
                    let mut data = if ep.rank() == root { expected.clone() } else { vec![0; 300] };
                    ep.broadcast(root, &mut data[..]).unwrap();
                    assert_eq!(data, expected);
                }
                core.pause(AGES);
            });
            assert_eq!(counts.map(AtomicU32::into_inner), [COUNT; 3]);
        });
    }
}

#[test]
fn a_masked_wait_runs_no_handler() {
    for sim in sims(Geometry::new(2), 8) {
        sim.run(|ep| {
            let (core, count) = (ep.port().clone(), AtomicU32::new(0));
            let inbox = ep.take_inbox::<2>(Lane(1)).unwrap();
            let handler = |message: Message| _ = count.fetch_add(message.unwrap().0, Relaxed);
            inbox.serving(handler, || {
                let other = ep.rank().next(2);
                core.masked(|| {
                    ep.barrier().unwrap();
                    ep.send(other.on(Lane(1)), Tag(0), &1u32).unwrap();
                    let silence = Err(Error::TimedOut(other.into()));
                    assert_eq!(ep.within(AGES).recv(other, &mut ()), silence);
                    assert_eq!(core.block_on(ep.within(AGES).recv_async(other, &mut ())), silence);
                    ep.barrier().unwrap();
                    assert_eq!(count.load(Relaxed), 0);
                });
                core.pause(AGES);
                assert_eq!(count.load(Relaxed), 1);
            });
        });
    }
}

/// The doorbells that A rings for a burst on `lane`, while B is busy with its interrupts masked.
fn doorbells_for_burst(lane: Lane, is_enabled: bool) -> u64 {
    let run = Sim::new(Geometry::new(2)).run(|ep| {
        let (core, inbox) = (ep.port().clone(), ep.take_inbox::<2>(LANE).unwrap());
        if is_enabled {
            inbox.enable();
        }
        core.pause(AGES);
        let before = core.counts();
        if ep.rank() == A {
            (0..50u32).for_each(|number| ep.send(B.on(lane), Tag(0), &number).unwrap());
        }
        let doorbells = (core.counts() - before).doorbells;
        core.pause(AGES);
        let mut count = 0;
        assert!(!inbox.serve::<u32>(|_| count += 1));
        assert_eq!(count, if (ep.rank(), lane) == (B, LANE) { 50 } else { 0 });
        doorbells
    });
    run.results[0].unwrap()
}

#[test]
fn a_burst_rings_once_and_only_where_delivery_is_on() {
    assert_eq!(doorbells_for_burst(LANE, true), 1);
    assert_eq!(doorbells_for_burst(LANE, false), 0);
    assert_eq!(doorbells_for_burst(Lane(1), true), 0);
}

#[test]
fn a_rank_that_is_draining_is_not_rung_again() {
    let run = Sim::new(Geometry::new(3)).run(|ep| {
        let (core, inbox) = (ep.port().clone(), ep.take_inbox::<3>(LANE).unwrap());
        // The handler of B's message is still running when the last rank sends.
        let slow =
            |message: Message| core.pause(AGES * 2 * u32::from(message.unwrap().1.from == B));
        inbox.serving(slow, || {
            core.pause(AGES * (1 + u32::from(ep.rank().0)));
            let before = core.counts();
            if ep.rank() != A {
                ep.send(A, Tag(0), &0u32).unwrap();
            }
            let doorbells = (core.counts() - before).doorbells;
            core.pause(AGES * 5);
            doorbells
        })
    });
    assert_eq!(run.results, [Some(0), Some(1), Some(0)]);
}

#[test]
fn one_call_does_bounded_work_and_says_that_more_is_waiting() {
    Sim::new(Geometry::new(1)).run(|ep| {
        let (inbox, mut count) = (ep.take_inbox::<1>(LANE).unwrap(), 0);
        (0..100u32).for_each(|number| ep.send(A, Tag(0), &number).unwrap());
        assert!(inbox.serve::<u32>(|_| count += 1));
        assert_eq!(count, 64);
        assert!(!inbox.serve::<u32>(|_| count += 1));
        assert_eq!(count, 100);
    });
}

#[test]
fn a_handler_hears_of_a_long_message_a_restart_and_a_failure() {
    for sim in sims(Geometry::scc(2), 6) {
        let (heard, starts) = (Mutex::new(Vec::new()), AtomicU32::new(0));
        let sim = sim.with_event(AGES, Event::Restart(B)).with_event(AGES * 2, Event::Kill(B));
        sim.run(|ep| {
            if ep.rank() == A {
                let (core, inbox) = (ep.port().clone(), ep.take_inbox::<2>(LANE).unwrap());
                let hear = |message: Message| heard.lock().unwrap().push(message.map(|it| it.0));
                return inbox.serving(hear, || core.pause(AGES * 3));
            }
            assert_eq!(ep.send(A, Tag(0), &[0u8; 5000]), Err(Error::Rejected(A)));
            ep.send(A, Tag(0), &starts.fetch_add(1, Relaxed)).unwrap();
            ep.port().pause(AGES * 5);
        });
        let long = Err(Error::Discarded { from: B, len: 5000, max: 4 });
        let expected = [long, Ok(0), Err(Error::Restarted(B)), long, Ok(1), Err(Error::Gone(B))];
        assert_eq!(heard.into_inner().unwrap(), expected);
    }
}

#[test]
fn the_rest_of_a_message_whose_receive_was_given_up_is_not_dropped_unreported() {
    Sim::new(Geometry::scc(2)).run(|ep| {
        let (core, mut buffer) = (ep.port().clone(), [0u8; 20_000]);
        if ep.rank() == B {
            let mut requests = ep.requests::<1>();
            requests.post_send(A, Tag(0), &buffer).unwrap();
            core.pause(AGES);
            return assert_eq!(requests.finish(), Err(Error::Rejected(A)));
        }
        assert_eq!(ep.within(AGES / 2).recv(B, &mut buffer), Err(Error::TimedOut(B.into())));
        let heard = Mutex::new(Vec::new());
        let hear = |message: Message| heard.lock().unwrap().push(message);
        ep.take_inbox::<2>(LANE).unwrap().serving(hear, || core.pause(AGES));
        assert!(matches!(heard.lock().unwrap()[..], [Err(Error::Discarded { from: B, .. })]));
    });
}

#[test]
fn a_sender_that_waits_hears_of_each_message_that_an_inbox_discards() {
    // With more ranks the same message is over the eager limit.
    for (ranks, fits) in [(2, true), (12, false)] {
        for sim in sims(Geometry::scc(ranks), 3) {
            let heard = Mutex::new(Vec::new());
            let run = sim.run(|ep| {
                if ep.rank() == A {
                    let hear = |message: Result<([u8; 100], Envelope), Error>| {
                        heard.lock().unwrap().push(message.is_ok());
                    };
                    ep.take_inbox::<12>(LANE).unwrap().serving(hear, || ep.port().pause(AGES));
                }
                let lengths = if ep.rank() == B { &[100, 4, 101, 4, 5000, 4][..] } else { &[] };
                Vec::from_iter(
                    lengths.iter().map(|&len| ep.send_sync(A, Tag(0), &[0u8; 5000][..len])),
                )
            });
            let taken = [fits, true, false, true, false, true];
            let told =
                taken.map(|is_taken| if is_taken { Ok(()) } else { Err(Error::Rejected(A)) });
            assert_eq!(heard.into_inner().unwrap(), taken);
            assert_eq!(run.results[1], Some(told.into()));
        }
    }
}

#[test]
fn a_lane_that_is_given_back_keeps_what_was_not_served() {
    for sim in sims(Geometry::scc(2), 6) {
        sim.run(|ep| {
            let (other, inbox) = (ep.rank().next(2), ep.take_inbox::<2>(LANE).unwrap());
            assert_eq!(
                ep.try_recv(other, &mut ()),
                Err(Error::LaneTaken { rank: other, lane: LANE })
            );
            inbox.enable();
            ep.send(other, Tag(0), &7u32).unwrap();
            assert!(ep.give_back(inbox).is_ok());
            assert_eq!(ep.recv_value::<u32>(other).unwrap().0, 7);
            assert_eq!(
                ep.take_inbox::<1>(LANE).err(),
                Some(Error::TooManyRanks { ranks: 2, capacity: 1 })
            );
        });
    }
}

#[test]
fn the_doorbell_comes_back_for_what_one_drain_has_left() {
    Sim::new(Geometry::new(1)).run(|ep| {
        let (inbox, count) = (ep.take_inbox::<1>(LANE).unwrap(), AtomicU32::new(0));
        (0..200u32).for_each(|number| ep.send(A, Tag(0), &number).unwrap());
        inbox.serving(|_: Message| _ = count.fetch_add(1, Relaxed), || ep.port().pause(AGES));
        assert_eq!(count.into_inner(), 200);
    });
}

#[test]
fn the_doorbell_comes_back_for_what_a_panic_has_left() {
    Sim::new(Geometry::new(1)).run(|ep| {
        let (core, inbox) = (ep.port().clone(), ep.take_inbox::<1>(LANE).unwrap());
        inbox.enable();
        (0..2u32).for_each(|number| ep.send(A, Tag(0), &number).unwrap());
        let before = core.counts();
        let panics = || inbox.serve(|_: Message| std::panic::resume_unwind(Box::new(())));
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).unwrap_err();
        assert_eq!((core.counts() - before).doorbells, 1);
        assert!(!inbox.serve(|message: Message| assert_eq!(message.unwrap().0, 1)));
    });
}

#[test]
fn serving_finds_a_message_whose_doorbell_came_before_its_handler() {
    Sim::new(Geometry::scc(2)).run(|ep| {
        let core = ep.port().clone();
        if ep.rank() == B {
            core.pause(AGES / 2);
            ep.send(A, Tag(0), &7u32).unwrap();
            return core.pause(AGES * 3);
        }
        let (inbox, heard) = (ep.take_inbox::<2>(LANE).unwrap(), AtomicU32::new(0));
        inbox.enable();
        core.pause(AGES);
        inbox.serving(|it: Message| heard.store(it.unwrap().0, Relaxed), || core.pause(AGES));
        assert_eq!(heard.into_inner(), 7);
    });
}

#[test]
fn a_message_in_a_chunk_is_discarded_once_though_a_reset_has_cleared_its_senders_header() {
    let clear = Event::Overwrite(Address { rank: B, offset: 0 }, vec![0; 8]);
    let sim = Sim::new(Geometry::scc(2)).with_event(AGES, Event::Crash(B));
    sim.with_event(AGES, clear).run(|ep| {
        let core = ep.port().clone();
        if ep.rank() == B {
            ep.send(A, Tag(0), &vec![0u8; ep.eager_limit() + 1][..]).unwrap();
            return core.pause(AGES * 3);
        }
        let (inbox, mut heard) = (ep.take_inbox::<2>(LANE).unwrap(), Vec::new());
        core.pause(AGES * 2);
        assert!(!inbox.serve(|message: Message| heard.push(message)));
        assert!(matches!(heard[..], [Err(Error::Discarded { from: B, .. })]), "{heard:?}");
    });
}
