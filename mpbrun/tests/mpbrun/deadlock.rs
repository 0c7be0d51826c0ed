//! The deadlock report, and the waits that must not set it off.

use std::io::{Write, stdin};
use std::thread::sleep;
use std::time::{Duration, Instant};

use mpb::hosted::{Hosted, in_call};
use mpb::{Endpoint, Rank, Source, Tag};
use rustix::process::{Signal, getpid, kill_process};

use crate::harness::*;

/// Several times as long as a deadlock takes to be reported.
const A_WHILE: Duration = Duration::from_secs(2);

#[test]
fn the_report_says_who_waits_for_whom_in_which_call() {
    for geometry in GEOMETRIES {
        let command = job(&format!("-n 5 {geometry}"), |ep| {
            let _ = match ep.rank().0 {
                0 => ep.recv(Rank(1), &mut [0u8]).map(drop),
                1 => ep.send(Rank(2), Tag(0), &vec![0u8; 64 << 20][..]),
                2 => in_call("outer_call", || ep.recv(Rank(3), &mut [0u8])).map(drop),
                3 => ep.recv(Source::Any, &mut [0u8]).map(drop),
                _ => Ok(()),
            };
        });
        let report = "mpbrun: deadlock: every rank that is left waits, and none can go on
  likely cause: rank 2 has not read 67108864 bytes with tag 0 (partly sent) from rank 1, on lane 0
  rank 0 waits in recv for rank 1
  rank 1 waits in send for rank 2
  rank 2 waits in outer_call for rank 3
  rank 3 waits in recv for any rank\n";
        assert_eq!(run(command).exited(1).stderr, report);
    }
}

#[test]
fn a_barrier_that_one_rank_skips_is_reported() {
    let command = job("-n 2", |ep| match ep.rank().0 {
        0 => _ = ep.barrier(),
        _ => _ = ep.recv(Rank(0), &mut [0u8]),
    });
    run(command).exited(1).said("rank 0 waits in barrier for rank 1");
}

/// Rank 1 waits for a message that rank 0 sends after `delay`.
fn after_delay(ep: &mut Endpoint<Hosted>, delay: impl FnOnce(&mut Endpoint<Hosted>)) {
    if ep.rank() == Rank(0) {
        delay(ep);
        ep.send(Rank(1), Tag(0), b"!").unwrap();
    } else {
        ep.recv(Rank(0), &mut [0u8]).unwrap();
    }
}

#[test]
fn no_alarm_for_a_rank_that_computes() {
    let compute = |_: &mut _| {
        let start = Instant::now();
        while start.elapsed() < A_WHILE {}
    };
    run(job("-n 2", |ep| after_delay(ep, compute))).exited(0);
}

#[test]
fn no_alarm_for_a_rank_that_reads_input() {
    let read = |_: &mut _| assert_eq!(stdin().lines().next().unwrap().unwrap(), "go");
    let mut running = Running::start(job("-n 2", |ep| after_delay(ep, read)));
    sleep(A_WHILE);
    running.child.stdin.as_mut().unwrap().write_all(b"go\n").unwrap();
    running.finish().exited(0);
}

#[test]
fn no_alarm_for_a_rank_with_a_deadline() {
    let wait =
        |ep: &mut Endpoint<Hosted>| _ = ep.within(A_WHILE).recv(Rank(1), &mut [0u8]).unwrap_err();
    run(job("-n 2", |ep| after_delay(ep, wait))).exited(0);
}

#[test]
fn no_alarm_for_a_rank_that_is_slow_to_attach() {
    let inner = job("", |ep| ep.barrier().unwrap());
    let mut command = script("-n 2", "[ $MPB_RANK = 1 ] && sleep 2; exec \"$0\" \"$@\"");
    command.args(inner.get_args());
    run(command).exited(0);
}

#[test]
fn no_alarm_for_a_stopped_rank_that_has_been_rung() {
    let mut running = Running::start(job("-n 2", |ep| {
        if ep.rank() == Rank(1) {
            println!("pid {}", getpid());
        }
        after_delay(ep, |_| _ = stdin().lines().next());
        ep.barrier().unwrap();
    }));
    let sleeper = running.announced_pid();
    sleep(A_WHILE / 4);
    stop(sleeper);
    drop(running.child.stdin.take());
    sleep(A_WHILE);
    kill_process(sleeper, Signal::CONT).unwrap();
    running.finish().exited(0);
}

#[test]
fn no_alarm_while_ranks_take_turns_to_sleep() {
    let command = job("-n 16", |ep| {
        let (rank, ranks, start) = (ep.rank(), ep.ranks(), Instant::now());
        let mut more = [1u8];
        while more == [1] {
            if rank == Rank(0) {
                ep.send(Rank(1), Tag(0), &[u8::from(start.elapsed() < A_WHILE)]).unwrap();
            }
            ep.recv(rank.previous(ranks), &mut more).unwrap();
            if rank != Rank(0) {
                ep.send(rank.next(ranks), Tag(0), &more).unwrap();
            }
        }
    });
    run(command).exited(0);
}
