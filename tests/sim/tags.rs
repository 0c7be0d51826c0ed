//! Receiving by tag, beside long messages, requests and mishaps.

use std::collections::VecDeque;
use std::mem;
use std::task::{Context, Waker};
use std::time::Duration;

use fastrand::Rng;
use mpb::sim::{Event, Sim};
use mpb::{AnyPlace, Error, Geometry, Group, Rank, Source, Tag, Unexpected};

use crate::{AGES, pattern, sims};

const SENDERS: usize = 2;
const MESSAGES: usize = 12;
const LONG: usize = 5000;

/// The tags and bytes that `from` sends.
fn messages(seed: u64, from: Rank) -> VecDeque<(Tag, Vec<u8>)> {
    let mut rng = Rng::with_seed(seed << 8 | u64::from(from.0));
    let message = |_| (Tag(rng.u16(..3)), pattern(rng.u64(..), [0, 8, 100, LONG][rng.usize(..4)]));
    (0..MESSAGES).map(message).collect()
}

/// Rank 0 makes up to three receives at a time, the last of which blocks. Only that may be a wildcard,
/// so each must get the oldest match that the earlier ones have left.
#[test]
fn each_receive_gets_the_oldest_message_that_matches() {
    for sim in sims(Geometry::scc(1 + SENDERS), 40) {
        sim.run(|ep| {
            let (seed, core) = (sim.seed(), ep.port().clone());
            if ep.rank() != Rank(0) {
                return messages(seed, ep.rank())
                    .iter()
                    .for_each(|(tag, data)| ep.send(Rank(0), *tag, &data[..]).unwrap());
            }
            let mut left: Vec<_> =
                Rank::all(1 + SENDERS).map(|from| messages(seed, from)).collect();
            left[0].clear();
            let (mut rng, mut unexpected) =
                (Rng::with_seed(seed), Unexpected::new(vec![0; SENDERS * MESSAGES * (LONG + 16)]));
            let mut pick = |left: &[VecDeque<(Tag, Vec<u8>)>]| {
                let all = Rank::all(left.len())
                    .flat_map(|from| left[from.index()].iter().map(move |it| (from, it.0)));
                let (from, tag) = rng.choice(all.collect::<Vec<_>>())?;
                Some((from, (rng.u8(..4) > 0).then_some(tag)))
            };
            let take = |left: &mut VecDeque<(Tag, Vec<u8>)>, tag: Option<Tag>| {
                left.remove(left.iter().position(|it| tag.is_none_or(|tag| tag == it.0)).unwrap())
                    .unwrap()
            };
            while left.iter().any(|messages| !messages.is_empty()) {
                let (mut buffers, mut last, mut posted) =
                    ([[0u8; LONG]; 2], [0u8; LONG], Vec::new());
                let mut matching = ep.matching(&mut unexpected);
                let mut requests = matching.requests::<2>();
                for buffer in buffers.iter_mut().take(core.random(..3) as usize) {
                    let Some((from, tag)) = pick(&left) else { break };
                    let request = match tag {
                        Some(tag) => requests.post_recv_tagged(from, tag, buffer),
                        None => requests.post_recv(from, buffer),
                    };
                    posted.push((request.unwrap(), take(&mut left[from.index()], tag)));
                }
                if let Some((from, tag)) = pick(&left) {
                    let source = if core.random(..2) == 0 { Source::Any } else { from.into() };
                    // Short deadlines give receives up at any point.
                    let mut timeout = Duration::from_micros(core.random(1..100));
                    let got = loop {
                        let timed = &mut requests.within(timeout);
                        match if let Some(tag) = tag {
                            timed.recv_tagged(source, tag, &mut last)
                        } else {
                            timed.recv(source, &mut last)
                        } {
                            Err(Error::TimedOut(_)) => timeout *= 2,
                            got => break got.unwrap(),
                        }
                    };
                    assert!(
                        (got.tag, last[..got.len].to_vec())
                            == take(&mut left[got.from.index()], tag)
                    );
                }
                for (request, expected) in posted.into_iter().rev() {
                    let done = requests.wait(request).unwrap();
                    assert!((done.result.unwrap().tag, done.buffer.message().to_vec()) == expected);
                }
            }
            assert!(unexpected.is_empty());
        });
    }
}

