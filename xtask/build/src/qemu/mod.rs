//! `cargo xtask qemu`: the test kernel on an emulated machine.

mod dumps;
pub mod guest;
pub mod image;
mod ivshmem;
pub mod log;
mod monitor;
mod serial_link;
pub mod suite;
mod two_images;

use std::ffi::OsStr;
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use xshell::Shell;

use self::guest::Guest;
use self::image::Image;
use self::suite::Report;
use crate::machine::{Build, Machine};
use crate::tally::Tally;

/// Boot the test kernel and run the conformance suite and the examples on all its cores
#[derive(Parser)]
pub struct Args {
    /// x86_64, riscv64, aarch64 or cortex-m; ivshmem for a process and two guests; serial-link for
    /// two guests as two nodes; c-kernel for a kernel in C; two-images for two programs on cortex-m
    #[arg(long, default_value = "x86_64")]
    machine: String,
    /// The number of cores [default: 4, or all that the machine has]
    #[arg(long, value_name = "N")]
    smp: Option<usize>,
    /// The layout of the MPBs
    #[arg(long, default_value = "default", value_parser = ["default", "scc"])]
    geometry: String,
    /// Run only the tests whose names contain this word
    #[arg(long, value_name = "WORD")]
    only: Option<String>,
    /// Ring no doorbell, so that the cores poll
    #[arg(long)]
    no_doorbell: bool,
    /// How long one test may take
    #[arg(long, value_name = "SECS", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Optimise the kernel, and add the test on embassy-executor. It takes longer to build
    #[arg(long)]
    full: bool,
    /// Wait for a debugger, and print the command that attaches one. No test then times out
    #[arg(long)]
    gdb: bool,
    /// Write a timeline for Perfetto to this file, even if a test fails or hangs
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// More arguments for QEMU
    #[arg(last = true)]
    qemu_args: Vec<String>,
}

pub fn main(sh: &Shell, args: Args) -> Result<ExitCode> {
    let mut tally = Tally::default();
    run(sh, &args, &mut tally)?;
    Ok(tally.finish())
}

/// Runs `cargo xtask qemu WORDS` as a step of a larger test, showing only what fails.
pub fn check(sh: &Shell, words: &str) -> Result<()> {
    check_with(sh, ["qemu"].into_iter().chain(words.split(' ')).map(OsStr::new), words)
}

pub fn check_with<'w>(
    sh: &Shell,
    words: impl Iterator<Item = &'w OsStr>,
    name: &str,
) -> Result<()> {
    let mut tally = Tally::terse();
    run(sh, &Args::try_parse_from(words)?, &mut tally)?;
    tally.into_result(name)
}

fn run(sh: &Shell, args: &Args, tally: &mut Tally) -> Result<()> {
    let has_one_guest = !matches!(&*args.machine, "ivshmem" | "serial-link" | "two-images");
    ensure!(has_one_guest || !args.gdb, "--gdb is for a machine with one program");
    let has_suite = has_one_guest && args.machine != "c-kernel";
    ensure!(has_suite || args.trace.is_none(), "--trace is for the test kernel's four machines");
    match &*args.machine {
        "c-kernel" => {
            return crate::c_kernel::run(
                sh,
                if args.gdb { u32::MAX } else { args.timeout },
                args.gdb,
                tally,
            );
        }
        "two-images" => return two_images::run(sh, args.timeout, tally),
        "ivshmem" => return ivshmem::run(sh, tally),
        "serial-link" => return serial_link::run(sh, tally),
        _ => {}
    }
    let machine = Machine::named(sh, &args.machine)?;
    let cores = args.smp.unwrap_or(machine.cores);
    machine.check_cores(cores)?;
    let only = args.only.as_deref().unwrap_or_default();
    ensure!(!only.contains(char::is_whitespace), "--only takes one word");

    let (geometry, timeout) = (&args.geometry, if args.gdb { u32::MAX } else { args.timeout });
    let mut options = format!("geometry={geometry} only={only} timeout={timeout}");
    if !args.qemu_args.iter().any(|arg| arg == "-smp") {
        options += &format!(" cores={cores}");
    }
    if args.no_doorbell {
        options += " doorbell=none";
    }
    let trace = args.trace.as_ref().map(path::absolute).transpose()?;
    if let Some(path) = &trace {
        ensure!(
            path.parent().is_some_and(path::Path::is_dir),
            "{} is in no folder",
            path.display()
        );
        options += " trace=on";
    }
    // The cores that are asleep get to say what they wait for.
    let timeout = Duration::from_secs(timeout.into()) + suite::LAST_WORDS;
    let image = Image::build_as(
        sh,
        &args.machine,
        "kernel",
        if args.full { Build::Full } else { Build::Quick },
    )?;
    let (mut qemu_args, sockets) = (args.qemu_args.clone(), sh.create_temp_dir()?);
    if args.gdb {
        qemu_args.extend(machine.await_debugger(&image.elf, &sockets.path().join("gdb")));
    }
    let guest = Guest::boot(&image, cores, &options, &qemu_args)?;
    suite::follow(guest, timeout, trace.as_deref(), |report| match report {
        Report::Remark(line) => tally.remark(line),
        Report::Skipped(name, why) => tally.remark(format!("{name}: {why}")),
        Report::Result(name, result) => tally.record(&name, result),
    });
    Ok(())
}
