//! Halves beside their endpoint, in every form of call, while things go wrong.

mod ends;
mod interrupts;
mod leftovers;

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use mpb::sim::{Caches, Core, Event, STEP, Sim};
use mpb::{Error, Geometry, Lane, Port, Rank, Tag};

use self::ends::{Ends, Way};
use crate::{AGES, pattern};

const A: Rank = Rank(0);
const B: Rank = Rank(1);

/// The lane that halves are taken from. The first stays the endpoint's.
const SPLIT: Lane = Lane(1);

const LONGEST: usize = 3000;

const fn geometry(ranks: usize) -> Geometry {
    Geometry::scc(ranks).with_user_lanes(2)
}

/// Each seed on each kind of cache. The seed picks the depth of the rings and how memory starts.
fn sims(seeds: u64) -> impl Iterator<Item = Sim> {
    let seeds = Sim::new(geometry(2)).seeds(seeds).map(|sim| sim.seed());
    seeds.flat_map(|seed| {
        let depth = [1, 2, 4, 16][seed as usize % 4];
        let sim = Sim::new(geometry(2).with_max_box_depth(depth)).with_seed(seed);
        let sim = if seed / 4 % 2 == 0 { sim.with_garbage() } else { sim.with_launcher() };
        let sim = sim.with_step_limit(5_000_000);
        Caches::ALL.iter().map(move |&caches| sim.clone().with_caches(caches))
    })
}

fn steps(core: &Core, most: u64) -> Duration {
    STEP * core.random(..most) as u32
}

/// The message that goes with `tag`: one line, a few, or many records.
fn message(tag: Tag) -> Vec<u8> {
    let mut rng = Rng::with_seed(tag.0.into());
    let most = [24, 24, 250, LONGEST][rng.usize(..4)];
    pattern(tag.0.into(), rng.usize(..=most))
}

/// Each round, one rank makes one try at a message, and then says how that went. The other tries
/// until it hears that. So a lost wake-up is a deadlock.
#[test]
fn a_message_arrives_whole_and_once_whatever_gives_up_or_changes_hands() {
    const SENT: Tag = Tag(u16::MAX);
    const GIVEN_UP: Tag = Tag(u16::MAX - 1);
    let (aborted, withheld) = (Cell::new(0), Cell::new(0));
    for sim in sims(120) {
        sim.run(|ep| {
            let (me, mut script) = (ep.rank(), Rng::with_seed(sim.seed()));
            // A forgotten future leaves the doorbell on, which would hide a lost wake-up.
            let ways = if script.bool() { Way::ALL } else { Way::TIDY };
            let mut ends = Ends::new(ep);
            for _ in 0..40 {
                let (from, lane) = (Rank(script.u8(..2)), Lane(script.u8(..4).min(1)));
                let tag = Tag(script.u16(..GIVEN_UP.0));
                ends.shuffle();
                if from == me {
                    let outcome = match ends.send(lane, ends.pick(ways), tag, &message(tag)) {
                        Ok(()) => SENT,
                        Err(Error::WouldBlock) => GIVEN_UP,
                        Err(error) => panic!("{error}"),
                    };
                    ends.shuffle();
                    ends.send(lane, Way::Blocking, outcome, &[]).unwrap();
                    continue;
                }
                let mut has_arrived = false;
                loop {
                    match ends.recv(lane, ends.pick(ways)) {
                        Ok((SENT, _)) => break assert!(has_arrived, "a message was lost"),
                        Ok((GIVEN_UP, _)) => break,
                        Ok(got) => {
                            assert_eq!((got, has_arrived), ((tag, message(tag)), false));
                            has_arrived = true;
                        }
                        Err(Error::Aborted(_)) => aborted.update(|count| count + 1),
                        Err(Error::WouldBlock) => withheld.update(|count| count + 1),
                        Err(error) => panic!("{error}"),
                    }
                    ends.shuffle();
                }
            }
        });
    }
    assert!(aborted.get() > 0 && withheld.get() > 0);
}

/// Ends `A` three times, marked or not, and starts it again. Also returns when its last life begins.
fn with_restarts(mut sim: Sim) -> (Sim, Duration) {
    let (mut rng, mut time) = (Rng::with_seed(sim.seed()), Duration::ZERO);
    for _ in 0..3 {
        let most = [300, 6000][rng.usize(..2)];
        time += STEP * rng.u32(1..most);
        sim = sim.with_event(time, if rng.bool() { Event::Kill(A) } else { Event::Crash(A) });
        time += STEP * rng.u32(..300);
        sim = sim.with_event(time, Event::Restart(A));
    }
    (sim, time)
}

fn has_come(core: &Core, time: Duration) -> bool {
    u128::from(core.now().as_nanos()) >= time.as_nanos()
}

/// A tag that names a stream, and a message's place in it.
fn numbered(stream: u8, number: u8) -> Tag {
    Tag(u16::from_be_bytes([stream, number]))
}

