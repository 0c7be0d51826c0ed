//! Starts an RCCE program, with the command line of Intel's launcher.

#[path = "../../chip.rs"]
mod chip;
mod hosts;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use mpbrun::Launch;

use crate::chip::CORES;

const STACK_BYTES: u64 = 1 << 30;

const HELP: &str = "\
Starts PROGRAM as the ranks of an RCCE job.

Usage: rccerun -nue N [-f HOSTFILE] [-clock GHZ] [-emulator] PROGRAM [ARGS]...

  -nue N       How many ranks to start, up to 48
  -f HOSTFILE  Core ids, one on each line, of which the first N are used [default: 0 to N-1]
  -clock GHZ   What programs read in RC_REFCLOCKGHZ [default: 0.533]
  -emulator    Has no effect
";

/// Long options with a single dash are beyond clap, so it only collects the words.
#[derive(Parser)]
#[command(name = "rccerun", version, override_help = HELP)]
struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl Arguments {
    fn into_launch(self) -> Result<Launch> {
        let mut words = self.words.into_iter();
        let (mut ranks, mut host_file, mut clock) = (None, None, chip::DEFAULT_CLOCK_GHZ);
        let program = loop {
            let word = words.next().context("no program is named (see --help)")?;
            let mut value = || words.next().with_context(|| format!("{word:?} needs a value"));
            match &*word.to_string_lossy() {
                "-nue" => ranks = Some(rank_count(value()?)?),
                "-f" => host_file = Some(PathBuf::from(value()?)),
                "-clock" => clock = gigahertz(value()?)?,
                "-emulator" => {}
                other if other.starts_with('-') => bail!("unknown option {other:?} (see --help)"),
                _ => break word,
            }
        };
        let ranks = ranks.context("-nue N must come before the program (see --help)")?;
        let cores = match host_file {
            Some(path) => hosts::read(&path, ranks)?,
            None => (0..ranks).collect(),
        };
        let cores: Vec<String> = cores.iter().map(usize::to_string).collect();
        let mut launch = Launch::new(chip::geometry(ranks), in_this_directory_first(program));
        launch.arguments = words.collect();
        launch.environment = vec![
            (chip::CORES_VARIABLE.into(), cores.join(" ").into()),
            (chip::CLOCK_VARIABLE.into(), clock.to_string().into()),
        ];
        launch.heap_bytes = chip::HEAP_BYTES;
        launch.stack_bytes = STACK_BYTES;
        Ok(launch)
    }
}

/// Scripts for Intel's launcher say `rccerun -nue 2 pingpong` and mean the file that is at hand.
fn in_this_directory_first(program: OsString) -> OsString {
    let here = PathBuf::from(".").join(&program);
    if here.is_file() { here.into() } else { program }
}

fn rank_count(word: OsString) -> Result<usize> {
    let ranks = word.to_string_lossy().parse().ok().filter(|ranks| (1..=CORES).contains(ranks));
    ranks.with_context(|| format!("-nue must be from 1 to {CORES}, not {word:?}"))
}

fn gigahertz(word: OsString) -> Result<f64> {
    let clock =
        word.to_string_lossy().parse().ok().filter(|&ghz: &f64| ghz.is_finite() && ghz > 0.0);
    clock.with_context(|| format!("-clock must be a number of GHz above zero, not {word:?}"))
}

fn main() -> ExitCode {
    mpbrun::main(Arguments::into_launch)
}
