//! Ranks that exit, panic, are killed, stop or restart.

use std::io::stdin;
use std::time::{Duration, Instant};
use std::{env, process, thread};

use mpb::hosted::{Hosted, Job};
use mpb::{Endpoint, Error, Geometry, Rank, Source, Tag};
use rustix::process::{Signal, kill_process};

use crate::harness::*;

/// Far more than the MPBs hold, so its sender cannot finish alone.
const LARGE: usize = 16 << 20;

#[test]
fn the_first_failure_sets_the_status_and_ends_the_rest() {
    let done = run(script("-n 4", "[ $MPB_RANK = 2 ] && exit 42; exec sleep 300")).exited(42);
    assert_eq!(done.stderr, "mpbrun: rank 2 exited with status 42\n");
    let killed = run(script("-n 2", "[ $MPB_RANK = 1 ] && kill -SEGV $$; exec sleep 300"));
    killed.exited(139).said("mpbrun: rank 1 was killed by signal 11 (SIGSEGV)");
}

#[test]
fn a_panic_before_a_barrier_is_blamed_on_its_rank() {
    for geometry in GEOMETRIES {
        let command = job(&format!("-n 5 {geometry}"), |ep| {
            assert_ne!(ep.rank(), Rank(3), "this rank gives up");
            process::exit(if ep.barrier().is_ok() { 0 } else { 9 });
        });
        run(command).exited(101).said("this rank gives up").said("rank 3 exited with status 101");
    }
}

#[test]
fn a_rank_that_leaves_and_then_fails_is_blamed_before_the_peer_that_it_failed() {
    let command = job("-n 2", |ep| {
        if ep.rank() == Rank(0) {
            process::exit(if ep.barrier().is_ok() { 0 } else { 9 });
        }
        // As when `main` returns an error, and its process is slow to end.
        drop(std::mem::replace(ep, Job::new(Geometry::new(1)).unwrap().attach(Rank(0)).unwrap()));
        thread::sleep(Duration::from_millis(100));
        process::exit(7);
    });
    assert_eq!(run(command).exited(7).stderr, "mpbrun: rank 1 exited with status 7\n");
}

#[test]
fn a_rank_that_leaves_before_a_barrier_is_named_by_its_peer() {
    let command = job("-n 2", |ep| {
        if ep.rank() == Rank(0) {
            ep.barrier().unwrap_or_else(|error| panic!("{error}"));
        }
    });
    run(command).exited(101).said("rank 1 is gone");
}

#[test]
fn a_rank_that_never_attaches_hangs_nobody() {
    let inner = job("", |ep| assert_eq!(ep.barrier(), Err(Error::Gone(Rank(1)))));
    let mut command = script("-n 2", "[ $MPB_RANK = 1 ] || exec \"$0\" \"$@\"");
    command.args(inner.get_args());
    run(command).exited(0);
}

#[test]
fn the_others_keep_going_and_get_what_the_dead_rank_had_sent() {
    for geometry in GEOMETRIES {
        let command = job(&format!("-n 3 --keep-going {geometry}"), |ep| {
            let (dead, rank) = (Rank(2), ep.rank());
            if rank == dead {
                Rank::all(2).for_each(|to| ep.send(to, Tag(0), &77u32).unwrap());
                kill_this_rank();
            }
            assert_eq!(ep.send(dead, Tag(0), &vec![0u8; LARGE][..]), Err(Error::Gone(dead)));
            assert_eq!(ep.recv_value::<u32>(dead).unwrap().0, 77);
            assert_eq!(ep.recv_value::<u32>(dead), Err(Error::Gone(dead)));
            // Longer than a job lasts after a failure without the flag.
            thread::sleep(Duration::from_millis(500));
            ep.send(rank.next(2), Tag(0), &rank.0).unwrap();
            println!("{rank} heard {}", ep.recv_value::<u8>(rank.next(2)).unwrap().0);
        });
        let done = run(command).exited(137).printed("0 heard 1").printed("1 heard 0");
        assert_eq!(done.stderr, "mpbrun: rank 2 was killed by signal 9 (SIGKILL)\n");
    }
}

