//! Calls on other cores, while those are busy, masked, late, dead or restarted.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use mpb::calls::{CallError, Function, Functions, Registered, Targets};
use mpb::sim::{Core, Event, STEP, Sim};
use mpb::{Error, Geometry, Interruptible, Lane, Rank, RankSet, Tag};

use crate::{AGES, sims};

mod posts;
mod refusals;
#[path = "../../examples/shootdown/program.rs"]
mod shootdown;

const A: Rank = Rank(0);
const B: Rank = Rank(1);
const LANE: Lane = Lane(0);
const NONE: RankSet = RankSet::EMPTY;

static DOUBLE: Function<u32, u32> = Function::new(|_, number| 2 * number);
static FUNCTIONS: &Functions = &[&DOUBLE];

fn late(rank: Rank) -> Result<(), CallError> {
    Err(CallError::Incomplete { late: rank.into(), ended: NONE, refused: NONE })
}

fn ended(rank: Rank) -> Result<(), CallError> {
    Err(CallError::Incomplete { late: NONE, ended: rank.into(), refused: NONE })
}

/// Each rank calls all, in each form and with any mask, while two of them are killed.
fn all_call_all(sim: &Sim, ranks: usize, rounds: u32) {
    let victims = RankSet::from([B, Rank(ranks as u8 - 1)]);
    // By target and then by caller: the latest round that has run.
    let ran: Vec<_> = (0..ranks * ranks).map(|_| AtomicU32::new(0)).collect();
    let ran = |target: Rank, caller: Rank| &ran[target.index() * ranks + caller.index()];
    sim.run(|ep| {
        let (me, core) = (ep.rank(), ep.port().clone());
        let note = Function::new(|caller: Rank, round: u32| {
            assert_eq!(ran(me, caller).swap(round, Relaxed), round - 1, "out of order");
            round * 1000 + u32::from(me.0)
        });
        let functions: &Functions = &[&note];
        let calls = ep.take_calls::<48>(LANE, functions).unwrap();
        ep.barrier().unwrap();
        core.pause(AGES);
        if victims.contains(me) {
            core.after(STEP * core.random(..150 * (ranks * ranks) as u64) as u32, Event::Kill(me));
        }
        let make_call = |round: u32| {
            let (form, all, mut answered) = (core.random(..3), RankSet::all(ranks), NONE);
            let result = match form {
                0 => calls.post(all, &note, round),
                1 => calls.call(all, &note, round),
                _ => calls.collect(all, &note, round, |rank, result| {
                    assert_eq!(result, round * 1000 + u32::from(rank.0));
                    answered.insert(rank);
                }),
            };
            let ended = match result {
                Ok(()) => NONE,
                Err(CallError::Incomplete { late: NONE, ended, refused: NONE }) => ended,
                Err(error) => panic!("{error}"),
            };
            assert_eq!(ended - victims, NONE);
            assert!(form == 0 || (all - ended).iter().all(|it| ran(it, me).load(Relaxed) == round));
            assert!(form != 2 || answered == all - ended);
        };
        calls.serving(|| {
            for round in 1..=rounds {
                if core.random(..2) == 0 {
                    core.masked(|| make_call(round))
                } else {
                    make_call(round)
                }
            }
            core.pause(AGES * 10);
        });
        let mut survivors = (RankSet::all(ranks) - victims).into_iter();
        assert!(survivors.all(|caller| ran(me, caller).load(Relaxed) == rounds));
    });
}

#[test]
fn all_ranks_call_all_at_once_while_some_die() {
    for geometry in [Geometry::new(4), Geometry::scc(5), Geometry::scc(4).with_max_box_depth(1)] {
        sims(geometry, 15).for_each(|sim| all_call_all(&sim, geometry.ranks(), 5));
    }
}

#[test]
fn all_48_ranks_of_the_scc_call_all_at_once_while_some_die() {
    Sim::new(Geometry::scc(48)).seeds(2).for_each(|sim| all_call_all(&sim, 48, 2));
}

