//! `cargo run`: builds the kernel and boots it. Fails if it panics or hangs.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use runner::{Machine, PASSED, progress};
use xshell::Shell;

const USAGE: &str = "usage: cargo run -- [OPTIONS]
  --smp N          the number of cores [default: 4]
  --timeout SECS   when the kernel counts as hung [default: 60]
  --gdb            wait for a debugger, with no timeout";

fn main() -> ExitCode {
    run().map_or_else(
        |error| (eprintln!("error: {error:#}"), ExitCode::FAILURE).1,
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(Path::new(&env::var_os("CARGO_MANIFEST_DIR").context(USAGE)?).join(".."));
    let machine = Machine::read(&sh, Path::new("machine.toml"))?;
    let (mut cores, mut timeout, mut has_debugger) = (machine.cores, 60, false);
    let mut args = lexopt::Parser::from_env();
    while let Some(arg) = args.next()? {
        match arg {
            Long("smp") => cores = args.value()?.parse()?,
            Long("timeout") => timeout = args.value()?.parse()?,
            Long("gdb") => has_debugger = true,
            Long("help") | Short('h') => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => bail!("{}\n{USAGE}", arg.unexpected()),
        }
    }
    machine.check_cores(cores)?;
    machine.require_qemu(&sh)?;

    // This program is in a profile's folder of the target directory.
    let runner = env::current_exe()?;
    let target_dir = runner.ancestors().nth(2).context(USAGE)?.join("bare-metal");
    let build = machine.cargo_in(&sh, "build", &target_dir)?;
    // With the runner among the packages, its features would turn `std` on for the kernel's.
    let build =
        build.args(["--workspace", "--exclude=runner", "--bin=kernel", "--features=kernel"]);
    progress::show("building the kernel", || build.run())
        .ok()
        .context("the kernel does not build")?;
    let kernel = target_dir.join(&machine.rust_target).join("release/kernel");

    let (mut qemu, sockets) = (machine.qemu(&kernel, cores, ""), tempfile::tempdir()?);
    if has_debugger {
        qemu.args(machine.await_debugger(&kernel, &sockets.path().join("gdb")));
    }
    let (mut qemu, start) =
        (qemu.stdin(Stdio::null()).spawn().context("cannot start QEMU")?, Instant::now());
    while has_debugger || start.elapsed() < Duration::from_secs(timeout) {
        if let Some(status) = qemu.try_wait()? {
            ensure!(status.code() == Some(PASSED), "the kernel failed: QEMU ended with {status}");
            return Ok(());
        }
        thread::sleep(Duration::from_millis(20));
    }
    qemu.kill()?;
    qemu.wait()?;
    bail!("the kernel hung: it has not ended after {timeout} s")
}
