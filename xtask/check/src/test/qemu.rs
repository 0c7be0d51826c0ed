//! The boots of `cargo xtask test`.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use xshell::Shell;
use xtask_build::machine::Machine;
use xtask_build::qemu::guest::Guest;
use xtask_build::qemu::image::Image;
use xtask_build::qemu::{check, check_with};

use super::faults;

/// The suite on one machine, in the kernel that is the quickest to build.
pub fn one_boot(sh: &Shell) -> Result<()> {
    check(sh, "--machine x86_64")
}

/// Compiles what [`runs`] will need most, while earlier steps leave a CPU idle.
pub fn build_ahead(sh: &Shell) -> Result<()> {
    Machine::all(sh)?.iter().try_for_each(|machine| machine.compile_kernels(sh))
}

/// The suite on every machine in both geometries, on odd PCs, in the least firmware, and with faults planted.
pub fn runs(sh: &Shell) -> Result<()> {
    one_boot(sh)?;
    for name in Machine::all(sh)?.iter().map(|machine| &machine.name) {
        check(sh, &format!("--full --machine {name}"))?;
        check(sh, &format!("--full --machine {name} --geometry scc"))?;
    }
    for machine in ["riscv64", "aarch64"] {
        check(sh, &format!("--full --machine {machine} --smp 6 --only examples"))?;
    }
    for machine in ["x86_64", "riscv64", "aarch64"] {
        check(sh, &format!("--full --machine {machine} --smp 6 --only preemptive"))?;
    }
    check(sh, "--full --smp 48 --geometry scc")?;
    check(sh, "--full --smp 1 --geometry scc")?;
    // APIC ids 0, 1, 2, 4, 5 and 6.
    check(sh, "--full --smp 6 --geometry scc -- -smp sockets=2,cores=3")?;
    // From QEMU 9 on, this CPU has an x2APIC.
    check(sh, "--full --geometry scc -- -cpu max")?;
    check(sh, "--full --geometry scc --no-doorbell")?;
    Guest::boot(&Image::build(sh, "cortex-m", "smallest")?, 2, "", &[])?.finish()?;
    let own_port = Image::build(sh, "riscv64", "own_port")?;
    for (port, most_lines) in [("spinning", 10), ("doorbell", 40)] {
        let lines = sh.read_file(format!("qemu-tests/src/bin/own_port/{port}.rs"))?.lines().count();
        ensure!(lines <= most_lines, "the {port} port has {lines} lines, over {most_lines}");
        Guest::boot(&own_port, 4, &format!("port={port}"), &[])?.finish()?;
    }
    ["x86_64", "cortex-m"].iter().try_for_each(|machine| timeline(sh, machine))?;
    check(sh, "--machine c-kernel")?;
    check(sh, "--machine two-images")?;
    check(sh, "--machine ivshmem")?;
    check(sh, "--machine serial-link")?;
    faults::check(sh)
}

/// Each call of a shootdown is an arrow, which ends in an interrupt handler.
fn timeline(sh: &Shell, machine: &str) -> Result<()> {
    let path = xtask_build::project::target_dir().join("shootdown.json");
    sh.remove_path(&path)?;
    let words =
        ["qemu", "--full", "--only", "examples::shootdown", "--machine", machine, "--trace"];
    check_with(sh, words.map(OsStr::new).into_iter().chain([path.as_os_str()]), "a timeline")?;
    let text = sh.read_file(&path)?;
    let [starts, ends, drains] =
        [r#""ph":"s""#, r#""ph":"f""#, r#""name":"drain""#].map(|it| text.matches(it).count());
    ensure!(
        starts == ends && ends > 10 && drains > 10,
        "on {machine}, {starts}, {ends} and {drains}: see {path:?}"
    );
    Ok(())
}
