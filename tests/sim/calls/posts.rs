//! Posts to a core that leaves, is flooded, or has missed its doorbell.

use std::sync::atomic::AtomicBool;

use mpb::{Channels, Endpoint, Instant, Port, Wait};

use super::*;

const MS: Duration = Duration::from_millis(1);

#[test]
fn a_post_to_a_core_that_leaves_runs_or_fails() {
    for (sim, by_hand) in
        sims(Geometry::scc(2), 30).flat_map(|it| [(it.clone(), true), (it, false)])
    {
        let runs = AtomicU32::new(0);
        let count = Function::new(|_, (): ()| _ = runs.fetch_add(1, Relaxed));
        let run = sim.run(|ep| {
            let (core, functions): (_, &Functions) = (ep.port().clone(), &[&count]);
            let calls = ep.take_calls::<2>(LANE, functions).unwrap();
            let dawdle = |steps| core.pause(STEP * core.random(..steps) as u32);
            if ep.rank() == A {
                let mut accepted = 0;
                while calls
                    .post(B, &count, ())
                    .inspect_err(|&it| assert_eq!(Err(it), ended(B)))
                    .is_ok()
                {
                    accepted += 1;
                    dawdle(60);
                }
                return accepted;
            }
            if by_hand {
                calls.serving(|| dawdle(2000));
                dawdle(200);
                ep.leave().unwrap();
                while calls.serve() {}
            } else {
                calls.serving(|| {
                    dawdle(2000);
                    core.masked(|| (dawdle(200), ep.leave().unwrap()));
                });
            }
            runs.load(Relaxed)
        });
        // The post that failed may have run too.
        let [accepted, ran] = [0, 1].map(|rank| run.results[rank].unwrap());
        assert!(ran == accepted || ran == accepted + 1, "{ran} of {accepted} ran in {sim:?}");
    }
}

/// Its caller may hold a lock that those functions take.
#[test]
fn a_post_with_no_time_to_wait_runs_no_function() {
    for sim in sims(Geometry::scc(2).with_max_box_depth(2), 3) {
        let runs = AtomicU32::new(0);
        let count = Function::new(|_, (): ()| _ = runs.fetch_add(1, Relaxed));
        sim.run(|ep| {
            let functions: &Functions = &[&count];
            let (core, calls) = (ep.port().clone(), ep.take_calls::<2>(LANE, functions).unwrap());
            if ep.rank() == B {
                calls.post(A, &count, ()).unwrap();
                return core.pause(AGES * 2);
            }
            core.pause(AGES);
            let posts = [(); 4].map(|()| calls.within(Duration::ZERO).post(B, &count, ()));
            assert_eq!(posts, [Ok(()), Ok(()), late(B), late(B)]);
            assert_eq!(runs.load(Relaxed), 0);
            calls.poll();
            assert_eq!(runs.load(Relaxed), 1);
        });
    }
}

/// A core whose doorbells are lost while the flag is set.
#[derive(Clone)]
struct Lossy<'f>(Core, &'f AtomicBool);

impl Port for Lossy<'_> {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn ring(&self, rank: Rank) {
        if !self.1.load(Relaxed) {
            self.0.ring(rank);
        }
    }

    fn sleep(&mut self, wait: &Wait) {
        self.0.sleep(wait);
    }
}

// SAFETY: the core does the masking.
#[expect(unsafe_code)]
unsafe impl Interruptible for Lossy<'_> {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        self.0.masked(section)
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        self.0.with_handler(handler, body)
    }

    fn may_sleep(&self) -> bool {
        self.0.may_sleep()
    }
}

#[test]
fn the_next_call_makes_up_for_a_doorbell_that_was_lost() {
    const GEOMETRY: Geometry = Geometry::scc(2).with_max_box_depth(4);
    // With no posts it is a call's doorbell that is lost. Four fill the ring.
    for (sim, posts) in sims(GEOMETRY, 3).flat_map(|sim| [0, 1, 4].map(|it| (sim.clone(), it))) {
        let is_lossy = AtomicBool::new(false);
        let run = sim.boot(|core| {
            let (port, table) =
                (Lossy(core.clone(), &is_lossy), Channels::<{ GEOMETRY.channels() }>::new());
            let mut ep =
                Endpoint::attach(core.clone(), table, GEOMETRY, core.rank(), port, AGES).unwrap();
            let calls = ep.take_calls::<2>(LANE, FUNCTIONS).unwrap();
            if core.rank() == B {
                return calls.serving(|| core.pause(AGES * 3));
            }
            core.pause(AGES);
            is_lossy.store(true, Relaxed);
            (0..posts).for_each(|number| calls.post(B, &DOUBLE, number).unwrap());
            if posts == 0 {
                assert_eq!(calls.within(10 * MS).call(B, &DOUBLE, 0), late(B));
            }
            is_lossy.store(false, Relaxed);
            assert_eq!(calls.within(10 * MS).call(B, &DOUBLE, 1), Ok(()));
        });
        run.unwrap_or_else(|failure| panic!("after {posts} posts: {failure}"));
    }
}