#[test]
fn a_call_to_n_busy_ranks_rings_n_doorbells() {
    for ranks in [2, 5, 48] {
        let run = Sim::new(Geometry::scc(ranks)).run(|ep| {
            let (core, calls) = (ep.port().clone(), ep.take_calls::<48>(LANE, FUNCTIONS).unwrap());
            calls.serving(|| {
                core.pause(AGES);
                let before = core.counts();
                core.pause(AGES);
                if ep.rank() == A {
                    // As a kernel's does, it spins, and so is not rung for the answers.
                    core.masked(|| calls.call(Targets::Others, &DOUBLE, 1)).unwrap();
                }
                core.pause(AGES);
                let doorbells = (core.counts() - before).doorbells;
                core.pause(AGES);
                doorbells
            })
        });
        assert_eq!(run.results.into_iter().flatten().sum::<u64>(), ranks as u64 - 1);
    }
}

#[test]
fn all_targets_are_rung_before_any_is_waited_for() {
    let started = AtomicU32::new(0);
    Sim::new(Geometry::scc(5)).run(|ep| {
        let core = ep.port().clone();
        let meet = Function::new(|_: Rank, (): ()| {
            started.fetch_add(1, Relaxed);
            core.pause(AGES);
            assert_eq!(started.load(Relaxed), 4);
        });
        let functions: &Functions = &[&meet];
        let calls = ep.take_calls::<5>(LANE, functions).unwrap();
        calls.serving(|| match ep.rank() {
            A => calls.call(Targets::Others, &meet, ()).unwrap(),
            _ => core.pause(AGES * 3),
        });
    });
    assert_eq!(started.into_inner(), 4);
}

#[test]
fn a_late_answer_is_never_taken_for_that_of_a_later_call() {
    for sim in sims(Geometry::scc(3), 9) {
        sim.run(|ep| {
            let (core, calls) = (ep.port().clone(), ep.take_calls::<3>(LANE, FUNCTIONS).unwrap());
            if ep.rank() == B {
                core.pause(AGES);
            }
            calls.serving(|| {
                if ep.rank() == A {
                    let mut results = Vec::new();
                    let mut keep = |rank, result| results.push((rank, result));
                    let soon = calls.within(AGES / 2);
                    assert_eq!(soon.collect(Targets::Others, &DOUBLE, 1, &mut keep), late(B));
                    assert_eq!(soon.call(B, &DOUBLE, 2), late(B));
                    assert_eq!(calls.collect(B, &DOUBLE, 3, &mut keep), Ok(()));
                    assert_eq!(results, [(Rank(2), 2), (B, 6)]);
                }
                core.pause(AGES * 2);
            });
        });
    }
}

#[test]
fn a_rank_that_spins_with_interrupts_masked_still_answers() {
    for sim in sims(Geometry::scc(2), 6) {
        let lock = AtomicU8::new(1);
        sim.run(|ep| {
            let (core, calls) = (ep.port().clone(), ep.take_calls::<2>(LANE, FUNCTIONS).unwrap());
            calls.serving(|| {
                core.masked(|| {
                    if ep.rank() == A {
                        assert_eq!(calls.call(B, &DOUBLE, 1), Ok(()));
                        lock.store(0, Relaxed);
                    }
                    while lock.load(Relaxed) == 1 {
                        calls.poll();
                    }
                });
            });
        });
    }
}

#[test]
fn a_call_ends_for_a_target_that_restarts_and_the_next_reaches_its_successor() {
    for sim in sims(Geometry::scc(2), 9) {
        let starts = AtomicU8::new(0);
        sim.with_event(AGES, Event::Restart(B)).run(|ep| {
            let (core, calls) = (ep.port().clone(), ep.take_calls::<2>(LANE, FUNCTIONS).unwrap());
            if ep.rank() == B && starts.fetch_add(1, Relaxed) == 0 {
                core.pause(AGES * 5);
            }
            calls.serving(|| {
                if ep.rank() == A {
                    assert_eq!(calls.collect(B, &DOUBLE, 1, |_, _| panic!("no answer")), ended(B));
                    assert_eq!(calls.collect(B, &DOUBLE, 2, |_, it| assert_eq!(it, 4)), Ok(()));
                }
                core.pause(AGES);
            });
        });
    }
}

