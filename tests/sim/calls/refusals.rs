//! What a target or an endpoint refuses, and that nothing else passes for refused.

use mpb::calls::Registered;

use super::*;

fn refused(rank: Rank) -> Result<(), CallError> {
    Err(CallError::Incomplete { late: NONE, ended: NONE, refused: rank.into() })
}

#[test]
fn a_call_is_reported_as_refused_exactly_if_it_has_not_run() {
    for sim in sims(Geometry::scc(2), 9) {
        let runs = AtomicU32::new(0);
        let known = Function::new(|_, (): ()| _ = runs.fetch_add(1, Relaxed));
        let unknown = Function::new(|_, (): ()| ());
        sim.run(|ep| {
            let functions: &Functions =
                if ep.rank() == A { &[&known, &unknown] } else { &[&known] };
            let (core, calls) = (ep.port().clone(), ep.take_calls::<2>(LANE, functions).unwrap());
            if ep.rank() == B {
                return calls.serving(|| core.pause(AGES));
            }
            for count in 1..=30 {
                match core.random(..4) {
                    0 => assert_eq!(calls.call(B, &unknown, ()), refused(B)),
                    1 => assert_eq!(calls.collect(B, &unknown, (), |_, ()| panic!()), refused(B)),
                    2 => calls.post(B, &unknown, ()).unwrap(),
                    _ => _ = calls.within(Duration::ZERO).call(B, &unknown, ()).unwrap_err(),
                }
                let result = match core.random(..2) {
                    0 => calls.call(B, &known, ()),
                    _ => calls.collect(B, &known, (), |_, ()| ()),
                };
                assert_eq!((result, runs.load(Relaxed)), (Ok(()), count));
            }
        });
    }
}

#[test]
fn a_function_with_another_name_or_size_is_refused() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    fn count<T, R: Default>(_: Rank, _: T) -> R {
        RUNS.fetch_add(1, Relaxed);
        R::default()
    }
    static OURS: Function<u32, u32> = Function::named("flush", count);
    let theirs: [(&dyn Registered, _); 7] = [
        (&Function::named("flush", count::<u64, u32>), refused(B)),
        (&Function::named("flush", count::<u16, u32>), refused(B)),
        (&Function::named("flush", count::<u32, u64>), refused(B)),
        (&Function::named("flush", count::<u32, ()>), refused(B)),
        (&Function::named("protect", count::<u32, u32>), refused(B)),
        (&Function::new(count::<u32, u32>), refused(B)),
        (&Function::named("flush", count::<u32, u32>), Ok(())),
    ];
    for (function, expected) in theirs {
        Sim::new(Geometry::scc(2)).run(|ep| {
            let functions = [if ep.rank() == A { &OURS } else { function }];
            let calls = ep.take_calls::<2>(LANE, &functions).unwrap();
            if ep.rank() == B {
                return calls.serving(|| ep.port().pause(AGES));
            }
            calls.post(B, &OURS, 1).unwrap();
            assert_eq!(calls.call(B, &OURS, 1), expected);
            assert_eq!(calls.collect(B, &OURS, 1, |_, _| assert!(expected.is_ok())), expected);
        });
        assert_eq!(RUNS.swap(0, Relaxed), if expected.is_ok() { 3 } else { 0 });
    }
}

/// Calls that crossed on two lanes would each wait for the other.
#[test]
fn a_second_lane_of_calls_is_refused_while_the_first_is_out() {
    Sim::new(Geometry::scc(1).with_user_lanes(2)).run(|ep| {
        let first = ep.take_calls::<1>(LANE, FUNCTIONS).unwrap();
        for _ in 0..2 {
            let second = ep.take_calls::<1>(Lane(1), FUNCTIONS);
            assert_eq!(second.err(), Some(Error::LaneTaken { rank: A, lane: LANE }));
        }
        ep.give_back(first).unwrap();
        let second = ep.take_calls::<1>(Lane(1), FUNCTIONS).unwrap();
        assert_eq!(second.call(A, &DOUBLE, 1), Ok(()));
        ep.rejoin().unwrap();
        assert_eq!(second.call(A, &DOUBLE, 1), Err(Error::Detached.into()));
        assert_eq!(ep.take_calls::<1>(LANE, FUNCTIONS).unwrap().call(A, &DOUBLE, 1), Ok(()));
    });
}
