//! `cargo xtask qemu --machine c-kernel`: a kernel in C, built as xv6 is.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use runner::PASSED;
use xshell::{Shell, cmd};

use crate::machine::Machine;
use crate::tally::Tally;
use crate::{project, setup};

const FLAGS: &str = "-O2 -g -Wall -Werror -mcmodel=medany -ffreestanding -nostdlib -static -fno-pie -no-pie \
    -fno-stack-protector -Wl,--build-id=none,--no-warn-rwx-segments -T c/kernel/kernel.ld";

/// Builds it against an installed library. `abi` is the flags for that.
pub fn build(sh: &Shell, prefix: &Path, abi: &[&str]) -> Result<PathBuf> {
    setup::require(sh, "riscv64-linux-gnu-gcc", &["gcc-riscv64-linux-gnu"])?;
    let (flags, kernel) = (FLAGS.split_whitespace(), prefix.join("kernel"));
    let mut sources = [sh.read_dir("c/kernel")?, sh.read_dir("c/tests")?].concat();
    sources.retain(|it| it.extension().is_some_and(|it| it == "c") && !it.ends_with("hosted.c"));
    cmd!(sh, "riscv64-linux-gnu-gcc {flags...} -I{prefix}/include {sources...} -L{prefix}/lib {abi...} -o {kernel}").quiet().run()?;
    Ok(kernel)
}

pub fn run(sh: &Shell, timeout: u32, has_debugger: bool, tally: &mut Tally) -> Result<()> {
    let (machine, prefix) =
        (Machine::named(sh, "riscv64")?, project::target_dir().join("c/riscv64"));
    machine.require_qemu(sh)?;
    crate::c::install(sh, "riscv64", &prefix)?;
    let (kernel, sockets) = (build(sh, &prefix, &["-lmpb"])?, sh.create_temp_dir()?);
    let mut qemu = machine.qemu(&kernel, 4, "");
    qemu.args(["-bios", "none", "-serial", "stdio"]);
    if has_debugger {
        qemu.args(machine.await_debugger(&kernel, &sockets.path().join("gdb")));
    }
    let (program, args, timeout) = (qemu.get_program(), qemu.get_args(), timeout.to_string());
    let output = cmd!(sh, "timeout {timeout} {program} {args...}")
        .stdin("")
        .quiet()
        .ignore_status()
        .output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines()
        .filter_map(|line| line.strip_prefix("ok"))
        .for_each(|name| tally.record(name.trim(), Ok(())));
    let (last, stderr) =
        (text.lines().last().unwrap_or_default(), String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.code() == Some(PASSED),
        "the C kernel ended with {} after: {last}{stderr}",
        output.status
    );
    Ok(())
}
