//! Starts a program as the ranks of an mpb job.

mod nodes;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::{Parser, ValueEnum, value_parser};
use mpb::{Geometry, Rank};
use mpbrun::{Launch, Recording, seconds};

use crate::nodes::{NodeFlags, binding_warning, shares_machine};

const SCC_CORES: u8 = 48;
/// Numerical programs keep large arrays on the stack.
const STACK_BYTES: u64 = 256 << 20;

/// Starts PROGRAM as the ranks of an mpb job.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// How many ranks to start, up to 255
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u8).range(1..), allow_negative_numbers = true)]
    ranks: u8,
    /// How the shared memory is laid out
    #[arg(long, value_enum, default_value_t = Layout::Default)]
    geometry: Layout,
    /// The size of each rank's MPB, such as 8192, 64K or 1MiB
    #[arg(long, value_name = "SIZE", value_parser = size, allow_negative_numbers = true)]
    mpb_size: Option<usize>,
    /// The size of the memory that all ranks share besides, as RCCE programs need
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "128MiB", allow_negative_numbers = true)]
    heap_size: usize,
    /// End the job, with status 124, after this many seconds
    #[arg(long, value_name = "SECS", value_parser = seconds, allow_negative_numbers = true)]
    timeout: Option<Duration>,
    /// Let the other ranks go on when one fails
    #[arg(long)]
    keep_going: bool,
    /// Start a rank that fails again, up to this many times
    #[arg(long, value_name = "TIMES", default_value_t = 0)]
    restart: u32,
    /// Begin each line of output with its rank
    #[arg(long)]
    prefix: bool,
    /// Pass output on in the order written, rather than in whole lines
    #[arg(long, conflicts_with = "prefix")]
    in_order: bool,
    /// Do not pin each rank to a CPU of its own
    #[arg(long)]
    no_pin: bool,
    #[command(flatten)]
    recording: Recording,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    nodes: NodeFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layout {
    /// Sized for speed
    Default,
    /// That of Intel's SCC: up to 48 ranks, 32-byte lines, 8 KiB each
    Scc,
}

fn size(text: &str) -> anyhow::Result<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    Ok(bytes.context("expected a size such as 8192, 64K or 1MiB")?.try_into()?)
}

impl Arguments {
    fn into_launch(mut self) -> anyhow::Result<Launch> {
        let geometry = match self.geometry {
            Layout::Default => Geometry::new(self.ranks.into()),
            Layout::Scc if self.ranks <= SCC_CORES => Geometry::scc(self.ranks.into()),
            Layout::Scc => {
                bail!("the scc geometry has up to {SCC_CORES} ranks, not {}", self.ranks)
            }
        };
        let geometry = self.mpb_size.map_or(geometry, |size| geometry.with_mpb_size(size));
        geometry.check()?;
        let program = self.command.remove(0);
        let nodes = self.nodes.check(self.ranks)?;
        if let Some(warning) = binding_warning(self.ranks) {
            let _ = writeln!(io::stderr(), "mpbrun: {warning}");
        }
        let mut launch = Launch::new(geometry, program);
        launch.environment = nodes.iter().flat_map(|nodes| nodes.environment()).collect();
        launch.first_rank = Rank(nodes.as_ref().map_or(0, |nodes| nodes.own as u8 * self.ranks));
        launch.arguments = self.command;
        launch.timeout = self.timeout;
        launch.keep_going = self.keep_going;
        launch.restarts = self.restart;
        launch.prefix = self.prefix;
        launch.in_order = self.in_order;
        launch.pin = !self.no_pin && !nodes.as_ref().is_some_and(shares_machine);
        launch.stack_bytes = STACK_BYTES;
        launch.heap_bytes = self.heap_size;
        launch.recording = self.recording;
        Ok(launch)
    }
}

fn main() -> ExitCode {
    mpbrun::main(Arguments::into_launch)
}
