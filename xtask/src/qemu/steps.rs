//! The bare-metal steps of `cargo xtask test`.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::{check, faults};
use crate::machine::Machine;

/// Format, clippy and docs of what the workspace's own checks cannot build.
pub fn lints(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --check --manifest-path qemu-tests/Cargo.toml").run()?;
    for machine in Machine::all(sh)? {
        let packages = ["--package=qemu-tests"];
        machine.cargo_kernels(sh, "clippy")?.args(packages).args(["--", "-Dwarnings"]).run()?;
    }
    Ok(())
}

/// The suite on every machine in both geometries, on odd PCs, and with faults planted.
pub fn runs(sh: &Shell) -> Result<()> {
    for Machine { name, .. } in Machine::all(sh)? {
        check(sh, &format!("--machine {name}"))?;
        check(sh, &format!("--machine {name} --geometry scc"))?;
    }
    check(sh, "--smp 48 --geometry scc")?;
    check(sh, "--smp 1 --geometry scc")?;
    // APIC ids 0, 1, 2, 4, 5 and 6.
    check(sh, "--smp 6 --geometry scc -- -smp sockets=2,cores=3")?;
    check(sh, "--geometry scc --no-doorbell")?;
    faults::check(sh)
}
