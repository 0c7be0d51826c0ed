//! However a job ends, no process of it is left.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::harness::*;

/// Starts two ranks that ignore polite signals, as do the child and the daemon that each of them
/// starts, and returns all six. Then rank 0 reads a line and both run `then`.
fn stubborn_job(flags: &str, then: &str) -> (Running, Vec<Pid>) {
    stubborn_job_with("--default-signal=HUP,QUIT", flags, then)
}

/// `signals` is a flag of `env`, which sets what the launcher inherits.
fn stubborn_job_with(signals: &str, flags: &str, then: &str) -> (Running, Vec<Pid>) {
    let family = "trap '' HUP INT QUIT TERM; \
        sleep 300 & echo pid $!; (setsid sleep 300 & echo pid $!); echo pid $$";
    let job = script(&format!("-n 2 {flags}"), &format!("{family}; read _; {then}"));
    let mut command = Command::new("env");
    command.arg(signals).arg(job.get_program()).args(job.get_args());
    let running = Running::start(after("ulimit -c 0", command));
    let pids = (0..6).map(|_| running.announced_pid()).collect();
    (running, pids)
}

#[track_caller]
fn assert_dead(pids: &[Pid]) {
    assert!(pids.iter().all(|&pid| is_dead(pid)), "one of {pids:?} is alive");
}

#[test]
fn when_all_ranks_succeed() {
    let (running, pids) = stubborn_job("", "exit 0");
    running.finish().exited(0);
    assert_dead(&pids);
}

#[test]
fn when_a_rank_fails() {
    let (running, pids) = stubborn_job("", "[ $MPB_RANK = 0 ] && exit 7; wait");
    assert_eq!(running.finish().exited(7).stderr, "mpbrun: rank 0 exited with status 7\n");
    assert_dead(&pids);
}

#[test]
fn when_the_time_is_up() {
    let (running, pids) = stubborn_job("--timeout 3", "wait");
    running.finish().exited(124).said("mpbrun: timed out after 3s");
    assert_dead(&pids);
}

#[test]
fn on_ctrl_c() {
    let (running, pids) = stubborn_job("", "wait");
    kill_process_group(running.pid(), Signal::INT).unwrap();
    let done = running.finish();
    assert_eq!(done.status.signal(), Some(Signal::INT.as_raw()));
    assert_eq!(done.stderr, "mpbrun: interrupted by signal 2 (SIGINT)\n");
    assert_dead(&pids);
}

#[test]
fn on_sigterm() {
    let (running, pids) = stubborn_job("", "wait");
    kill_process(running.pid(), Signal::TERM).unwrap();
    assert_eq!(running.finish().status.signal(), Some(Signal::TERM.as_raw()));
    assert_dead(&pids);
}

#[test]
fn on_sighup_and_sigquit() {
    for (signal, name) in [(Signal::HUP, "SIGHUP"), (Signal::QUIT, "SIGQUIT")] {
        for kill in [kill_process_group, kill_process] {
            let (running, pids) = stubborn_job("", "wait");
            kill(running.pid(), signal).unwrap();
            let done = running.finish();
            assert_dead(&pids);
            assert_eq!(done.said(name).status.signal(), Some(signal.as_raw()));
        }
    }
}

#[test]
fn a_signal_that_was_ignored_at_launch_stays_so() {
    let (running, _) = stubborn_job_with("--ignore-signal=HUP,QUIT", "", "sleep 0.3");
    kill_process_group(running.pid(), Signal::HUP).unwrap();
    kill_process_group(running.pid(), Signal::QUIT).unwrap();
    assert_eq!(running.finish().exited(0).stderr, "");
}

#[test]
fn when_the_launcher_is_killed() {
    let (running, pids) = stubborn_job("", "wait");
    kill_process(running.pid(), Signal::KILL).unwrap();
    eventually("the job is gone", || pids.iter().all(|&pid| is_dead(pid)));
}

#[test]
fn when_the_supervisor_is_killed() {
    let (running, pids) = stubborn_job("", "wait");
    let last_rank = *pids.last().unwrap();
    kill_process(parse_pid(&status_field(last_rank, "PPid").unwrap()), Signal::KILL).unwrap();
    running.finish().exited(1).said("the supervisor was killed by signal 9");
    assert_dead(&pids);
}

#[test]
fn ranks_die_even_when_both_launcher_processes_are_killed() {
    let running = Running::start(script("-n 1", "echo pid $PPID; echo pid $$; exec sleep 300"));
    let (supervisor, rank) = (running.announced_pid(), running.announced_pid());
    stop(running.pid());
    kill_process(supervisor, Signal::KILL).unwrap();
    eventually("the rank is gone", || is_dead(rank));
}

#[test]
fn ranks_get_sigterm_first_so_that_they_can_clean_up() {
    let running =
        Running::start(script("-n 1", "trap 'echo tidy; exit' TERM; sleep 300 & echo ready; wait"));
    running.line("ready");
    kill_process(running.pid(), Signal::TERM).unwrap();
    running.finish().printed("tidy");
}

#[test]
fn a_process_from_before_the_job_is_spared() {
    run(after("exec > >(cat; sleep 0.2; echo spared)", mpbrun("-n 1 echo hello")))
        .exited(0)
        .printed("spared");
}
