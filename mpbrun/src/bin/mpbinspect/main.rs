//! Looks at an mpb job from outside, and changes nothing.

mod file;
mod input;
mod printed;
mod process;
mod rings;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use mpb::RankSet;
use mpb::hosted::Job;
use mpb::inspect::Dump;
use mpb::trace::Ring;
use mpbrun::Recording;

use crate::file::Words;
use crate::rings::Rings;

/// Looks at an mpb job from outside, and changes nothing.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Say who is attached and what is unread, in a dump of the MPBs or an ivshmem file
    Dump {
        file: PathBuf,
        /// The byte at which the MPB of rank 0 starts [default: search the first 512 MiB]
        #[arg(long, value_name = "BYTES", value_parser = clap_num::maybe_hex::<u64>)]
        offset: Option<u64>,
    },
    /// Say the same of a job that is running
    Job {
        /// The process id of its launcher, or of any rank
        pid: u32,
    },
    /// Make a timeline of a kernel's trace rings
    #[command(group = clap::ArgGroup::new("result").args(["output", "stats"]).multiple(true).required(true))]
    Trace {
        /// Console logs with what `Ring::print` gave, or dumps of memory that holds the rings
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// The file to write, for Perfetto
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Print the table of statistics
        #[arg(long)]
        stats: bool,
    },
}

/// Where the MPBs start in a file.
#[derive(Clone, Copy)]
enum Start {
    Unknown,
    At(u64),
    AsInJob,
}

fn post_mortem(path: &Path, start: Start) -> Result<()> {
    let words = Words::open(path)?;
    let skipped = if let Start::At(offset) = start { offset } else { 0 };
    ensure!(skipped.is_multiple_of(4), "the offset {skipped} is not a multiple of four");
    let dump =
        Dump::search(words.len().saturating_sub(skipped), |offset| words.at(skipped + offset));
    words.check()?;
    let dump = match (dump?, start) {
        (dump, Start::Unknown) => dump,
        (dump, Start::At(_)) => dump.starting_at(0),
        (dump, Start::AsInJob) => dump.starting_at(Job::mpbs_offset(dump.geometry()) as u64),
    };
    let mut out = BufWriter::new(io::stdout());
    writeln!(out, "{}", dump.post_mortem()?)?;
    out.flush()?;
    Ok(words.check()?)
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Dump { file, offset } => {
            post_mortem(&file, offset.map_or(Start::Unknown, Start::At)).with_context(|| {
                format!("{}, from byte {} on", file.display(), offset.unwrap_or(0))
            })
        }
        Command::Job { pid } => post_mortem(&process::memory_of(pid)?, Start::AsInJob)
            .context("cannot read the job, which may be starting, or simulated"),
        Command::Trace { files, output, stats } => {
            let mut found = Rings::default();
            for file in &files {
                found.read(file).with_context(|| file.display().to_string())?;
            }
            let rings = found.by_rank()?;
            let mut recording = Recording::default();
            (recording.trace, recording.stats) = (output, stats);
            recording.check(&files)?;
            let all = RankSet::all(rings.iter().map(Ring::ranks).max().unwrap_or(0));
            let missing = all - rings.iter().map(Ring::rank).collect();
            if !missing.is_empty() {
                eprintln!("mpbinspect: there is no ring for these ranks: {missing}");
            }
            recording.report(&rings, |text| _ = writeln!(io::stdout(), "{text}"))
        }
    }
}

fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
        eprintln!("mpbinspect: {error:#}");
    }
    ExitCode::FAILURE
}