/// Runs `survivor` on `B` and each life of `mortal` on `A`, which is told if that is its last.
/// In half of the runs, `B` calls nothing but its halves.
fn outlive(mortal: impl Fn(&mut Ends, bool), survivor: impl Fn(&mut Ends, &Cell<bool>)) {
    for sim in sims(160) {
        let ((sim, last_life), is_over) = (with_restarts(sim), Cell::new(false));
        sim.run(|ep| {
            let is_last = has_come(ep.port(), last_life);
            let mut ends = Ends::new(ep);
            if ends.rank() == A {
                mortal(&mut ends, is_last);
                is_over.set(is_last);
            } else {
                if sim.seed() / 8 % 2 == 0 {
                    ends.keep_halves();
                }
                survivor(&mut ends, &is_over);
            }
        });
    }
}

const STREAM: u8 = 12;

#[test]
fn a_receiver_gets_each_life_of_its_peer_from_the_start_and_is_told_first() {
    let mortal = |ends: &mut Ends, is_last| {
        let life = if is_last { u8::MAX } else { ends.core.restarts() as u8 };
        for tag in (0..STREAM).map(|number| numbered(life, number)) {
            ends.shuffle();
            ends.send(SPLIT, Way::Blocking, tag, &message(tag)).unwrap();
        }
        // It stays, so that its last messages are not followed by news of its end.
        ends.core.pause(AGES);
    };
    outlive(mortal, |ends, _| {
        let (mut next, mut may_be_new) = (None, true);
        while next != Some(numbered(u8::MAX, STREAM)) {
            ends.shuffle();
            match ends.recv(SPLIT, ends.pick(Way::ALL)) {
                Ok((tag, bytes)) => {
                    assert!(bytes == message(tag), "{tag:?} has the wrong bytes");
                    let is_new =
                        may_be_new && tag.0 % 256 == 0 && next.is_none_or(|it: Tag| it.0 <= tag.0);
                    assert!(is_new || next == Some(tag), "{tag:?} came for {next:?}");
                    (next, may_be_new) = (Some(Tag(tag.0 + 1)), false);
                }
                Err(Error::Restarted(A)) => may_be_new = true,
                Err(Error::Gone(A) | Error::WouldBlock) => ends.core.pause(steps(&ends.core, 100)),
                Err(error) => panic!("{error}"),
            }
        }
    });
}

#[test]
fn each_life_of_a_peer_gets_only_what_was_sent_once_its_restart_was_reported() {
    let mortal = |ends: &mut Ends, _| {
        let (mut next, mut count) = (None, 0);
        while count < STREAM {
            ends.shuffle();
            match ends.recv(SPLIT, ends.pick(Way::ALL)) {
                Ok((tag, bytes)) => {
                    assert!(bytes == message(tag), "{tag:?} has the wrong bytes");
                    // A half and its endpoint may each report the restart.
                    let is_new = tag.0 % 256 == 0 && next.is_none_or(|it: Tag| it.0 <= tag.0);
                    assert!(is_new || next == Some(tag), "{tag:?} came for {next:?}");
                    (next, count) = (Some(Tag(tag.0 + 1)), count + 1);
                }
                Err(Error::WouldBlock) => {}
                Err(error) => panic!("{error}"),
            }
        }
    };
    outlive(mortal, |ends, is_over| {
        let (mut stream, mut number) = (0, 0);
        while !is_over.get() {
            ends.shuffle();
            let tag = numbered(stream, number);
            match ends.send(SPLIT, Way::Blocking, tag, &message(tag)) {
                Ok(()) => number += 1,
                Err(Error::Restarted(A)) => (stream, number) = (stream + 1, 0),
                Err(Error::Gone(A)) => ends.core.pause(steps(&ends.core, 100)),
                Err(error) => panic!("{error}"),
            }
        }
    });
}

#[test]
fn scribbles_cause_errors_in_halves_and_no_panic_or_endless_call() {
    let noticed = Cell::new(0);
    for sim in sims(100) {
        sim.with_step_limit(1_000_000).run(|ep| {
            let mut ends = Ends::new(ep);
            let core = ends.core.clone();
            // The peer finishes attaching first.
            core.pause(STEP * 2000);
            (0..40).for_each(|_| core.after(steps(&core, 15_000), Event::Scribble));
            for _ in 0..100 {
                let (way, tag) = (ends.pick(Way::BOUNDED), Tag(core.random(..1000) as u16));
                let error = match core.random(..5) {
                    0 => ends.try_shuffle().err(),
                    1 | 2 => ends.send(SPLIT, way, tag, &message(tag)).err(),
                    _ => ends.recv(SPLIT, way).err(),
                };
                noticed.update(|count| count + u32::from(matches!(error, Some(Error::Corrupt(_)))));
            }
        });
    }
    assert!(crate::is_one_seed() || noticed.get() > 0);
}