#[test]
fn a_sender_that_dies_or_restarts_halfway_frees_the_room_and_only_a_restart_voids_the_rest() {
    for (sim, is_killed) in
        sims(Geometry::scc(3), 4).flat_map(|sim| [(sim.clone(), true), (sim, false)])
    {
        let mishap = if is_killed { Event::Kill(Rank(1)) } else { Event::Restart(Rank(1)) };
        let large = pattern(1, 20_000);
        sim.with_event(AGES, mishap).run(|ep| match ep.rank() {
            Rank(0) => {
                let mut unexpected = Unexpected::new(vec![0; 20_033]);
                let ep = &mut ep.matching(&mut unexpected);
                let lost = if is_killed { Error::Gone(Rank(1)) } else { Error::Restarted(Rank(1)) };
                assert_eq!(ep.recv_tagged(Rank(1), Tag(9), &mut ()), Err(lost));
                ep.send(Rank(2), Tag(0), &()).unwrap();
                ep.recv_tagged(Rank(2), Tag(9), &mut ()).unwrap();
                assert_eq!(
                    ep.recv_value::<u8>(Rank(1)).ok().map(|it| it.0),
                    is_killed.then_some(77)
                );
                assert_eq!(ep.probe(Source::Any).unwrap().len, 20_000);
            }
            Rank(1) if ep.port().restarts() == 0 => {
                ep.send(Rank(0), Tag(1), &77u8).unwrap();
                let mut requests = ep.requests::<1>();
                requests.post_send(Rank(0), Tag(2), &large[..]).unwrap();
                requests.port().pause(2 * AGES);
            }
            Rank(1) => {}
            _ => {
                ep.recv(Rank(0), &mut ()).unwrap();
                [(2, &large[..]), (9, &[])]
                    .into_iter()
                    .for_each(|(tag, data)| ep.send(Rank(0), Tag(tag), data).unwrap());
            }
        });
    }
}

#[test]
fn a_future_that_is_dropped_or_forgotten_halfway_loses_nothing() {
    for (sim, is_forgotten) in
        sims(Geometry::scc(2), 4).flat_map(|sim| [(sim.clone(), true), (sim, false)])
    {
        let data = pattern(2, 60_000);
        sim.run(|ep| {
            if ep.rank() == Rank(1) {
                return [1, 2]
                    .into_iter()
                    .for_each(|tag| ep.send(Rank(0), Tag(tag), &data[..]).unwrap());
            }
            let (mut unexpected, mut buffer) =
                (Unexpected::new(vec![0; 60_016]), vec![0u8; 60_000]);
            ep.port().pause(AGES);
            let mut matching = ep.matching(&mut unexpected);
            let mut future = Box::pin(matching.recv_tagged_async(Rank(1), Tag(2), &mut buffer[..]));
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            if is_forgotten {
                mem::forget(future)
            } else {
                drop(future)
            }
            assert_eq!(
                matching.probe_tagged(Rank(1), Tag(3)),
                Err(Error::UnexpectedFull { from: Rank(1), len: 60_000, capacity: 60_016 })
            );
            for tag in [2, 1] {
                buffer.fill(0);
                ep.matching(&mut unexpected)
                    .recv_tagged(Rank(1), Tag(tag), &mut buffer[..])
                    .unwrap();
                assert!(buffer == data);
            }
        });
    }
}

#[test]
fn any_place_reports_the_end_of_the_members_and_of_no_one_else() {
    let run = Sim::new(Geometry::scc(4)).with_event(AGES, Event::Kill(Rank(1))).run(|ep| {
        ep.port().pause(AGES * [0, 9, 9, 2][ep.rank().index()]);
        let group = Group::new([Rank(3), Rank(0)]).unwrap();
        (ep.rank() == Rank(0)).then(|| {
            (ep.among(&group).unwrap().recv(AnyPlace, &mut ()), ep.now().as_nanos() / 1_000_000_000)
        })
    });
    assert_eq!(run.results[0], Some(Some((Err(Error::Gone(Rank(3))), 2))));
}

#[test]
fn ranks_that_only_differ_in_the_counts_of_others_are_named() {
    for sim in sims(Geometry::scc(4), 2) {
        sim.run(|ep| {
            let counts = if ep.rank() == Rank(2) { [1, 2, 1, 0] } else { [1; 4] };
            let disagreement = Err(Error::Disagreement(Rank(1), Rank(2)));
            assert_eq!(ep.allgatherv(&[1u8], &mut [0; 4], &counts), disagreement);
            assert_eq!(ep.reduce_scatter(&[1u8; 4], &counts, &mut [0], mpb::Sum), disagreement);
            assert_eq!(ep.allreduce_value(1u8, mpb::Sum), Ok(4));
        });
    }
}

