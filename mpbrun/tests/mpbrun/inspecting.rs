//! `mpbinspect`.

use std::fs;
use std::io::stdin;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use mpb::hosted::attach_file;
use mpb::trace::{Event, Ring};
use mpb::{Geometry, Instant, Lane, Rank, Tag};
use rustix::process::getpid;

use crate::harness::*;
use crate::timeline::Timeline;

#[test]
fn a_running_job_is_read_by_the_id_of_its_launcher_or_of_a_rank() {
    let running = Running::start(job("-n 2", |ep| {
        if ep.rank() == Rank(0) {
            ep.send(Rank(1).on(Lane(3)), Tag(7), &0u64).unwrap();
            println!("pid {}", getpid());
            stdin().lines().next();
        }
        ep.barrier().unwrap();
    }));
    let expected = "2 MPBs of 2097152 bytes in 64-byte lines
  attached and awake: rank 0
  attached and asleep: rank 1
unread:
  rank 0 -> rank 1, lane 3: 8 bytes with tag 7
not known to have been read:
  rank 1 -> rank 0, collectives: 24 bytes with tag 0\n";
    for pid in [running.announced_pid(), running.pid()] {
        eventually("the report is right", || {
            mpbinspect(&[&"job", &pid.to_string()]).exited(0).stdout == expected.as_bytes()
        });
    }
    running.finish().exited(0);
    mpbinspect(&[&"job", &"0"]).exited(1).said("cannot look at process 0");
}

#[test]
fn a_file_is_read_and_stays_as_it_was() {
    let (folder, geometry) = (tempfile::tempdir().unwrap(), Geometry::scc(1));
    let path = folder.path().join("mpbs");
    attach_file(&path, geometry, Rank(0), PATIENCE).unwrap().send(Rank(0), Tag(1), b"!").unwrap();
    let bytes = fs::read(&path).unwrap();
    mpbinspect(&[&"dump", &path])
        .exited(0)
        .printed("  left: rank 0")
        .printed("  rank 0 -> rank 0, lane 0: 1 byte with tag 1");
    assert_eq!(fs::read(&path).unwrap(), bytes);
    fs::write(&path, [&[9; 20][..], &bytes].concat()).unwrap();
    mpbinspect(&[&"dump", &path, &"--offset=0x14"]).exited(0).printed("  left: rank 0");
    mpbinspect(&[&"dump", &path])
        .exited(1)
        .said("no rank has left a header in the first 8212 bytes");
    mpbinspect(&[&"dump", &folder.path()]).exited(1);
}

#[test]
fn rings_are_found_in_a_console_log_and_in_memory() {
    let memory: Vec<_> = (0..2000).map(|_| AtomicU32::new(7)).collect();
    let rings = [(0, 3), (1, 1000)]
        .map(|(rank, at)| Ring::new(&memory[at..at + 900], Rank(rank), 2).unwrap());
    let mut lines = Vec::new();
    for ring in rings {
        for (nanos, event) in (0..).zip([Event::Span("boot"), Event::End].repeat(10)) {
            ring.record(event, || Instant::from_nanos(nanos));
        }
        ring.print(|line| lines.push(format!("[ 0.12] {line}\r\nnoise\r\n")));
    }
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    let image: Vec<_> = memory.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
    for bytes in [lines.concat().into_bytes(), image] {
        fs::write(&input, bytes).unwrap();
        mpbinspect(&[&"trace", &input, &"-o", &output]).exited(0);
        assert_eq!(Timeline::parse(&fs::read(&output).unwrap()).outermost("rank 1"), ["boot"; 10]);
    }
    lines.remove(2);
    fs::write(&input, lines.concat()).unwrap();
    mpbinspect(&[&"trace", &input, &"--stats"])
        .exited(0)
        .said("the ring of rank 0: the line at offset 32 is missing")
        .said("there is no ring for these ranks: 0");
    mpbinspect(&[&"trace", &input, &"-o", &input]).exited(1).said("the timeline would overwrite");
}
