//! Collectives, locks, counters and flags while ranks die and come back.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use mpb::memory::Address;
use mpb::sim::{Caches, Core, Event, STEP, Sim, Simulated};
use mpb::{Endpoint, Error, Geometry, Rank, Source, Sum, Tag};

use crate::pattern;

const HOST: Rank = Rank(0);

/// Long enough for all other ranks to do what they can.
const AGES: Duration = Duration::from_secs(1);

/// Each seed in both geometries, with and without the launcher.
fn sims(ranks: usize, seeds: u64) -> impl Iterator<Item = Sim> {
    let geometries = [Geometry::new(ranks).with_mpb_size(64 << 10), Geometry::scc(ranks)];
    let sims = geometries.into_iter().flat_map(|geometry| {
        let sim = Sim::new(geometry).with_step_limit(5_000_000);
        [sim.clone().with_garbage(), sim.with_launcher()]
    });
    sims.flat_map(move |sim| sim.seeds(seeds))
}

fn steps(core: &Core, most: u64) -> Duration {
    STEP * core.random(..most) as u32
}

/// Ends this rank within `most` steps, marked or not, and starts it again.
fn restart_soon(core: &Core, most: u64) {
    /// Orders the restart even if the rank ends inside the call that orders its end.
    struct Restart<'c>(&'c Core, Duration);

    impl Drop for Restart<'_> {
        fn drop(&mut self) {
            self.0.after(self.1, Event::Restart(self.0.rank()));
        }
    }

    let death = steps(core, most);
    let _restart = Restart(core, death + steps(core, most / 2));
    let end = if core.random(..3) == 0 { Event::Crash } else { Event::Kill };
    core.after(death, end(core.rank()));
}

