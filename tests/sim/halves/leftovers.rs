//! A half and its endpoint learn of a restart or an end at different times.

use std::time::Duration;

use mpb::sim::{Event, Sim, Simulated};
use mpb::{Endpoint, Error, Port, Rank, Tag};

use super::{A, AGES, B, SPLIT, geometry};

const C: Rank = Rank(2);

/// Too long for a ring, and short enough for one chunk.
const CHUNKFUL: usize = 200;

fn sim(ranks: usize) -> Sim {
    Sim::new(geometry(ranks).with_max_box_depth(2)).with_step_limit(1_000_000)
}

/// Sends a chunk of `byte`, and does not wait for it to be taken.
fn send_chunk(ep: &mut Endpoint<Simulated>, to: mpb::OnLane<Rank>, byte: u8) {
    _ = ep.within(AGES / 100).send(to, Tag(byte.into()), &[byte; CHUNKFUL]);
}

/// `B` has not read a chunk of the first life of `A`, when something else of `B` greets the second.
fn unread_chunk_of_a_former_life(is_read_by_half: bool) {
    let (unread, other) = (SPLIT, mpb::Lane(0));
    sim(2).with_event(AGES, Event::Restart(A)).run(|ep| {
        let core = ep.port().clone();
        if ep.rank() == A {
            match core.restarts() {
                0 => send_chunk(ep, B.on(unread), 1),
                _ => send_chunk(ep, A.on(other), 2),
            }
            return core.pause(10 * AGES);
        }
        let mut half =
            ep.take_receiver(A.on(if is_read_by_half { unread } else { other })).unwrap();
        let mut bytes = [0u8; CHUNKFUL];
        let news = if is_read_by_half { ep.recv(A, &mut bytes) } else { half.recv(&mut bytes) };
        assert_eq!(news, Err(Error::Restarted(A)));
        core.pause(AGES);
        let got =
            if is_read_by_half { half.recv(&mut bytes) } else { ep.recv(A.on(unread), &mut bytes) };
        assert!(
            got == Err(Error::Restarted(A)) || bytes == [1; CHUNKFUL],
            "{got:?} with {}s",
            bytes[0]
        );
    });
}

#[test]
fn a_half_reads_no_chunk_that_a_later_life_has_filled() {
    unread_chunk_of_a_former_life(true);
}

#[test]
fn an_endpoint_reads_no_chunk_that_a_later_life_has_filled() {
    unread_chunk_of_a_former_life(false);
}

#[test]
fn a_half_of_a_rank_that_has_left_reads_no_chunk_that_was_taken_back() {
    let geometry = geometry(2).with_max_box_depth(2);
    let run = sim(2).boot(|core| {
        let mut ep = core.attach(geometry, Duration::MAX).unwrap();
        if core.rank() == A {
            send_chunk(&mut ep, B.on(SPLIT), 1);
            assert_eq!(ep.probe(B), Err(Error::Gone(B)));
            send_chunk(&mut ep, A.on(SPLIT), 2);
            return;
        }
        let (mut half, mut bytes) = (ep.take_receiver(A.on(SPLIT)).unwrap(), [0u8; CHUNKFUL]);
        core.pause(AGES);
        drop(ep);
        core.pause(AGES);
        let got = half.recv(&mut bytes);
        assert!(got == Err(Error::Detached), "{got:?} with {}s", bytes[0]);
    });
    run.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_half_that_waits_is_told_when_its_endpoint_is_dropped() {
    let geometry = geometry(2).with_max_box_depth(2);
    let run = sim(2).boot(|core| {
        let mut ep = core.attach(geometry, Duration::MAX).unwrap();
        if core.rank() == B {
            let mut half = ep.take_receiver(A.on(SPLIT)).unwrap();
            core.pause(AGES);
            let mut receive = Box::pin(async move { half.recv_async(&mut 0u8).await });
            assert!(embassy_futures::poll_once(&mut receive).is_pending());
            let rings = core.counts().doorbells;
            drop(ep);
            assert_eq!(core.counts().doorbells - rings, 2, "one for the peer and one for the half");
            assert_eq!(embassy_futures::poll_once(receive), Err(Error::Detached).into());
        }
        core.pause(2 * AGES);
    });
    run.unwrap_or_else(|failure| panic!("{failure}"));
}

/// A half greets the lock's restarted owner, but only its endpoint can say if it holds the lock.
#[test]
fn a_rank_that_waits_for_a_lock_is_woken_when_the_last_endpoint_answers_its_owner() {
    let run = sim(3).with_event(AGES, Event::Restart(A)).run(|ep| {
        let core = ep.port().clone();
        if ep.rank() == B {
            // A rank that has never used a lock is not waited for.
            ep.lock(A).and_then(|()| ep.unlock(A)).unwrap();
            let mut half = ep.take_receiver(A.on(SPLIT)).unwrap();
            assert_eq!(half.recv(&mut 0u8), Err(Error::Restarted(A)));
            core.pause(2 * AGES);
            assert_eq!(ep.probe(A), Err(Error::Restarted(A)));
        } else if ep.rank() == C {
            assert_eq!(ep.probe(A), Err(Error::Restarted(A)));
            core.pause(AGES);
            ep.lock(A).unwrap();
            return core.now().as_nanos() / AGES.as_nanos() as u64;
        }
        core.pause(100 * AGES);
        0
    });
    assert_eq!(run.results[C.index()], Some(3));
}

#[test]
fn a_restart_that_a_half_has_reported_is_not_reported_again_once_it_is_back() {
    sim(2).with_event(AGES, Event::Restart(A)).run(|ep| {
        let core = ep.port().clone();
        if ep.rank() == A {
            if core.restarts() > 0 {
                (0..2u8).for_each(|number| ep.send(B.on(SPLIT), Tag(0), &number).unwrap());
            }
            return core.pause(10 * AGES);
        }
        let (mut sender, mut receiver) = ep.take_halves(A.on(SPLIT)).unwrap();
        assert_eq!(receiver.recv(&mut 0u8), Err(Error::Restarted(A)));
        assert_eq!(sender.send(Tag(0), &0u8), Err(Error::Restarted(A)));
        assert_eq!(receiver.recv_value::<u8>().unwrap().0, 0);
        ep.give_back(sender).unwrap();
        ep.give_back(receiver).unwrap();
        assert_eq!(ep.recv_value::<u8>(A.on(SPLIT)).map(|(number, _)| number), Ok(1));
    });
}

#[test]
fn giving_back_a_half_that_has_missed_a_restart_wakes_the_sender() {
    for sim in crate::sims(mpb::Geometry::scc(2), 3) {
        sim.with_event(AGES, Event::Restart(B)).run(|ep| {
            let core = ep.port().clone();
            if ep.rank() == B {
                core.pause(AGES * 2 * u32::from(core.restarts() == 0));
                return ep.take_sender(A).unwrap().send(Tag(0), &7u32).unwrap();
            }
            let half = ep.take_receiver(B).unwrap();
            // The endpoint answers the restart meanwhile, but only the half could open its ring.
            _ = ep.within(AGES * 3).recv(A, &mut ());
            ep.give_back(half).unwrap();
            assert_eq!(ep.recv(B, &mut ()), Err(Error::Restarted(B)));
            assert_eq!(ep.recv_value::<u32>(B).unwrap().0, 7);
        });
    }
}
