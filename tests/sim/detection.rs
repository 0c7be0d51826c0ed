//! The simulator notices what it claims to.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mpb::memory::{Address, Memory};
use mpb::sim::{Caches, Cause, Core, Sim};
use mpb::{Geometry, Rank, Source, Tag};

const LINE: Address = Address { rank: Rank(0), offset: 64 };

fn pair() -> Sim {
    Sim::new(Geometry::scc(2))
}

/// What rank 1 reads of a word that it had cached and that rank 0 then wrote.
fn seen(caches: Caches, flushes: bool, invalidates: bool) -> u32 {
    let run = pair().with_caches(caches).boot(|core: &Core| {
        if core.rank() == Rank(0) {
            core.pause(Duration::from_secs(1));
            core.store(LINE, 7, Relaxed);
            if flushes {
                core.flush(LINE, 4);
            }
        } else {
            core.load(LINE, Relaxed);
        }
        core.pause(Duration::from_secs(2));
        if invalidates && core.rank() == Rank(1) {
            core.invalidate(LINE, 4);
        }
        core.load(LINE, Relaxed)
    });
    run.unwrap().results[1].unwrap()
}

#[test]
fn a_write_is_seen_only_after_a_flush_and_an_invalidation() {
    assert_eq!(
        [(true, true), (true, false), (false, true)].map(|(f, i)| seen(Caches::Scc, f, i)),
        [7, 0, 0]
    );
    assert_eq!(seen(Caches::WriteBack, true, true), 7);
}

#[test]
fn two_writers_on_a_line_are_named() {
    let failure = pair().boot(|core| {
        core.store(Address { offset: 64 + 4 * u32::from(core.rank().0), ..LINE }, 1, Relaxed);
    });
    assert!(matches!(failure.unwrap_err().cause, Cause::TwoWriters { line: LINE, .. }));
}

#[test]
fn an_access_out_of_bounds_is_named() {
    let at = Address { offset: 8190, ..LINE };
    let cause = pair().boot(|core| core.write(at, &[0; 3])).unwrap_err().cause;
    assert!(matches!(cause, Cause::OutOfBounds { len: 3, .. }), "{cause}");
}

#[test]
fn a_deadlock_says_who_waits_and_which_seed_replays_it() {
    let failure = pair().with_seed(41).try_run(|ep| ep.recv(ep.rank().next(2), &mut ()));
    let text = failure.unwrap_err().to_string();
    assert!(
        text.contains("rank 1 waits in recv for rank 0") && text.contains("MPB_SEED=41"),
        "{text}"
    );
}

#[test]
fn a_rank_that_polls_for_ever_meets_the_step_limit() {
    let sim = pair().with_step_limit(10_000);
    let failure = sim.try_run(|ep| while ep.try_probe(Source::Any).is_err() {}).unwrap_err();
    assert!(matches!(failure.cause, Cause::Livelock { .. }), "{failure}");
}

#[test]
fn the_seed_decides_the_schedule() {
    let first_sender = |seed| {
        Sim::new(Geometry::scc(4)).with_seed(seed).run(|ep| {
            ep.send(Rank(0), Tag(0), &()).unwrap();
            let senders = (0..4).filter(|_| ep.rank() == Rank(0)).count();
            let order: Vec<_> =
                (0..senders).map(|_| ep.recv(Source::Any, &mut ()).unwrap().from).collect();
            ep.barrier().unwrap();
            order
        })
    };
    assert_eq!(first_sender(5), first_sender(5));
    assert!((0..50).any(|seed| first_sender(seed).results != first_sender(5).results));
}

/// Whether rank 1 ever has the new first word of a line with the old second one.
fn is_ever_torn(caches: Caches, flushes_each_word: bool) -> bool {
    let second = Address { offset: LINE.offset + 4, ..LINE };
    (0..300).map(|seed| pair().with_caches(caches).with_seed(seed)).any(|sim| {
        let run = sim.boot(|core| {
            if core.rank() == Rank(0) {
                for at in [second, LINE] {
                    core.store(at, 1, Relaxed);
                    if flushes_each_word || at == LINE {
                        core.flush(at, 4);
                    }
                }
                return false;
            }
            while core.load(LINE, Relaxed) == 0 {
                core.invalidate(LINE, 4);
            }
            // With each word flushed in order, only a torn fill can bring an old one.
            if !flushes_each_word {
                core.invalidate(LINE, 4);
            }
            core.load(second, Relaxed) == 0
        });
        run.unwrap().results[1].unwrap()
    })
}

#[test]
fn only_torn_caches_tear_write_backs_and_fills() {
    for &caches in Caches::ALL {
        let torn = [false, true].map(|flushes_each_word| is_ever_torn(caches, flushes_each_word));
        assert_eq!(torn, [caches == Caches::Torn; 2], "{caches:?}");
    }
}
