//! `--trace` and `--stats`.

use std::{fs, thread};

use mpb::{Rank, Tag};
use tempfile::NamedTempFile;

use crate::harness::*;
use crate::timeline::Timeline;

fn with_trace(flags: &str) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    let flags = format!("{flags} --trace {}", file.path().display());
    (file, flags)
}

#[test]
fn a_rank_that_is_killed_leaves_its_trace() {
    let (file, flags) = with_trace("-n 2 --stats");
    let command = job(&flags, |ep| {
        let other = ep.rank().next(2);
        (0..100).for_each(|_| _ = ep.sendrecv(other, Tag(3), &0u64, other, &mut 0u64).unwrap());
        ep.span("the end", |ep| match ep.rank() {
            Rank(0) => _ = ep.recv(other, &mut ()).unwrap_err(),
            _ => kill_this_rank(),
        });
    });
    run(command).exited(137).said("0 -> 1            800 bytes in 100 messages");
    let timeline = Timeline::parse(&fs::read(file).unwrap());
    assert_eq!((timeline.arrows.len(), timeline.dropped), (200, 0));
    assert_eq!(
        (timeline.outermost("rank 1").len(), &timeline.unfinished[..]),
        (102, &["the end".into()][..])
    );
}

#[test]
fn each_thread_has_a_track_and_a_full_ring_says_so() {
    let (file, flags) = with_trace("-n 1 --trace-events 256");
    let command = job(&flags, |ep| {
        let mut receiver = ep.take_receiver(Rank(0)).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| (0..1000).for_each(|_| _ = receiver.recv(&mut 0u32).unwrap()));
            (0..1000u32).for_each(|number| ep.send(Rank(0), Tag(0), &number).unwrap());
        });
    });
    let finished = run(command).exited(0);
    let timeline = Timeline::parse(&fs::read(file).unwrap());
    finished.said(&format!("lacks the {} oldest events", timeline.dropped));
    assert!(
        timeline.spans.iter().any(|(track, name)| track == "rank 0, thread 1" && name == "recv")
    );
    assert!(timeline.arrows.iter().all(|(from, to, _)| from != to) && !timeline.arrows.is_empty());
}

#[test]
fn a_trace_that_cannot_be_made_says_why_and_keeps_the_last() {
    let (file, flags) = with_trace("-n 2");
    fs::write(&file, "earlier").unwrap();
    run(script(&flags, "true")).exited(1).said("build the program with mpb's `trace` feature");
    assert_eq!(fs::read_to_string(&file).unwrap(), "earlier");
    let finished = run(script("-n 1 --trace /no/such/folder/file", "echo ran")).exited(1);
    assert!(finished.said("cannot write /no/such/folder/file").stdout.is_empty());
}

#[test]
fn output_can_be_in_the_order_written() {
    let command = job("-n 3 --in-order", |ep| {
        // The test harness of each rank has a line of its own.
        ep.barrier().unwrap();
        for turn in 0..300 {
            if turn % 3 == ep.rank().index() {
                eprint!("{turn} ");
            }
            ep.barrier().unwrap();
        }
    });
    assert_eq!(
        run(command).exited(0).stderr,
        (0..300).map(|turn| format!("{turn} ")).collect::<String>()
    );
}
