//! `cargo xtask instructions`: what a kernel runs to send and to receive 8 bytes.

mod trace;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use self::trace::{Call, Trace};
use crate::machine::Machine;
use crate::qemu::guest::Guest;
use crate::qemu::image::Image;
use crate::table::Table;

/// The functions of `bench/instructions`.
const CALLS: [&str; 8] = [
    "spsc_send",
    "spsc_recv",
    "half_send",
    "half_recv",
    "endpoint_send",
    "endpoint_recv",
    "call_make",
    "call_serve",
];

/// The most instructions that each pair of `CALLS` may take in the mean, on either side.
const LIMITS: &[(&str, [usize; CALLS.len() / 2])] = &[
    ("x86_64", [20, 45, 65, 150]),
    ("riscv64", [25, 55, 80, 190]),
    ("cortex-m", [40, 100, 160, 350]),
];

/// Count the instructions of a kernel's 8-byte send and receive, under QEMU
#[derive(clap::Args, Default)]
pub struct Args {
    /// Count on this machine only
    #[arg(long, value_parser = LIMITS.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    machine: Option<String>,
    /// Also print each instruction of the median call of this function
    #[arg(long, value_name = "CALL", value_parser = CALLS)]
    list: Option<String>,
}

pub fn main(sh: &Shell, args: Args) -> Result<ExitCode> {
    run(sh, &args).map(|()| ExitCode::SUCCESS)
}

/// Prints the table, and fails if a count is over its limit.
pub fn check(sh: &Shell) -> Result<()> {
    run(sh, &Args::default())
}

fn run(sh: &Shell, args: &Args) -> Result<()> {
    let mut table = Table::new(&["machine", "call", "median", "mean", "limit"]);
    let mut excesses = Vec::new();
    let is_chosen = |machine: &str| args.machine.as_ref().is_none_or(|it| it == machine);
    for &(machine, limits) in LIMITS.iter().filter(|(machine, _)| is_chosen(machine)) {
        let log = log_of_run(sh, machine)?;
        let trace = Trace::parse(&log)?;
        for (name, limit) in CALLS.into_iter().zip(limits.into_iter().flat_map(|it| [it; 2])) {
            let mut calls = trace.calls_of(name);
            calls.sort_by_key(Call::len);
            let median = calls.get(calls.len() / 2).with_context(|| format!("{name} never ran"))?;
            if args.list.as_deref() == Some(name) {
                println!("{name} on {machine}:\n{median}");
            }
            let mean = calls.iter().map(Call::len).sum::<usize>() as f64 / calls.len() as f64;
            let figures = [median.len().to_string(), format!("{mean:.1}"), limit.to_string()];
            table.push([machine.into(), name.into()].into_iter().chain(figures));
            if mean > limit as f64 {
                excesses.push(format!("{name} on {machine}"));
            }
        }
    }
    print!("{table}");
    ensure!(excesses.is_empty(), "over the limit: {}", excesses.join(", "));
    Ok(())
}

/// Builds and boots the kernel, and returns QEMU's log of what it translated and ran.
fn log_of_run(sh: &Shell, machine: &str) -> Result<String> {
    let machine = Machine::named(sh, machine)?;
    let folder = crate::project::root().join("linker");
    machine
        .cargo(sh, "rustc")?
        .args(["--manifest-path=bench/instructions/Cargo.toml", "--"])
        .arg(format!("-L{}", folder.display()))
        .arg(format!("-Clink-arg=-T{}", sh.current_dir().join(&machine.linker_script).display()))
        .run()?;
    let (image, log) = (Image::new(sh, machine, "instructions")?, tempfile::NamedTempFile::new()?);
    let flags = trace::qemu_flags(&sh.read_binary_file(&image.elf)?, log.path())?;
    Guest::boot(&image, image.machine.core_range[0], "", &flags)?.finish()?;
    Ok(sh.read_file(log.path())?)
}
