//! What becomes of the ranks' output.

use std::io::{self, Read};
use std::process::Stdio;

use rustix::io::ioctl_fionbio;
use rustix::process::{Signal, kill_process};

use crate::harness::*;

#[test]
fn lines_written_in_pieces_stay_whole_and_in_order() {
    let pieces = "for i in $(seq 300); do printf $MPB_RANK; printf ' line '; echo $i; done";
    let stdout = String::from_utf8(run(script("-n 8 --prefix", pieces)).exited(0).stdout).unwrap();
    assert_eq!(stdout.lines().count(), 8 * 300);
    for rank in 0..8 {
        let own = stdout.lines().filter(|line| line.starts_with(&format!("[{rank}] ")));
        assert!(own.eq((1..=300).map(|line| format!("[{rank}] {rank} line {line}"))));
    }
}

#[test]
fn lines_longer_than_a_pipe_stay_whole_when_both_outputs_are_one_file() {
    let long = "head -c 300000 /dev/zero | tr '\\0' $MPB_RANK; echo";
    let both = format!("({long}) >&2 & {long}; wait");
    let done = run(after("exec 2>&1", script("-n 3", &both))).exited(0);
    assert!(done.sorted_lines() == ["0", "0", "1", "1", "2", "2"].map(|rank| rank.repeat(300_000)));
}

#[test]
fn the_two_outputs_stay_apart_and_keep_their_bytes() {
    let done = run(script("-n 1", r"printf '\377\0\r\nno end'; echo oops >&2")).exited(0);
    assert_eq!((&done.stdout[..], &done.stderr[..]), (&b"\xff\0\r\nno end"[..], "oops\n"));
}

#[test]
fn an_endless_line_takes_bounded_memory() {
    let endless = "head -c 200000000 /dev/zero; grep VmHWM /proc/$PPID/status >&2";
    let done = run(after("exec >/dev/null", script("-n 1", endless))).exited(0);
    let peak_kib: u64 = done.stderr.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(peak_kib < 50_000, "the supervisor took {peak_kib} KiB");
}

#[test]
fn a_failing_ranks_last_words_come_before_the_verdict() {
    let done = run(script("-n 1", "echo why >&2; exit 3")).exited(3);
    assert_eq!(done.stderr, "why\nmpbrun: rank 0 exited with status 3\n");
}

#[test]
fn a_closed_output_ends_the_job_quietly() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let mut command = mpbrun("-n 2 yes");
    command.stdout(writer);
    assert_eq!(run(command).exited(141).stderr, "");
}

#[test]
fn a_full_disk_fails_the_job() {
    run(after("exec >/dev/full", mpbrun("-n 2 echo lost")))
        .exited(1)
        .said("No space left on device");
}

#[test]
fn a_slow_reader_of_a_non_blocking_pipe_loses_nothing() {
    let (mut reader, writer) = io::pipe().unwrap();
    ioctl_fionbio(&writer, true).unwrap();
    let mut command = mpbrun("-n 2 --timeout 90 seq 100000");
    command.stdout(writer);
    let running = Running::start(command);
    std::thread::sleep(std::time::Duration::from_millis(300));
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    running.finish().exited(0);
    assert_eq!(text.lines().count(), 200_000);
}

#[test]
fn a_reader_who_never_reads_holds_up_neither_the_timeout_nor_a_signal() {
    let unread = |flags| {
        let (reader, writer) = io::pipe().unwrap();
        let mut command = script(flags, "echo started >&2; sleep 0.1; exec yes");
        command.stdout(writer).stdin(Stdio::null());
        (reader, Running::start(command))
    };
    let (_reader, running) = unread("-n 2 --timeout 0.5");
    running.finish().exited(124).said("timed out");

    let (reader, running) = unread("-n 1");
    eventually("the pipe fills", || rustix::io::ioctl_fionread(&reader).unwrap() >= 32 << 10);
    kill_process(running.pid(), Signal::TERM).unwrap();
    assert!(!running.finish().status.success());
}
