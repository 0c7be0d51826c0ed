//! `cargo xtask bench`: mpb beside Open MPI, plain queues and the hardware, in one run.

mod link;
mod messages;
mod neighbours;
mod plot;
mod queues;
mod rcce;
mod results;
mod rig;
mod scale;
mod services;
mod trace;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use xshell::Shell;
use xtask_build::project;
use xtask_build::table::Table;

use self::rig::Rig;

type Section = (&'static str, fn(&Rig) -> Result<Table>);

const SECTIONS: &[Section] = &[
    ("messages", messages::pair),
    ("crowd", messages::crowd),
    ("neighbours", neighbours::table),
    ("scale", scale::table),
    ("services", services::table),
    ("tasks", services::tasks),
    ("trace", trace::table),
    ("rcce", rcce::table),
    ("link", link::table),
];

/// The one table that needs no [`Rig`], and so no Open MPI.
const QUEUES: &str = "queues";

const ROUNDS: NonZero<usize> = NonZero::new(7).unwrap();
const QUEUE_RUNS: NonZero<usize> = NonZero::new(5).unwrap();

/// Measure mpb, Open MPI, plain queues and the hardware in turn, and print tables of ratios
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Print only the tables whose names contain this
    filter: Option<String>,
    /// How often each program runs; the tables give the median [default: 7, and 5 for queues]
    #[arg(long)]
    rounds: Option<NonZero<usize>>,
    /// Draw the latency by size into this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Check that mpb gives the same results as Open MPI, and that each benchmark runs
    #[arg(long, exclusive = true)]
    check: bool,
}

fn main() -> ExitCode {
    let args = Args::parse_from(std::env::args_os().skip(1));
    project::run(|sh| {
        if args.check { check(sh) } else { run(sh, args, &[]) }.map(|()| ExitCode::SUCCESS)
    })
}

fn run(sh: &Shell, Args { filter, rounds, plot, .. }: Args, queue_flags: &[&str]) -> Result<()> {
    let filter = filter.unwrap_or_default();
    let chosen: Vec<_> = SECTIONS.iter().filter(|(name, _)| name.contains(&filter)).collect();
    let names: Vec<_> = SECTIONS.iter().map(|(name, _)| *name).chain([QUEUES]).collect();
    let is_known = names.iter().any(|name| name.contains(&filter));
    ensure!(is_known, "no table matches `{filter}`; they are {}", names.join(", "));

    if !chosen.is_empty() {
        let rig = Rig::build(sh, rounds.unwrap_or(ROUNDS), plot)?;
        println!("{}", rig.describe()?);
        for (name, section) in chosen {
            println!("\n{name}\n\n{}", section(&rig)?);
        }
    }
    if QUEUES.contains(&filter) {
        let runs = rounds.unwrap_or(QUEUE_RUNS);
        let table = queues::table(sh, runs, queue_flags)?;
        println!("\n{QUEUES}: medians of {runs} runs; times in ns\n\n{table}");
    }
    Ok(())
}

/// Its figures mean nothing on a busy machine.
fn check(sh: &Shell) -> Result<()> {
    results::check(sh)?;
    sh.set_var("BENCH_ONCE", "1");
    let plot = Some(project::target_dir().join("bench/latency.svg"));
    run(sh, Args { filter: None, rounds: NonZero::new(1), plot, check: true }, &["--quick"])
}