/// Once rank 1 has sent its process id and begun another message, prints the id and waits for the
/// test to close standard input.
fn hand_over_rank_1(ep: &mut Endpoint<Hosted>) {
    let (pid, _) = ep.recv_value::<u32>(Rank(1)).unwrap();
    ep.probe(Rank(1)).unwrap();
    println!("pid {pid}");
    stdin().lines().next();
}

#[test]
fn a_rank_restarts_in_the_middle_of_a_message() {
    for geometry in GEOMETRIES {
        let command = job(&format!("-n 2 --restart 1 {geometry}"), |ep| {
            if ep.rank() == Rank(1) {
                let life: u8 = env::var("MPB_RESTARTS").unwrap().parse().unwrap();
                if life == 0 {
                    ep.send(Rank(0), Tag(0), &process::id()).unwrap();
                }
                return ep.send(Rank(0), Tag(life.into()), &vec![life + 1; LARGE][..]).unwrap();
            }
            hand_over_rank_1(ep);
            let (mut buffer, mut was_told) = (vec![0u8; LARGE], false);
            let got = loop {
                match ep.recv(Rank(1), &mut buffer[..]) {
                    Ok(got) => break got,
                    Err(Error::Gone(Rank(1))) => thread::sleep(Duration::from_millis(1)),
                    Err(Error::Restarted(Rank(1))) => was_told = true,
                    Err(error) => panic!("{error}"),
                }
            };
            assert!(was_told && got.tag == Tag(1) && buffer == vec![2; LARGE]);
        });
        let running = Running::start(command);
        let sender = running.announced_pid();
        kill_process(sender, Signal::KILL).unwrap();
        running.error_line("mpbrun: rank 1 was killed by signal 9 (SIGKILL); restart 1 of 1");
        running.finish().exited(0);
    }
}

#[test]
fn restarts_run_out() {
    let done = run(script("-n 1 --restart 2", "echo life $MPB_RESTARTS; exit 5")).exited(5);
    assert_eq!(done.sorted_lines(), ["life 0", "life 1", "life 2"]);
    assert!(done.stderr.ends_with("restart 2 of 2\nmpbrun: rank 0 exited with status 5\n"));
}

#[test]
fn endless_restarts_do_not_outlast_the_timeout() {
    run(mpbrun("-n 3 --restart 4000000000 --timeout 0.3 false")).exited(124);
}

#[test]
fn every_deadline_holds_while_a_peer_is_stopped() {
    type Call = fn(&mut Endpoint<Hosted>, &mut [u8]) -> Result<(), Error>;
    const TIMEOUT: Duration = Duration::from_millis(30);
    for geometry in GEOMETRIES {
        let command = job(&format!("-n 2 {geometry}"), |ep| {
            let (peer, mut large) = (Rank(1), vec![0u8; LARGE]);
            if ep.rank() == peer {
                // It is stopped with a message half sent, and never continued.
                ep.send(Rank(0), Tag(0), &process::id()).unwrap();
                return ep.send(Rank(0), Tag(0), &large[..]).unwrap();
            }
            hand_over_rank_1(ep);
            let calls: [Call; _] = [
                |ep, large| ep.recv(Rank(1), large).map(drop),
                |ep, large| ep.recv(Source::Any, large).map(drop),
                |ep, _| ep.send_sync(Rank(1), Tag(0), b"?"),
                |ep, large| ep.send(Rank(1), Tag(0), large),
                |ep, large| ep.sendrecv(Rank(1), Tag(0), b"?", Rank(1), large).map(drop),
                |ep, _| ep.barrier(),
            ];
            for (index, call) in calls.into_iter().enumerate() {
                let start = Instant::now();
                let result = call(&mut ep.within(TIMEOUT), &mut large);
                assert!(matches!(result, Err(Error::TimedOut(_))), "call {index}: {result:?}");
                assert!(start.elapsed() >= TIMEOUT, "call {index} gave up early");
            }
            process::exit(3);
        });
        let running = Running::start(command);
        let peer = running.announced_pid();
        stop(peer);
        running.finish().exited(3);
        assert!(is_dead(peer));
    }
}
