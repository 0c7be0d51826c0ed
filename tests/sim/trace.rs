//! Timelines and statistics.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use mpb::calls::{Function, Functions, Targets};
use mpb::sim::{Event, Recording, SccMesh, Sim};
use mpb::trace::{Table, write_timeline};
use mpb::{Geometry, Lane, Rank, Sum, Tag};
use serde_json::json;

use self::timeline::Timeline;
use crate::{AGES, sims};

#[path = "../support/timeline.rs"]
mod timeline;

fn timeline(trace: &Recording) -> Timeline {
    let mut text = Vec::new();
    write_timeline(&trace.rings(), &mut text).unwrap();
    Timeline::parse(&text)
}

#[test]
fn each_message_of_the_conformance_suite_is_an_arrow_and_the_run_stays_the_same() {
    let sim = Sim::new(Geometry::scc(3));
    let run = |sim: Sim| {
        sim.run(|ep| {
            let mut scratch = vec![0; 4 << 10];
            let cases = mpb_conformance::cases().chain(mpb_conformance::halves::cases());
            cases.for_each(|case| _ = case.run(ep, &mut scratch).unwrap());
        })
    };
    let (plain, traced) = (run(sim.clone()), run(sim.with_trace(1 << 18)));
    assert_eq!((plain.elapsed, plain.counts), (traced.elapsed, traced.counts));
    let received =
        traced.trace.rings().iter().map(|ring| ring.statistics().received.messages).sum::<u64>();
    let timeline = timeline(&traced.trace);
    assert_eq!((timeline.arrows.len() as u64, timeline.dropped), (received, 0));
    assert!(received > 1000 && timeline.unfinished.is_empty());
}

#[test]
fn waiting_is_told_from_copying_a_collective_is_one_span_and_names_stay_text() {
    const NAME: &str = "a \"name\" with \\, \n, \0, </script> and \u{1f980}";
    let run = Sim::new(Geometry::scc(2).with_user_lanes(2))
        .with_model(SccMesh)
        .with_event(Duration::ZERO, Event::Stall(Rank(1), 3 * AGES))
        .with_trace(4096)
        .run(|ep| {
            match ep.rank() {
                Rank(0) => {
                    ep.span(NAME, |ep| ep.port().pause(AGES));
                    ep.send(Rank(1).on(Lane(1)), Tag(9), &[0u8; 300]).unwrap();
                }
                _ => _ = ep.recv(Rank(0).on(Lane(1)), &mut [0u8; 300]).unwrap(),
            }
            ep.allreduce(&[1u8; 20], &mut [0; 20], Sum).unwrap();
        });
    let timeline = timeline(&run.trace);
    assert_eq!(timeline.outermost("rank 0"), ["attach", NAME, "send", "allreduce"]);
    assert_eq!(timeline.outermost("rank 1"), ["attach", "recv", "allreduce"]);
    for path in ["recv/waiting for rank 0", "recv/waiting for rank 0/asleep", "recv/copying"] {
        assert!(timeline.spans.contains(&("rank 1".into(), path.into())), "{path}");
    }
    assert_eq!(
        timeline.arrows[0],
        ("rank 0".into(), "rank 1".into(), json!({"size": 300, "tag": 9, "lane": 1}))
    );
    let [sender, receiver] = [0, 1].map(|rank| run.trace.rings()[rank].statistics());
    assert_eq!((sender.sent, receiver.sent), (receiver.received, sender.received));
    assert_eq!(
        (
            sender.sent.bytes,
            receiver.sleeps,
            receiver.waiting.as_secs_f32().round() as u32,
            sender.waiting.as_secs()
        ),
        (344, 2, 1, 0)
    );
}

#[test]
fn a_full_ring_counts_what_it_drops_and_leaves_no_arrow_with_one_end() {
    let run = |events| {
        Sim::new(Geometry::scc(2)).with_trace(events).run(|ep| {
            ep.port().pause(AGES * ep.rank().0.into());
            for _ in 0..3000 {
                match ep.rank() {
                    Rank(0) => ep
                        .span("a name of several slots", |ep| ep.send(Rank(1), Tag(0), &0u64))
                        .unwrap(),
                    _ => _ = ep.recv(Rank(0), &mut 0u64).unwrap(),
                }
            }
        })
    };
    let (none, few, all) = (run(0).trace, run(64).trace, run(1 << 16).trace);
    let statistics = |trace: &Recording| trace.rings()[0].statistics();
    assert_eq!([statistics(&none), statistics(&few)], [statistics(&all); 2]);
    assert!(statistics(&all).full_lanes > 0 && statistics(&all).sent.messages == 3000);
    let (few, all) = (timeline(&few), timeline(&all));
    assert_eq!((all.arrows.len(), all.dropped), (3000, 0));
    assert!(few.dropped > 20_000 && (1..20).contains(&few.arrows.len()), "{few:?}");
}

#[test]
fn spans_nest_through_interrupts_panics_kills_and_deadlocks() {
    for sim in sims(Geometry::scc(3).with_user_lanes(2), 6) {
        let sim = sim.with_trace(1 << 14).with_event(AGES, Event::Kill(Rank(2)));
        let failure = sim.try_run(|ep| {
            let caught = panic::catch_unwind(AssertUnwindSafe(|| {
                ep.span("panics", |_| panic::resume_unwind(Box::new(())))
            }));
            assert!(caught.is_err());
            let double = Function::new(|_: Rank, number: u32| 2 * number);
            let functions: &Functions = &[&double];
            let calls = ep.take_calls::<3>(Lane(1), functions).unwrap();
            calls.serving(|| {
                (0..5).for_each(|number| calls.call(Targets::Others, &double, number).unwrap());
                ep.barrier().unwrap();
            });
            ep.port().pause(Duration::from_millis(10));
            _ = ep.span("stuck", |ep| ep.recv(ep.rank().next(2), &mut ()));
        });
        let timeline = timeline(&failure.unwrap_err().trace);
        // Each call to each other rank, and the barrier.
        assert!(timeline.arrows.len() == 3 * 5 * 2 + 4, "{}", timeline.arrows.len());
        for track in ["rank 0", "rank 1", "rank 2"] {
            let spans = timeline.outermost(track);
            assert_eq!([spans[1], spans[spans.len() - 1]], ["panics", "stuck"]);
        }
    }
}

#[test]
fn the_table_of_255_ranks_is_short() {
    let job = mpb::hosted::Job::traced(Geometry::scc(255).with_mpb_size(64 << 10), 0, 0).unwrap();
    let mut all: Vec<_> = Rank::all(255).map(|rank| job.join(rank).unwrap()).collect();
    all.iter_mut().for_each(|ep| _ = ep.try_probe(Rank(7)));
    all[7].within(AGES).send(Rank(9), Tag(0), &[0u8; 20]).unwrap();
    all[9].within(AGES).recv(Rank(7), &mut [0u8; 20]).unwrap();
    let table = Table(&job.rings()).to_string();
    let firsts: Vec<_> =
        table.lines().map(|line| line.split_whitespace().next().unwrap()).collect();
    assert_eq!(firsts[..7], ["rank", "0-6", "7", "8", "9", "10-254", "all"], "{table}");
    assert!(
        firsts.len() <= 10 && table.ends_with("7 -> 9             20 bytes in 1 message"),
        "{table}"
    );
}