/// For 100 ms B posts a function of 20 us to A, which serves them around `body`. Rank 2 is silent.
fn flood<T>(
    sim: &Sim,
    runs: &AtomicU32,
    body: impl Fn(&Core, &dyn Fn() -> Result<(), CallError>) -> T,
) -> T {
    let run = sim.run(|ep| {
        let core = ep.port().clone();
        let work = Function::new(|_, (): ()| {
            runs.fetch_add(1, Relaxed);
            core.pause(MS / 50);
        });
        let functions: &Functions = &[&work];
        let calls = ep.take_calls::<3>(LANE, functions).unwrap();
        ep.barrier().unwrap();
        let (end, call) = (core.now() + 100 * MS, || calls.within(MS).call(Rank(2), &work, ()));
        match ep.rank() {
            A => return Some(calls.serving(|| body(&core, &call))),
            B => while core.now() < end && calls.within(20 * MS).post(A, &work, ()).is_ok() {},
            _ => core.pause(200 * MS),
        }
        None
    });
    run.results.into_iter().flatten().flatten().next().unwrap()
}

#[test]
fn a_deadline_holds_under_a_flood_of_posts() {
    for sim in sims(Geometry::scc(3), 3) {
        let took = flood(&sim, &AtomicU32::new(0), |core, call| {
            let start = core.now();
            assert_eq!(call(), late(Rank(2)));
            core.now().since(start)
        });
        assert!(took < 5 * MS, "a call with 1 ms took {took:?} in {sim:?}");
    }
}

#[test]
fn one_poster_does_not_starve_the_code_that_it_interrupts() {
    for depth in [1, 8, 256] {
        let geometry = Geometry::new(3).with_max_box_depth(depth);
        for sim in sims(geometry, 2) {
            let runs = AtomicU32::new(0);
            let most = flood(&sim, &runs, |core, _| {
                let (end, mut before, mut most) = (core.now() + 20 * MS, runs.load(Relaxed), 0);
                while core.now() < end {
                    let so_far = runs.load(Relaxed);
                    (most, before) = (most.max(so_far - before), so_far);
                }
                most as usize
            });
            // A quick poster may raise the next interrupt before this one has returned, but not for long.
            assert!((1..=depth + 128).contains(&most), "{most} ran in one step, at depth {depth}");
        }
    }
}

/// A post rings only if all before it has had its credit, so the drain must find one that is earlier.
#[test]
fn a_post_runs_however_soon_it_follows_a_post_or_a_call() {
    for sim in sims(Geometry::scc(2), 6) {
        let runs = AtomicU32::new(0);
        let count = Function::new(|_, (): ()| _ = runs.fetch_add(1, Relaxed));
        sim.run(|ep| {
            let functions: &Functions = &[&count];
            let (core, calls) = (ep.port().clone(), ep.take_calls::<2>(LANE, functions).unwrap());
            if ep.rank() == B {
                return calls.serving(|| core.pause(AGES));
            }
            core.pause(MS);
            for round in 1..=100 {
                match round % 2 {
                    0 => calls.post(B, &count, ()).unwrap(),
                    _ => _ = calls.within(Duration::ZERO).call(B, &count, ()),
                }
                core.pause(STEP * core.random(..100) as u32);
                calls.post(B, &count, ()).unwrap();
                core.pause(MS);
                assert_eq!(runs.load(Relaxed), 2 * round);
            }
        });
    }
}

#[test]
fn a_call_is_answered_before_the_drain_goes_on_to_a_slow_post() {
    for sim in sims(Geometry::scc(2), 3) {
        sim.run(|ep| {
            let core = ep.port().clone();
            let slow = Function::new(|_, (): ()| core.pause(AGES * 2));
            let functions: &Functions = &[&DOUBLE, &slow];
            let calls = ep.take_calls::<2>(LANE, functions).unwrap();
            if ep.rank() == A {
                let deadline = core.now() + AGES * 2;
                return assert_eq!(calls.until(deadline).call(B, &DOUBLE, 1), Ok(()));
            }
            core.pause(AGES);
            calls.post(B, &slow, ()).unwrap();
            calls.poll();
        });
    }
}

#[test]
fn a_call_is_found_after_a_drain_that_has_spent_its_budget_on_a_whole_ring() {
    for sim in sims(Geometry::new(2).with_max_box_depth(64), 1) {
        sim.run(|ep| {
            let (core, calls) = (ep.port().clone(), ep.take_calls::<2>(LANE, FUNCTIONS).unwrap());
            if ep.rank() == B {
                for has_more in [false, true, false] {
                    core.pause(AGES * 2);
                    assert_eq!(calls.serve(), has_more);
                }
                return core.pause(AGES);
            }
            core.pause(AGES * 3);
            (0..63).for_each(|number| calls.post(B, &DOUBLE, number).unwrap());
            (0..2).for_each(|number| calls.call(B, &DOUBLE, number).unwrap());
        });
    }
}