#[test]
fn a_call_on_all_means_those_present_and_outlasts_one_that_leaves() {
    for sim in sims(Geometry::scc(5), 9) {
        let geometry = Geometry::scc(5);
        let run = sim.boot(|core| {
            // Rank 3 comes late, and rank 4 never.
            core.pause([0, 0, 0, 3, 10].map(|ages| AGES * ages)[core.rank().index()]);
            let mut ep = core.join(geometry).ok().filter(|_| core.rank() != Rank(4))?;
            let (calls, mut answers) = (ep.take_calls::<5>(LANE, FUNCTIONS).unwrap(), Vec::new());
            if core.rank() == B {
                core.pause(AGES * 2);
                return ep.leave().ok().map(|()| answers);
            }
            calls.serving(|| {
                for pause in [AGES, AGES * 3] {
                    core.pause(pause);
                    let mut answered = NONE;
                    if core.rank() == A {
                        calls
                            .collect(Targets::All, &DOUBLE, 1, |it, _| answered.insert(it))
                            .unwrap();
                    }
                    answers.push(answered.to_string());
                }
                core.pause(AGES * 2);
            });
            Some(answers)
        });
        assert_eq!(run.unwrap().results[0], Some(Some(vec!["0, 2".into(), "0, 2-3".into()])));
    }
}

#[test]
fn a_function_can_post_but_not_wait() {
    use std::sync::OnceLock;

    use mpb::calls::Calls;
    use mpb::sim::Simulated;

    static CALLS: OnceLock<Calls<Simulated, 1>> = OnceLock::new();
    static COUNT: AtomicU32 = AtomicU32::new(0);
    static COUNT_UP: Function<()> = Function::new(|_, ()| _ = COUNT.fetch_add(1, Relaxed));
    static NESTED: Function<()> = Function::new(|caller, ()| {
        let calls = CALLS.get().unwrap();
        assert_eq!(calls.call(caller, &COUNT_UP, ()), Err(CallError::InFunction));
        assert_eq!(calls.post(caller, &COUNT_UP, ()), Ok(()));
    });
    static BOTH: &Functions = &[&COUNT_UP, &NESTED];
    Sim::new(Geometry::scc(1)).run(|ep| {
        let calls = CALLS.get_or_init(|| ep.take_calls(LANE, BOTH).unwrap());
        assert_eq!(calls.call(A, &NESTED, ()), Ok(()));
        calls.poll();
        assert_eq!(COUNT.load(Relaxed), 1);
    });
}

#[test]
fn a_function_that_panics_is_never_taken_to_have_run() {
    static BROKEN: Function<()> = Function::new(|_, ()| std::panic::resume_unwind(Box::new(())));
    Sim::new(Geometry::scc(2)).run(|ep| {
        let functions: &Functions = &[&BROKEN];
        let calls = ep.take_calls::<2>(LANE, functions).unwrap();
        if ep.rank() == A {
            return assert_eq!(calls.call(Targets::Others, &BROKEN, ()), ended(B));
        }
        ep.port().pause(AGES);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| calls.poll())).is_err());
        assert_eq!(calls.call(A, &BROKEN, ()), Err(Error::Detached.into()));
        assert!(ep.give_back(calls).is_err());
    });
}

#[test]
fn a_refusal_outlasts_giving_the_lane_back() {
    Sim::new(Geometry::scc(2)).run(|ep| {
        let (core, functions) = (ep.port().clone(), if ep.rank() == A { FUNCTIONS } else { &[] });
        let calls = ep.take_calls::<2>(LANE, functions).unwrap();
        if ep.rank() == A {
            core.after(AGES / 2, Event::Stall(A, AGES));
            let refused = CallError::Incomplete { late: NONE, ended: NONE, refused: B.into() };
            return assert_eq!(calls.call(B, &DOUBLE, 1), Err(refused));
        }
        core.pause(AGES);
        calls.poll();
        assert!(ep.give_back(calls).is_ok());
        core.pause(AGES);
    });
}

