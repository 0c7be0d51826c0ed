//! `cargo xtask instructions`: what a kernel runs to pass 8 bytes, to call another core, and to kick it.

mod trace;

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use xshell::Shell;
use xtask_build::machine::Machine;
use xtask_build::qemu::guest::Guest;
use xtask_build::qemu::image::Image;
use xtask_build::table::Table;

use self::Limit::{Count, Near};
use self::trace::{Call, Trace};

const MACHINES: [&str; 3] = ["x86_64", "riscv64", "cortex-m"];

/// The most instructions that a function may take in the mean.
#[derive(Clone, Copy)]
enum Limit {
    /// On each of the machines.
    Count([u32; 3]),
    /// One and a half times as many as this earlier function.
    Near(&'static str),
}

/// The functions of `bench/instructions`.
const CALLS: [(&str, Limit); 13] = [
    ("spsc_send", Count([20, 25, 40])),
    ("spsc_recv", Count([20, 25, 40])),
    ("half_send", Count([45, 55, 100])),
    ("half_recv", Count([45, 55, 100])),
    ("endpoint_send", Count([65, 80, 160])),
    ("endpoint_recv", Count([65, 80, 160])),
    ("call_make", Count([150, 190, 350])),
    ("call_serve", Count([150, 190, 350])),
    ("smp_call", Count([150, 190, 350])),
    ("smp_serve", Count([150, 190, 350])),
    ("smp_64_call", Near("smp_call")),
    ("smp_64_serve", Near("smp_serve")),
    ("smp_kick", Count([30, 40, 50])),
];

/// Count the instructions of a kernel's sends, receives, calls and kicks, under QEMU
#[derive(clap::Args, Default)]
pub struct Args {
    /// Count on this machine only
    #[arg(long, value_parser = MACHINES)]
    machine: Option<String>,
    /// Also print each instruction of the median call of this function
    #[arg(long, value_name = "CALL", value_parser = CALLS.map(|(name, _)| name))]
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
    for (index, machine) in MACHINES.into_iter().enumerate().filter(|it| is_chosen(it.1)) {
        let log = log_of_run(sh, machine)?;
        let (trace, mut means) = (Trace::parse(&log)?, HashMap::new());
        for (name, limit) in CALLS {
            let mut calls = trace.calls_of(name);
            calls.sort_by_key(Call::len);
            let median = calls.get(calls.len() / 2).with_context(|| format!("{name} never ran"))?;
            if args.list.as_deref() == Some(name) {
                println!("{name} on {machine}:\n{median}");
            }
            let mean = calls.iter().map(Call::len).sum::<usize>() as f64 / calls.len() as f64;
            means.insert(name, mean);
            let limit = match limit {
                Count(counts) => counts[index].into(),
                Near(other) => 1.5 * means[other],
            };
            let figures = [median.len().to_string(), format!("{mean:.1}"), format!("{limit:.0}")];
            table.push([machine.into(), name.into()].into_iter().chain(figures));
            if mean > limit {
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
    let folder = xtask_build::project::root().join("linker");
    machine
        .cargo(sh, "rustc")?
        // The limits are for a kernel's default build.
        .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "16")
        .args(["--manifest-path=bench/instructions/Cargo.toml", "--"])
        .arg(format!("-L{}", folder.display()))
        .arg(format!("-Clink-arg=-T{}", sh.current_dir().join(&machine.linker_script).display()))
        .run()?;
    let (image, log) = (Image::new(sh, machine, "instructions")?, tempfile::NamedTempFile::new()?);
    let flags = trace::qemu_flags(&sh.read_binary_file(&image.elf)?, log.path())?;
    Guest::boot(&image, image.machine.core_range[0], "", &flags)?.finish()?;
    Ok(sh.read_file(log.path())?)
}
