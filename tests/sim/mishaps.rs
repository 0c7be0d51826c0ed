//! Ranks that die or restart at any moment, and user code that panics inside a call.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use mpb::active_messages::{Handler, HandlerId};
use mpb::sim::{Caches, Event, STEP, Sim, Simulated};
use mpb::{Endpoint, Error, Geometry, Rank, Sum, Tag};

use crate::pattern;

const VICTIM: Rank = Rank(1);

fn sims(ranks: usize, seeds: u64) -> impl Iterator<Item = Sim> {
    let sim = move |&caches| Sim::new(Geometry::scc(ranks)).with_caches(caches).seeds(seeds);
    Caches::ALL.iter().flat_map(sim)
}

/// Has `event` strike within the next few thousand steps, once all ranks have attached.
fn soon(ep: &mut Endpoint<Simulated>, event: Event) {
    let core = ep.port();
    if ep.rank() == VICTIM && core.restarts() == 0 {
        core.after(STEP * core.random(..4000) as u32, event);
    }
}

fn message(life: u32, number: u16) -> Vec<u8> {
    pattern(u64::from(life) << 16 | u64::from(number), [8, 900, 5000][usize::from(number % 3)])
}

#[test]
fn a_sender_that_is_killed_leaves_whole_messages_and_then_its_name() {
    for sim in sims(2, 200) {
        sim.run(|ep| {
            soon(ep, Event::Kill(VICTIM));
            let mut buffer = [0; 5000];
            for number in 0.. {
                if ep.rank() == VICTIM {
                    ep.send(Rank(0), Tag(number), &message(0, number)[..]).unwrap();
                    continue;
                }
                match ep.recv(VICTIM, &mut buffer) {
                    Ok(got) => assert_eq!(buffer[..got.len], message(0, number)),
                    Err(error) => return assert_eq!(error, Error::Gone(VICTIM)),
                }
            }
        });
    }
}

#[test]
fn nothing_from_before_a_restart_is_taken_for_new() {
    for sim in sims(2, 200) {
        sim.run(|ep| {
            // A rank that is still attaching has no restart to be told of.
            match (ep.rank(), ep.port().restarts()) {
                (VICTIM, 0) => _ = ep.recv(Rank(0), &mut ()).unwrap(),
                (Rank(0), _) => ep.send(VICTIM, Tag(0), &()).unwrap(),
                _ => {}
            }
            soon(ep, Event::Restart(VICTIM));
            if ep.rank() == VICTIM {
                let life = ep.port().restarts();
                for number in 0..if life == 0 { u16::MAX } else { 6 } {
                    ep.send(Rank(0), Tag(number), &message(life, number)[..]).unwrap();
                }
                return;
            }
            let (mut buffer, mut life, mut number) = ([0; 5000], 0, 0);
            while (life, number) != (1, 6) {
                match ep.recv(VICTIM, &mut buffer) {
                    Ok(got) => {
                        assert_eq!(buffer[..got.len], message(life, number));
                        number += 1;
                    }
                    Err(error) => {
                        assert_eq!((error, life), (Error::Restarted(VICTIM), 0));
                        (life, number) = (1, 0);
                    }
                }
            }
        });
    }
}

#[test]
fn a_death_in_a_collective_gives_errors_and_never_a_wrong_sum() {
    for sim in sims(5, 100) {
        sim.run(|ep| {
            ep.barrier().unwrap_or_default();
            soon(ep, Event::Kill(VICTIM));
            let mut sums = [0u32; 40];
            for len in [1, 40].into_iter().cycle() {
                match ep.allreduce(&[1; 40][..len], &mut sums[..len], Sum) {
                    Ok(()) => assert!(sums[..len].iter().all(|&sum| sum == 5)),
                    Err(Error::Gone(VICTIM) | Error::OutOfStep) => break,
                    Err(error) => panic!("{error}"),
                }
            }
            // The survivors carry on as a group.
            ep.reset_collectives().unwrap();
            let survivors = mpb::Group::new(Rank::all(5).filter(|&rank| rank != VICTIM)).unwrap();
            assert_eq!(ep.among(&survivors).unwrap().allreduce_value(1u8, Sum), Ok(4));
        });
    }
}

#[test]
fn a_lock_has_one_holder_on_every_schedule() {
    for sim in sims(3, 150) {
        let is_held = std::cell::Cell::new(false);
        sim.run(|ep| {
            for _ in 0..3 {
                ep.lock(Rank(0)).unwrap();
                assert!(!is_held.replace(true));
                ep.port().pause(Duration::from_micros(1));
                is_held.set(false);
                ep.unlock(Rank(0)).unwrap();
            }
        });
    }
}

#[test]
fn a_handler_that_panics_is_not_run_twice_for_one_message() {
    const HANDLERS: &[Handler<Vec<u32>>] = &[Handler::Request(|seen, _, message| {
        seen.push(message.args[0]);
        if message.args[0] == 1 {
            panic::resume_unwind(Box::new(()));
        }
        Ok(())
    })];
    Sim::new(Geometry::scc(1)).run(|ep| {
        let mut seen = Vec::new();
        let mut ep = ep.serve(HANDLERS, &mut seen, &mut []).unwrap();
        (0..3).for_each(|number| ep.request(Rank(0), HandlerId(0), [number]).unwrap());
        let panics = (0..5).map(|_| panic::catch_unwind(AssertUnwindSafe(|| ep.poll())).is_err());
        assert_eq!(panics.collect::<Vec<_>>(), [false, true, false, false, false]);
        assert_eq!(ep.state(), &[0, 1, 2]);
    });
}

#[test]
fn a_reduction_that_panics_leaves_nothing_for_the_next_collective() {
    for sim in sims(2, 10) {
        sim.run(|ep| {
            let panics = |_: u8, _: u8| panic::resume_unwind(Box::new(()));
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| ep.allreduce_value(9, panics)));
            assert!(outcome.is_err());
            assert_eq!(ep.barrier(), Err(Error::OutOfStep));
            ep.reset_collectives().unwrap();
            assert_eq!(ep.allreduce_value(1u8, Sum), Ok(2));
        });
    }
}