#[test]
fn the_answer_to_a_late_call_wakes_an_endpoint_that_waits_for_its_line() {
    Sim::new(Geometry::scc(2).with_max_box_depth(1)).run(|ep| {
        let (core, calls) = (ep.port().clone(), ep.take_calls::<2>(LANE, FUNCTIONS).unwrap());
        if ep.rank() == A {
            core.pause(AGES / 2);
            // A call that has slept has asked for the doorbell already.
            assert_eq!(calls.within(Duration::ZERO).call(B, &DOUBLE, 1), late(B));
            ep.give_back(calls).unwrap();
            return ep.send(B, Tag(0), &7u32).unwrap();
        }
        calls.poll();
        core.pause(AGES);
        calls.poll();
        ep.give_back(calls).unwrap();
        assert_eq!(ep.recv_value::<u32>(A).unwrap().0, 7);
    });
}

#[test]
fn a_rank_cannot_list_a_handler_on_the_core_of_another() {
    let lent = Mutex::new(None);
    let run = Sim::new(Geometry::scc(2)).try_run(|ep| {
        let first: Core = lent.lock().unwrap().get_or_insert(ep.port().clone()).clone();
        first.with_handler(&|| (), || ());
    });
    assert!(run.unwrap_err().to_string().contains("only on its own core"));
}

#[test]
fn what_a_caller_may_not_do_is_a_named_error() {
    static OTHER: Function<u8> = Function::new(|_, _| ());
    Sim::new(Geometry::scc(2)).run(|ep| {
        let (core, errors) = (ep.port().clone(), Mutex::new(Vec::new()));
        let functions: &Functions = if ep.rank() == A { &[&DOUBLE] } else { &[&OTHER] };
        let calls = ep.take_calls::<2>(LANE, functions).unwrap();
        // A handler that interrupts a caller makes a call of its own.
        let intruder = || errors.lock().unwrap().push(calls.call(A, &DOUBLE, 1));
        if ep.rank() == B {
            core.pause(AGES);
            mpb::Port::ring(&core, A);
            core.pause(AGES);
            return calls.serving(|| core.pause(AGES));
        }
        assert_eq!(calls.call(B, &OTHER, 1), Err(CallError::NotRegistered));
        let no_such_rank = Error::NoSuchRank { rank: Rank(2), ranks: 2 };
        assert_eq!(calls.call(Rank(2), &DOUBLE, 1), Err(no_such_rank.into()));
        core.pause(AGES / 2);
        let refused = core.with_handler(&intruder, || calls.call(B, &DOUBLE, 1)).unwrap_err();
        assert_eq!(refused.to_string(), "rank 1 did not understand the call");
        assert_eq!(errors.lock().unwrap()[0], Err(CallError::Busy));
    });
}

struct Mmu<'m> {
    core: Core,
    /// The page table, and the first frame in use.
    shared: &'m [AtomicU8; 2],
    tlb: AtomicU8,
    is_deaf: bool,
}

impl shootdown::Mmu for Mmu<'_> {
    fn map(&self, _: u64, frame: u8) {
        self.shared[0].store(frame, Relaxed);
    }

    fn invalidate(&self, _: u64) {
        // So that a caller that did not wait would be caught.
        self.core.pause(STEP * 100);
        if !self.is_deaf {
            self.tlb.store(self.shared[0].load(Relaxed), Relaxed);
        }
    }

    fn touch(&self, _: u64) -> u8 {
        self.core.pause(STEP * 20);
        self.tlb.load(Relaxed)
    }

    fn free_below(&self, frame: u8) {
        self.shared[1].store(frame, Relaxed);
    }

    fn first_in_use(&self) -> u8 {
        self.shared[1].load(Relaxed)
    }
}

#[test]
fn the_shootdown_leaves_no_stale_translation_and_would_notice_one() {
    let run = |sim: &Sim, deaf: Option<Rank>| {
        let shared = &[0, 0].map(AtomicU8::new);
        sim.try_run(|ep| {
            let (core, is_deaf) = (ep.port().clone(), deaf == Some(ep.rank()));
            shootdown::run::<4>(ep, &Mmu { core, shared, tlb: AtomicU8::new(0), is_deaf }).unwrap();
            assert_eq!(shared[1].load(Relaxed), shootdown::LAST_FRAME);
        })
    };
    for sim in sims(Geometry::scc(4), 3).chain(sims(Geometry::new(4), 1)) {
        run(&sim, None).unwrap_or_else(|failure| panic!("{failure}"));
    }
    let failure = run(&Sim::new(Geometry::scc(4)), Some(B)).unwrap_err().to_string();
    assert!(failure.contains("stale translation"), "{failure}");
}