#[test]
fn polls_through_a_new_view_each_get_past_a_long_message_unless_a_plain_receive_intervenes() {
    for (sim, intervenes) in
        sims(Geometry::scc(2), 4).flat_map(|sim| [(sim.clone(), true), (sim, false)])
    {
        let data = pattern(3, 30_000);
        sim.run(|ep| {
            if ep.rank() == Rank(1) {
                return [(1, &data[..]), (2, &[])]
                    .into_iter()
                    .for_each(|(tag, data)| ep.send(Rank(0), Tag(tag), data).unwrap());
            }
            let (mut unexpected, mut buffer) =
                (Unexpected::new(vec![0; 30_016]), vec![0u8; 30_000]);
            ep.probe(Rank(1)).unwrap();
            ep.matching(&mut unexpected).try_probe_tagged(Rank(1), Tag(2)).unwrap_err();
            if intervenes {
                ep.recv(Rank(1), &mut buffer[..]).unwrap();
            }
            while ep.matching(&mut unexpected).try_probe_tagged(Rank(1), Tag(2)).is_err() {}
            assert_eq!(unexpected.len(), usize::from(!intervenes));
            if !intervenes {
                ep.matching(&mut unexpected).recv(Rank(1), &mut buffer[..]).unwrap();
            }
            assert!(buffer == data);
        });
    }
}

#[test]
fn any_source_fails_for_want_of_room_only_if_no_source_has_a_match() {
    Sim::new(Geometry::scc(3)).run(|ep| {
        if ep.rank() != Rank(0) {
            ep.send(Rank(0), Tag(ep.rank().0.into()), &0u64).unwrap();
        }
        ep.barrier().unwrap();
        if ep.rank() == Rank(0) {
            let mut no_room = Unexpected::new([]);
            let mut receive =
                || ep.matching(&mut no_room).recv_tagged(Source::Any, Tag(2), &mut 0u64);
            assert_eq!(receive().unwrap().from, Rank(2));
            assert_eq!(
                receive(),
                Err(Error::UnexpectedFull { from: Rank(1), len: 8, capacity: 0 })
            );
        }
    });
}

/// Rank 0 posts a receive for every message, in a random order and at random moments, so some find
/// theirs stored, some half stored, and some still to come.
#[test]
fn many_posted_receives_each_get_the_oldest_message_with_their_tag() {
    for sim in sims(Geometry::scc(1 + SENDERS), 20) {
        sim.run(|ep| {
            let (seed, core) = (sim.seed(), ep.port().clone());
            if ep.rank() != Rank(0) {
                // Rank 2's tags differ from rank 1's, so that a wildcard has one right answer.
                return messages(seed, ep.rank()).iter().for_each(|(tag, data)| {
                    let tag = Tag(tag.0 + 10 * u16::from(ep.rank().0));
                    ep.send(Rank(0), tag, &data[..]).unwrap();
                });
            }
            let mut left = [1, 2].map(|from| messages(seed, Rank(from)));
            let mut order: Vec<_> = (0..SENDERS)
                .flat_map(|from| left[from].iter().map(move |it| (from, it.0)))
                .collect();
            Rng::with_seed(seed).shuffle(&mut order);
            let mut unexpected = Unexpected::new(vec![0; SENDERS * MESSAGES * (LONG + 16)]);
            let (mut buffers, mut posted) = (vec![[0u8; LONG]; order.len()], Vec::new());
            let mut matching = ep.matching(&mut unexpected);
            let mut requests = matching.requests::<{ SENDERS * MESSAGES }>();
            for ((from, tag), buffer) in order.into_iter().zip(&mut buffers) {
                let oldest = left[from].iter().position(|it| it.0 == tag).unwrap();
                let (_, data) = left[from].remove(oldest).unwrap();
                let rank = Rank(from as u8 + 1);
                let source = if core.random(..2) == 0 { Source::Any } else { rank.into() };
                let tag = Tag(tag.0 + 10 * u16::from(rank.0));
                posted.push((requests.post_recv_tagged(source, tag, buffer).unwrap(), data));
                (0..core.random(..6)).for_each(|_| _ = requests.progress());
            }
            for (request, data) in posted {
                let done = requests.wait(request).unwrap();
                assert!(done.result.is_ok() && done.buffer.message() == data, "{:?}", done.result);
            }
        });
    }
}
