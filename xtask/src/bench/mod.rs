//! `cargo xtask bench`: mpb beside Open MPI and the hardware, in one run.

mod link;
mod messages;
mod plot;
mod rcce;
mod rig;
mod scale;
mod services;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use xshell::Shell;

use self::rig::Rig;
use crate::table::Table;

type Section = (&'static str, fn(&Rig) -> Result<Table>);

const SECTIONS: &[Section] = &[
    ("messages", messages::pair),
    ("crowd", messages::crowd),
    ("scale", scale::table),
    ("services", services::table),
    ("rcce", rcce::table),
    ("link", link::table),
];

/// Measure mpb, Open MPI and the hardware in turn, and print tables of ratios
#[derive(clap::Args)]
pub struct Args {
    /// Print only the tables whose names contain this
    filter: Option<String>,
    /// How often each program runs; the tables give the median
    #[arg(long, default_value = "7")]
    rounds: NonZero<usize>,
    /// Draw the latency by size into this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

pub fn main(sh: &Shell, Args { filter, rounds, plot }: Args) -> Result<ExitCode> {
    let filter = filter.unwrap_or_default();
    let chosen: Vec<_> = SECTIONS.iter().filter(|(name, _)| name.contains(&filter)).collect();
    let names: Vec<_> = SECTIONS.iter().map(|(name, _)| *name).collect();
    ensure!(!chosen.is_empty(), "no table matches `{filter}`; they are {}", names.join(", "));

    let rig = Rig::build(sh, rounds, plot)?;
    println!("{}", rig.describe()?);
    for (name, section) in chosen {
        println!("\n{name}\n\n{}", section(&rig)?);
    }
    Ok(ExitCode::SUCCESS)
}

/// Checks that the benchmark runs. Its figures mean nothing on a busy machine.
pub fn smoke_test(sh: &Shell) -> Result<()> {
    let plot = crate::project::target_dir().join("bench/latency.svg");
    main(sh, Args { filter: None, rounds: NonZero::<usize>::MIN, plot: Some(plot) }).map(drop)
}