#[test]
fn a_poll_and_a_caller_ring_for_the_calls_that_they_leave() {
    Sim::new(Geometry::new(1)).run(|ep| {
        let (core, calls) = (ep.port().clone(), ep.take_calls::<1>(LANE, FUNCTIONS).unwrap());
        calls.enable();
        (0..150).for_each(|number| calls.post(A, &DOUBLE, number).unwrap());
        let doorbells = |serve: &dyn Fn()| {
            let before = core.counts();
            serve();
            (core.counts() - before).doorbells
        };
        let poll = || calls.poll();
        let call = || assert_eq!(calls.within(Duration::ZERO).call(A, &DOUBLE, 0), late(A));
        assert_eq!([doorbells(&poll), doorbells(&call), doorbells(&poll)], [1, 1, 0]);
    });
}

/// Another thread's drain may take the result with the lane muted, and then nobody else has rung.
#[test]
fn a_drain_that_takes_a_result_rings_for_its_sleeping_caller() {
    Sim::new(Geometry::new(2)).run(|ep| {
        let (core, calls) = (ep.port().clone(), ep.take_calls::<2>(LANE, FUNCTIONS).unwrap());
        if ep.rank() == B {
            core.pause(AGES * 2);
            calls.poll();
            return core.pause(AGES);
        }
        core.pause(AGES);
        calls.serving(|| {
            let before = core.counts();
            calls.collect(B, &DOUBLE, 1, |_, result| assert_eq!(result, 2)).unwrap();
            assert_eq!((core.counts() - before).doorbells, 1);
        });
    });
}

#[test]
fn a_result_outlasts_a_restart_of_its_rank_while_another_is_awaited() {
    for sim in sims(Geometry::scc(3), 3) {
        sim.run(|ep| {
            let (core, calls) = (ep.port().clone(), ep.take_calls::<3>(LANE, FUNCTIONS).unwrap());
            if ep.rank() == A {
                let mut results = Vec::new();
                calls.collect(Targets::Others, &DOUBLE, 21, |_, it| results.push(it)).unwrap();
                return assert_eq!(results, [42, 42]);
            }
            if ep.rank() == B {
                calls.serving(|| core.pause(AGES));
                ep.rejoin().unwrap();
            }
            core.pause(2 * AGES);
            calls.serving(|| core.pause(AGES));
        });
    }
}

#[test]
fn a_function_can_enable_the_calls_that_it_has_disabled() {
    for sim in sims(Geometry::scc(2), 3) {
        sim.run(|ep| {
            let (core, own) = (ep.port().clone(), OnceLock::<&(dyn Fn() + Sync)>::new());
            let toggle = Function::new(|_, (): ()| own.get().unwrap()());
            let functions = std::mem::ManuallyDrop::new([&toggle as &dyn Registered]);
            let calls = std::mem::ManuallyDrop::new(ep.take_calls::<2>(LANE, &*functions).unwrap());
            let off_and_on = || (calls.disable(), calls.enable()).1;
            _ = own.set(&off_and_on);
            if ep.rank() == B {
                return calls.serving(|| core.pause(3 * AGES));
            }
            for _ in 0..2 {
                core.pause(AGES);
                assert_eq!(calls.within(AGES / 2).call(B, &toggle, ()), Ok(()));
            }
        });
    }
}

#[test]
fn a_caller_that_sleeps_with_delivery_disabled_is_woken_to_serve() {
    for sim in sims(Geometry::scc(3), 3) {
        sim.run(|ep| {
            let (core, calls) = (ep.port().clone(), ep.take_calls::<3>(LANE, FUNCTIONS).unwrap());
            match ep.rank() {
                A => calls.call(B, &DOUBLE, 1).unwrap(),
                B => (core.pause(AGES * 3), calls.poll()).1,
                _ => (core.pause(AGES), calls.within(AGES).call(A, &DOUBLE, 1).unwrap()).1,
            }
        });
    }
}