/// Sums until a sum shows that every restart is over. Each rank gives its life, and the number of
/// sums since its last reset, so that a sum of different calls shows.
fn sum_until_recovered(ep: &mut Endpoint<Simulated>, restarts: u32, before_reset: impl Fn(&Core)) {
    let (core, ranks) = (ep.port().clone(), ep.ranks() as u32);
    let len = [3, 40, 400][(restarts + ranks) as usize % 3];
    let (mut calls, mut must_reset) = (0, core.restarts() > 0 && core.random(..2) == 0);
    loop {
        if std::mem::take(&mut must_reset) {
            before_reset(&core);
            ep.reset_collectives().unwrap();
            calls = 0;
        }
        calls += 1;
        let len = if calls % 2 == 0 { len } else { 3 };
        let (mut mine, mut sums) = (vec![calls; len], vec![0; len]);
        mine[..2].copy_from_slice(&[core.restarts(), 1 << ep.rank().0]);
        let summed = if calls % 3 == 0 { ep.barrier() } else { Ok(()) };
        match summed.and_then(|()| ep.allreduce(&mine, &mut sums, Sum)) {
            Ok(()) => {
                assert_eq!(sums[1], (1 << ranks) - 1);
                assert!(sums[2..].iter().all(|&sum| sum == calls * ranks), "{calls}: {sums:?}");
                if sums[0] == restarts {
                    return;
                }
                // A rank that was still attaching has no restart to be told of.
                must_reset = sums[0] > 0 && calls > 3;
            }
            Err(Error::Gone(_) | Error::Restarted(_) | Error::OutOfStep) => must_reset = true,
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn collectives_recover_from_a_death_at_any_step() {
    for sim in (2..=5).flat_map(|ranks| sims(ranks, 60)) {
        sim.run(|ep| {
            let core = ep.port();
            if core.restarts() == 0 && u64::from(ep.rank().0) == sim.seed() % ep.ranks() as u64 {
                restart_soon(core, 2000);
            }
            sum_until_recovered(ep, 1, |_| {});
        });
    }
}

#[test]
fn collectives_recover_from_a_second_death_during_the_reset() {
    for sim in (2..=5).flat_map(|ranks| sims(ranks, 100)) {
        let has_struck = Cell::new(false);
        sim.run(|ep| {
            let (me, ranks) = (ep.rank(), ep.ranks() as u64);
            let first = Rank((sim.seed() % ranks) as u8);
            let second = Rank((sim.seed() / ranks % ranks) as u8);
            if ep.port().restarts() == 0 && me == first {
                restart_soon(ep.port(), 2000);
            }
            sum_until_recovered(ep, 2, |core| {
                if me == second && !has_struck.replace(true) {
                    restart_soon(core, 100 * ranks);
                }
            });
        });
    }
}

#[test]
fn one_reset_each_is_enough_for_a_rank_that_returns_meanwhile() {
    for sim in (2..=5).flat_map(|ranks| sims(ranks, 15)) {
        sim.run(|ep| {
            let core = ep.port().clone();
            if ep.rank() == HOST && core.restarts() == 0 {
                core.after(steps(&core, 1000), Event::Restart(HOST));
                core.after(Duration::ZERO, Event::Crash(HOST));
            }
            core.pause(steps(&core, 1000));
            ep.reset_collectives().unwrap();
            assert_eq!(ep.allreduce_value(1, Sum), Ok(ep.ranks()));
        });
    }
}

/// What the host's MPB holds when it starts again.
#[derive(Clone, Copy, Debug)]
enum Remains {
    Kept,
    Zeros,
    Garbage,
}

fn hosts_that_restart(seeds: u64) -> impl Iterator<Item = (Sim, Remains)> {
    let sims = Caches::ALL.iter().flat_map(move |&caches| {
        Sim::new(Geometry::scc(4)).with_caches(caches).with_step_limit(5_000_000).seeds(seeds)
    });
    sims.flat_map(|sim| {
        [Remains::Kept, Remains::Zeros, Remains::Garbage].map(|it| (sim.clone(), it))
    })
}

/// For a rank other than the host to call.
fn restart_host(core: &Core, delay: Duration, remains: Remains) {
    let (start, len) = (Address { rank: HOST, offset: 0 }, Geometry::scc(4).mpb_size());
    core.after(delay, Event::Crash(HOST));
    let delay = delay + steps(core, 300);
    match remains {
        Remains::Kept => {}
        Remains::Zeros => core.after(delay, Event::Overwrite(start, vec![0; len])),
        Remains::Garbage => {
            core.after(delay, Event::Overwrite(start, pattern(core.random(..), len)));
        }
    }
    core.after(delay + steps(core, 300), Event::Restart(HOST));
}

/// Keeps every rank in the job until all are done.
fn stay(ep: &mut Endpoint<Simulated>) {
    let me = ep.rank();
    while ep.within(10 * AGES).probe(me) != Err(Error::TimedOut(me.into())) {}
}

/// Garbage in the host's header may read as a mark.
fn lock(ep: &mut Endpoint<Simulated>) {
    while let Err(error) = ep.lock(HOST) {
        assert_eq!(error, Error::Gone(HOST));
    }
}

#[test]
fn a_lock_stays_held_while_its_host_restarts() {
    for (sim, remains) in hosts_that_restart(15) {
        let (is_held, turns) = (Cell::new(false), Cell::new(0));
        sim.run(|ep| {
            let core = ep.port().clone();
            if ep.rank() == Rank(1) {
                core.pause(AGES / 2);
                ep.lock(HOST).unwrap();
                is_held.set(true);
                restart_host(&core, AGES / 2, remains);
                // First busy outside mpb, and then inside, where it answers the host.
                core.pause(AGES);
                stay(ep);
                is_held.set(false);
                assert_eq!(ep.unlock(HOST), Ok(()));
            } else if ep.rank() != HOST || core.restarts() > 0 {
                if ep.rank() != HOST {
                    core.pause(AGES - STEP * 500 + steps(&core, 1500));
                }
                lock(ep);
                assert!(!is_held.get(), "{remains:?}");
                turns.set(turns.get() + 1);
                ep.unlock(HOST).unwrap();
            }
            stay(ep);
        });
        assert_eq!(turns.get(), 3);
    }
}

#[test]
fn a_lock_has_one_holder_whenever_its_host_restarts() {
    for (sim, remains) in hosts_that_restart(60) {
        let is_held = Cell::new(false);
        sim.run(|ep| {
            let core = ep.port().clone();
            core.pause(AGES.saturating_sub(ep.now().since(mpb::Instant::from_nanos(0))));
            if ep.rank() == Rank(1) {
                restart_host(&core, steps(&core, 3000), remains);
            }
            for _ in 0..if ep.rank() != HOST || core.restarts() > 0 { 8 } else { 0 } {
                lock(ep);
                assert!(!is_held.replace(true), "{remains:?}");
                core.pause(steps(&core, 400));
                is_held.set(false);
                assert_eq!(ep.unlock(HOST), Ok(()));
            }
            stay(ep);
        });
    }
}

#[test]
fn no_ticket_is_handed_out_twice_without_word_of_the_restart() {
    for (sim, remains) in hosts_that_restart(60) {
        // The tickets of the count before the restart, and of the one after.
        let tickets = RefCell::new([HashSet::new(), HashSet::new()]);
        sim.run(|ep| {
            let core = ep.port().clone();
            core.pause(AGES.saturating_sub(ep.now().since(mpb::Instant::from_nanos(0))));
            if ep.rank() == Rank(1) {
                restart_host(&core, steps(&core, 3000), remains);
            }
            let (mut is_told, mut since) = (false, 0);
            while since < 3 {
                match ep.add_to_counter(HOST, 1) {
                    Ok(ticket) => {
                        let is_new = tickets.borrow_mut()[usize::from(is_told)].insert(ticket);
                        assert!(is_new && ticket < 1000, "ticket {ticket}, {remains:?}");
                        since += u32::from(is_told);
                    }
                    Err(Error::Restarted(HOST)) => is_told = true,
                    Err(error) => assert_eq!(error, Error::Gone(HOST)),
                }
            }
            stay(ep);
        });
        assert_eq!(tickets.borrow()[1], (0..12).collect());
    }
}

#[test]
fn a_wait_for_a_flag_is_told_once_that_its_writer_has_restarted() {
    for writer in [Source::Rank(HOST), Source::Any] {
        for sim in sims(2, 10) {
            sim.run(|ep| {
                let (core, flag) = (ep.port().clone(), ep.flag_at(0).unwrap());
                if ep.rank() == HOST {
                    ep.recv(Rank(1), &mut ()).unwrap();
                    core.pause(AGES);
                    return ep.write_flag(Rank(1), flag, 1).unwrap();
                }
                ep.write_flag(Rank(1), flag, 0).unwrap();
                core.after(AGES, Event::Restart(HOST));
                if sim.seed() % 2 == 0 {
                    // The restart is answered in a call that has no reason to report it.
                    stay(ep);
                }
                assert_eq!(ep.wait_flag(writer, flag, |set| set == 1), Err(Error::Restarted(HOST)));
                assert_eq!(ep.send(HOST, Tag(0), &()), Err(Error::Restarted(HOST)));
                ep.send(HOST, Tag(0), &()).unwrap();
                assert_eq!(ep.wait_flag(writer, flag, |set| set == 1), Ok(1));
            });
        }
    }
}

#[test]
fn a_wait_for_a_flag_does_not_report_a_restart_that_is_known() {
    for sim in sims(2, 5) {
        sim.run(|ep| {
            let (core, flag) = (ep.port().clone(), ep.flag_at(0).unwrap());
            if ep.rank() == Rank(1) {
                ep.write_flag(Rank(1), flag, 0).unwrap();
                core.after(AGES, Event::Restart(HOST));
            } else if core.restarts() == 0 {
                stay(ep);
            }
            ep.reset_collectives().unwrap();
            if ep.rank() == HOST {
                core.pause(AGES);
                ep.write_flag(Rank(1), flag, 1).unwrap();
            } else {
                assert_eq!(ep.wait_flag(HOST, flag, |set| set == 1), Ok(1));
            }
        });
    }
}
