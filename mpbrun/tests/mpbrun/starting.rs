//! Flags, and what a rank finds when it starts.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use mpb::hosted::{self, Hosted};
use mpb::{Endpoint, Rank, Source, Tag};
use rustix::process::getpid;
use rustix::thread::sched_getaffinity;

use crate::harness::*;

/// Sends this rank's number and `secret` to the next, and checks what the previous one sent.
fn shift(ep: &mut Endpoint<Hosted>, secret: u32) {
    let (rank, ranks) = (ep.rank(), ep.ranks());
    let mut got = [0u32; 2];
    ep.send(rank.next(ranks), Tag(1), &[rank.0.into(), secret]).unwrap();
    ep.recv(Source::Any, &mut got).unwrap();
    assert_eq!(got, [rank.previous(ranks).0.into(), secret]);
    ep.barrier().unwrap();
}

#[test]
fn every_rank_knows_its_place() {
    let done = run(script("-n 3", "echo $MPB_RANK of $MPB_RANKS")).exited(0);
    assert_eq!(done.sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
    assert_eq!(done.stderr, "");
}

#[test]
fn the_geometry_flags_reach_the_ranks() {
    let report = |ep: &mut Endpoint<Hosted>| {
        shift(ep, 0);
        println!("{} ranks of {} bytes", ep.ranks(), ep.geometry().mpb_size());
    };
    run(job("-n 48 --geometry scc", report)).exited(0).printed("48 ranks of 8192 bytes");
    run(job("-n 2 --mpb-size 64K", report)).exited(0).printed("2 ranks of 65536 bytes");
    run(job("-n 1 --geometry scc --mpb-size 1MiB", report))
        .exited(0)
        .printed("1 ranks of 1048576 bytes");
}

#[test]
fn the_heap_has_the_size_asked_for() {
    let report = |_: &mut Endpoint<Hosted>| {
        let (job, _) = hosted::Job::inherited().unwrap().unwrap();
        println!("{} MiB", size_of_val(job.heap()) >> 20);
    };
    run(job("-n 1", report)).exited(0).printed("128 MiB");
    run(job("-n 1 --heap-size 3M", report)).exited(0).printed("3 MiB");
}

#[test]
fn the_most_ranks_fit_the_usual_descriptor_limit_and_256_mib() {
    let command = job("-n 255", |ep| {
        shift(ep, 0);
        if ep.rank() == Rank(0) {
            let descriptor =
                std::env::var("MPB_JOB").unwrap().split(':').nth(1).unwrap().to_owned();
            let memory = fs::metadata(format!("/proc/self/fd/{descriptor}")).unwrap();
            let resident = std::os::unix::fs::MetadataExt::blocks(&memory) * 512;
            assert!((1..256 << 20).contains(&resident), "{resident} bytes are resident");
            println!("{resident} bytes are resident");
        }
    });
    run(after("ulimit -n 1024", command)).exited(0);
}

#[test]
fn concurrent_jobs_never_meet_and_name_no_memory() {
    let start = |secret: u32| {
        let mut command = job("-n 3", |ep| {
            let secret = std::env::var("SECRET").unwrap().parse().unwrap();
            (0..200).for_each(|_| shift(ep, secret));
            let maps = fs::read_to_string("/proc/self/maps").unwrap();
            assert!(maps.contains("/memfd:mpb") && !maps.contains("/dev/shm"), "{maps}");
        });
        command.env("SECRET", secret.to_string());
        Running::start(command)
    };
    for running in [1, 2, 3].map(start) {
        running.finish().exited(0);
    }
}

#[test]
fn a_rank_cannot_be_attached_twice() {
    run(job("-n 2", |ep| {
        let refusal = hosted::attach().map(drop).unwrap_err().to_string();
        assert_eq!(
            refusal,
            format!("process {} is already attached as rank {}", getpid(), ep.rank())
        );
        shift(ep, 0);
    }))
    .exited(0);
}

#[test]
fn a_wrapper_may_stand_between_but_not_lose_the_memory() {
    let wrapped = |wrapper: &str| {
        let inner = job("", |ep| shift(ep, 0));
        let mut command = mpbrun("-n 2 bash -c");
        command.arg(format!("{wrapper}; \"$0\" \"$@\"; exit $?")).args(inner.get_args());
        run(command)
    };
    wrapped("true").exited(0);
    wrapped("eval \"exec $(echo $MPB_JOB | cut -d: -f2)</dev/null\"")
        .exited(101)
        .said("NotInherited");
    wrapped("MPB_JOB=v0:1").exited(101).said("MPB_JOB");
    wrapped("MPB_RANK=2").exited(101).said("NoSuchRank");
}

#[test]
fn a_job_can_start_a_job() {
    let mut command = mpbrun("-n 2");
    command.args([MPBRUN, "-n", "3", "sh", "-c", "echo $MPB_RANK"]);
    assert_eq!(run(command).exited(0).sorted_lines(), ["0", "0", "1", "1", "2", "2"]);
}

#[test]
fn arguments_reach_the_program_as_they_are() {
    let mut command = mpbrun("-n 1 printf %s| -n --help --prefix --");
    command.args(["", "a b", "$HOME;*"]).arg(OsStr::from_bytes(b"\xff"));
    assert_eq!(run(command).exited(0).stdout, b"-n|--help|--prefix|--||a b|$HOME;*|\xff|");
    assert_eq!(run(mpbrun("-n 1 echo -n --timeout 3")).exited(0).stdout, b"--timeout 3");
}

#[test]
fn only_rank_0_reads_standard_input() {
    // The others read first, so they would take the line if they could.
    let mut running =
        Running::start(script("-n 3 --prefix", "[ $MPB_RANK = 0 ] && sleep 0.2; wc -c"));
    running.child.stdin.as_mut().unwrap().write_all(b"hello\n").unwrap();
    assert_eq!(running.finish().exited(0).sorted_lines(), ["[0] 6", "[1] 0", "[2] 0"]);
}

#[test]
fn ranks_are_pinned_when_they_fit() {
    let cpus = sched_getaffinity(None).unwrap();
    let ids: Vec<String> =
        (0..1024).filter(|&cpu| cpus.is_set(cpu)).map(|cpu| cpu.to_string()).collect();
    let all = status_field(getpid(), "Cpus_allowed_list").unwrap();
    let allowed = |setup: &str, flags: &str| {
        let done =
            run(after(setup, script(flags, "grep Cpus_allowed_list /proc/self/status | cut -f2")));
        done.exited(0).sorted_lines().into_iter().map(String::from).collect::<Vec<_>>()
    };
    let some = ids.len().min(4);
    let mut first = ids[..some].to_vec();
    first.sort();
    assert_eq!(allowed("true", &format!("-n {some}")), first);
    assert_eq!(allowed("true", &format!("-n {some} --no-pin")), vec![all.clone(); some]);

    let last = ids.last().unwrap();
    assert_eq!(allowed(&format!("taskset -cp {last} $$ >/dev/null"), "-n 1"), [last.as_str()]);
    if let ranks @ ..=255 = ids.len() + 1 {
        assert_eq!(allowed("true", &format!("-n {ranks}")), vec![all; ranks]);
    }
}

#[test]
fn bad_input_gets_one_line_that_names_the_cause() {
    for (arguments, status, cause) in [
        ("", 2, "<PROGRAM>"),
        ("true", 2, "--ranks <N>"),
        ("-n 0 true", 2, "0 is not in 1..=255"),
        ("-n 256 true", 2, "256 is not in 1..=255"),
        ("-n -1 true", 2, "-1 is not in 1..=255"),
        ("-n two true", 2, "'two'"),
        ("-n 2 --bogus true", 2, "'--bogus'"),
        ("-n 2 --geometry big true", 2, "default, scc"),
        ("-n 49 --geometry scc true", 2, "49"),
        ("-n 2 --mpb-size lots true", 2, "a size such as"),
        ("-n 2 --mpb-size 4G true", 2, "not 4294967296"),
        ("-n 2 --mpb-size 64 true", 2, "64"),
        ("-n 2 --timeout 0 true", 2, "above zero"),
        ("-n 2 --timeout nan true", 2, "above zero"),
        ("-n 2 --timeout soon true", 2, "seconds"),
        ("-n 2 ./no-such-program", 127, "\"./no-such-program\": No such file"),
        ("-n 2 /dev/null", 126, "Permission denied"),
    ] {
        let mut command = mpbrun(arguments);
        command.env("RUST_BACKTRACE", "1");
        let done = run(command).said(cause).exited(status);
        assert!(
            done.stderr.starts_with("mpbrun: ") && done.stderr.lines().count() == 1,
            "{}",
            done.stderr
        );
    }
}

#[test]
fn memory_that_cannot_be_had_fails_the_launch_with_its_size() {
    for (limit, ranks) in [("ulimit -v 600000", 2), ("ulimit -f 1000", 2)] {
        let geometry = mpb::Geometry::new(ranks).with_mpb_size(512 << 20);
        let bytes = hosted::Job::bytes(geometry, 128 << 20).unwrap();
        let done =
            run(after(limit, script(&format!("-n {ranks} --mpb-size 512M"), "echo started")));
        assert_eq!(done.exited(1).said(&format!("cannot get the {bytes} bytes")).stdout, b"");
    }
}
