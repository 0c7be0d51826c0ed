//! Starts an RCCE program, with the command line of Intel's launcher.

#[path = "../../chip.rs"]
mod chip;
mod hosts;
#[path = "../../operations.rs"]
mod operations;
#[path = "../../orders.rs"]
mod orders;
mod server;
mod simulator;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use mpbrun::{Launch, Recording};

use crate::chip::CORES;
use crate::simulator::Simulator;

const STACK_BYTES: u64 = 1 << 30;

const HELP: &str = "\
Starts PROGRAM as the ranks of an RCCE job.

Usage: rccerun -nue N [OPTIONS] PROGRAM [ARGS]...

  -nue N            How many ranks to start, up to 48
  -f HOSTFILE       Core ids, one on each line, of which the first N are used [default: 0 to N-1]
  -clock GHZ        What programs read in RC_REFCLOCKGHZ [default: 0.533]
  -emulator         Has no effect
  --timeout SECS    End the job, with status 124, after this many seconds
  --prefix          Begin each line of output with its rank, and keep lines whole rather than in order
  --trace FILE      Write a timeline for Perfetto to this file when the job ends
  --trace-events N  How many of its latest events each rank keeps for that
  --stats           Print a table of messages, waits and doorbells when the job ends
  --geometry scc    Give mpb's lanes the real chip's 8 KiB for each rank
  --simulate        Run on a modelled SCC, with that geometry. RCCE_wtime gives modelled time
  --seed N          The schedule of a simulated run [default: MPB_SEED, or 0]
";

/// Long options with a single dash are beyond clap, so it first only collects the words.
#[derive(Parser)]
#[command(name = "rccerun", version, override_help = HELP)]
struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// The options with two dashes.
#[derive(Parser)]
#[command(name = "rccerun", no_binary_name = true, disable_help_flag = true)]
struct Options {
    #[arg(long, value_name = "SECS", value_parser = mpbrun::seconds, allow_negative_numbers = true)]
    timeout: Option<Duration>,
    #[arg(long)]
    prefix: bool,
    #[arg(long, value_enum)]
    geometry: Option<Layout>,
    #[arg(long)]
    simulate: bool,
    #[arg(long, value_name = "N", requires = "simulate")]
    seed: Option<u64>,
    #[command(flatten)]
    recording: Recording,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layout {
    Default,
    Scc,
}

impl Options {
    fn takes_value(word: &str) -> bool {
        let command = <Self as clap::CommandFactory>::command();
        command
            .get_arguments()
            .any(|it| it.get_long() == word.strip_prefix("--") && it.get_action().takes_values())
    }
}

impl Arguments {
    fn into_launch(self) -> Result<Launch> {
        let (mut words, mut options) = (self.words.into_iter(), Vec::new());
        let (mut ranks, mut host_file, mut clock) = (None, None, chip::DEFAULT_CLOCK_GHZ);
        let program = loop {
            let word = words.next().context("no program is named (see --help)")?;
            let mut value = || words.next().with_context(|| format!("{word:?} needs a value"));
            match &*word.to_string_lossy() {
                "-nue" => ranks = Some(rank_count(value()?)?),
                "-f" => host_file = Some(PathBuf::from(value()?)),
                "-clock" => clock = gigahertz(value()?)?,
                "-emulator" => {}
                option if Options::takes_value(option) => options.extend([word.clone(), value()?]),
                option if option.starts_with("--") => options.push(word),
                other if other.starts_with('-') => bail!("unknown option {other:?} (see --help)"),
                _ => break word,
            }
        };
        let options = Options::try_parse_from(options)?;
        let ranks = ranks.context("-nue N must come before the program (see --help)")?;
        let cores = match host_file {
            Some(path) => hosts::read(&path, ranks)?,
            None => (0..ranks).collect(),
        };
        let is_scc = options.geometry.map_or(options.simulate, |it| it == Layout::Scc);
        let geometry = if is_scc { chip::scc_geometry(ranks) } else { chip::geometry(ranks) };
        let mut launch = Launch::new(geometry, in_this_directory_first(program));
        if options.simulate {
            ensure!(is_scc, "--simulate needs the scc geometry");
            let replayed = std::env::var("MPB_SEED").map_or(Ok(0), |seed| seed.parse());
            let seed = options.seed.unwrap_or(replayed.context("MPB_SEED must be a whole number")?);
            let simulator =
                Simulator::start(geometry, &cores, seed, options.recording.events(ranks))?;
            launch.simulator = Some(Arc::new(simulator));
            launch.pin = false;
        }
        let cores: Vec<String> = cores.iter().map(usize::to_string).collect();
        launch.arguments = words.collect();
        launch.environment = vec![
            (chip::CORES_VARIABLE.into(), cores.join(" ").into()),
            (chip::CLOCK_VARIABLE.into(), clock.to_string().into()),
        ];
        (launch.heap_bytes, launch.stack_bytes) = (chip::HEAP_BYTES, STACK_BYTES);
        (launch.prefix, launch.in_order) = (options.prefix, !options.prefix);
        (launch.timeout, launch.recording) = (options.timeout, options.recording);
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
