//! `mpbinspect trace` on input that is large, damaged or saved in another way.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use mpb::trace::{Event, Ring};
use mpb::{Instant, Rank};
use tempfile::NamedTempFile;

use crate::harness::*;
use crate::timeline::Timeline;

/// Words of a ring's header.
const RANK: usize = 4;
const SLOTS: usize = 6;
const HEAD: usize = 12;
/// The slots of the largest ring, which takes 16 GiB.
const MOST_SLOTS: usize = 1 << 30;

/// A ring of 64 slots, in a job of one rank, in which `spans` spans took two slots each.
fn ring(spans: usize) -> Vec<AtomicU32> {
    let words: Vec<_> = (0..Ring::words(1, 64)).map(|_| AtomicU32::new(7)).collect();
    let ring = Ring::new(&words, Rank(0), 1).unwrap();
    for (nanos, event) in (0..).zip([Event::Span("boot"), Event::End].repeat(spans)) {
        ring.record(event, || Instant::from_nanos(nanos));
    }
    words
}

fn dump(words: &[AtomicU32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect()
}

fn log(words: &[AtomicU32]) -> String {
    let mut log = String::new();
    Ring::open(words).unwrap().print(|line| log += &format!("{line}\n"));
    log
}

/// `log` with another `value` in a word of its first line.
fn with_word(mut log: String, word: usize, value: usize) -> String {
    let start = "mpb-trace 0 0 ".len() + 8 * word;
    log.replace_range(start..start + 8, &format!("{value:08x}"));
    log
}

/// The log of ten spans in the largest ring.
fn log_of_the_largest() -> String {
    let [small, large] = [64, MOST_SLOTS].map(|slots| format!("end {};", Ring::words(1, slots)));
    with_word(log(&ring(10)), SLOTS, MOST_SLOTS).replace(&small, &large)
}

fn file_of(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

/// Runs `mpbinspect trace` in 16 MiB of memory, with `input` as a file or through a pipe.
fn trace(input: &NamedTempFile, is_piped: bool) -> (Finished, Vec<u8>) {
    let output = NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_mpbinspect"));
    command.args(["trace", "/dev/stdin", "--output"]).arg(output.path());
    let path = input.path().display();
    let source = if is_piped { format!("<(cat {path})") } else { path.to_string() };
    (run(after(&format!("ulimit -d 16384; exec < {source}"), command)), fs::read(output).unwrap())
}

#[track_caller]
fn timeline(input: &NamedTempFile) -> Vec<u8> {
    let [(file, from_file), (pipe, from_pipe)] = [false, true].map(|it| trace(input, it));
    assert_eq!((&*file.exited(0).stderr, &*pipe.exited(0).stderr), ("", ""));
    assert_eq!(from_file, from_pipe);
    from_file
}

#[track_caller]
fn refusal(input: impl AsRef<[u8]>) -> Finished {
    trace(&file_of(input), false).0.exited(1)
}

#[test]
fn memory_goes_only_to_the_events_that_were_recorded() {
    let expected = timeline(&file_of(log(&ring(10))));
    assert_eq!(timeline(&file_of(log_of_the_largest())), expected);

    // The ring takes 16 MiB, and its mark lies across a multiple of the size of any read.
    let (words, start, slots) = (ring(10), (16 << 20) - 4, 1 << 20);
    words[SLOTS].store(slots as u32, Relaxed);
    let file = file_of("");
    file.as_file().write_all_at(&dump(&words), start).unwrap();
    file.as_file().set_len(start + 4 * Ring::words(1, slots) as u64).unwrap();
    assert_eq!(timeline(&file), expected);
}

#[test]
fn a_log_and_a_dump_keep_each_event_however_full_the_ring_is() {
    for spans in [0, 1, 2, 15, 16, 17, 31, 32, 33, 100] {
        let (words, mut expected) = (ring(spans), Vec::new());
        mpb::trace::write_timeline(&[Ring::open(&words).unwrap()], &mut expected).unwrap();
        assert_eq!(timeline(&file_of(log(&words))), expected, "{spans} spans");
        assert_eq!(timeline(&file_of(dump(&words))), expected, "{spans} spans");
    }
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let clean = log(&ring(10));
    let expected = timeline(&file_of(&clean));
    assert_eq!(Timeline::parse(&expected).outermost("rank 0"), ["boot"; 10]);
    let around = |before: &[u8], after: &[u8]| -> Vec<u8> {
        clean.lines().flat_map(|line| [before, line.as_bytes(), after].concat()).collect()
    };
    let marked = format!("\u{feff}{clean}");
    for saved in [
        around(b"", b"\r\n"),
        around(b"\xe9\xff\0\n\x1b[32m[ 0.1] ", b"\x1b[0m\rmpb-trace is on; eth0 is up\n"),
        // The lines then lie across the ends of reads.
        around(&[b'.'; 65_500], b"\n"),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.lines().flat_map(|line| [line, "\n"].repeat(2)).collect::<String>().into(),
        [log(&ring(3)), clean.clone()].concat().into(),
    ] {
        assert_eq!(timeline(&file_of(saved)), expected);
    }
}

#[test]
fn events_that_come_as_printing_begins_count_as_dropped() {
    let (finished, written) = trace(&file_of(with_word(log(&ring(10)), HEAD, 22)), false);
    let timeline = Timeline::parse(&written);
    assert_eq!((timeline.outermost("rank 0").len(), timeline.dropped), (10, 2));
    finished.exited(0);
}

#[test]
fn a_bad_log_is_refused_with_its_cause() {
    let (clean, overfull) = (log(&ring(10)), with_word(log_of_the_largest(), HEAD, MOST_SLOTS));
    let (first, size) = (overfull.lines().next().unwrap(), Ring::words(1, MOST_SLOTS));
    refusal(format!("{first}\nmpb-trace 0 16 end {size};\n"))
        .said("the ring of rank 0: it ends in its header, at word 16");
    refusal(&overfull).said("its header counts 4294967332 words in use, but 116 were printed");
    refusal(with_word(clean.clone(), HEAD, 1)).said("counts 40 words in use, but 116 were");
    refusal(clean.replace("end 292", "end 4294967332"))
        .said("its header gives it 292 words, but its last line 4294967332");
    refusal(with_word(clean.clone(), RANK, 9)).said("there is no rank 9 in a job of 1");
    refusal(clean.replace("mpb-trace 0", "mpb-trace 1")).said("its header names rank 0");
    refusal(&clean[..clean.len() / 2]).said("the line at offset 52 is missing or damaged");
    // The earlier print must not pass for the latest.
    refusal(clean.clone() + log(&ring(20)).split_once('\n').unwrap().1)
        .said("the line at offset 0 is missing or damaged");
    refusal("").said("it holds no trace ring");
    let mut command = Command::new(env!("CARGO_BIN_EXE_mpbinspect"));
    command.args(["trace", "/dev/zero", "--stats"]);
    run(after("ulimit -d 16384", command)).exited(1).said("/dev/zero: a device has no end");
}

#[test]
fn a_dump_that_is_cut_short_or_over_a_limit_is_refused() {
    let whole = dump(&ring(10));
    for is_piped in [false, true] {
        let (finished, _) = trace(&file_of(&whole[..1000]), is_piped);
        finished.exited(1).said("the trace ring needs 292 words, but has 250");
    }
    refusal(whole.repeat(4097)).said("there are over 4096 rings");

    let (words, slots) = (ring(10), 1 << 25);
    [SLOTS, HEAD].iter().for_each(|&word| words[word].store(slots as u32, Relaxed));
    let file = file_of(dump(&words));
    file.as_file().set_len(4 * Ring::words(1, slots) as u64).unwrap();
    trace(&file, false).0.exited(1).said("the rings hold over 256 MiB of events");
}
