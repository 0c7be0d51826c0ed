//! Installs the system's programs that a command needs.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

use crate::progress;

/// Makes sure that `program` is on the path, installing the Debian `packages` if it is not.
pub fn require(sh: &Shell, program: &str, packages: &[&str]) -> Result<()> {
    require_that(sh, program, packages, || which::which(program).is_ok())
}

/// Installs the Debian `packages` unless `program` `is_present`.
///
/// Root installs at once. Anyone else is asked first, and told the command if they decline.
pub fn require_that(
    sh: &Shell,
    program: &str,
    packages: &[&str],
    is_present: impl Fn() -> bool,
) -> Result<()> {
    if is_present() {
        return Ok(());
    }
    let names = packages.join(" ");
    let by_hand = || {
        format!(
            "{program} is missing. On Debian or Ubuntu, run: \
             sudo apt-get install --no-install-recommends {names}"
        )
    };
    if which::which("apt-get").is_err() {
        bail!(by_hand());
    }
    let is_root = cmd!(sh, "id -u").read()? == "0";
    if !is_root && !agrees(&format!("{program} is missing. Install {names} with sudo apt-get?"))? {
        bail!(by_hand());
    }
    if !is_root {
        // It may ask for a password, which the line of progress would garble.
        cmd!(sh, "sudo true").quiet().run().with_context(by_hand)?;
    }
    let what = format!("installing {names}, as {program} is missing");
    progress::show(&what, || install(sh, is_root, packages)).with_context(by_hand)?;
    ensure!(is_present(), "{names} did not bring {program}");
    Ok(())
}

fn install(sh: &Shell, is_root: bool, packages: &[&str]) -> Result<()> {
    let apt_get = || {
        let env = if is_root { cmd!(sh, "env") } else { cmd!(sh, "sudo env") };
        env.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o=DPkg::Lock::Timeout=300"])
    };
    // One unreachable source fails the update, yet the others may have what is needed.
    apt_get().arg("update").ignore_status().run()?;
    for package in packages {
        // Recommended packages can conflict with backports that are already installed.
        apt_get()
            .args(["install", "-y", "--no-install-recommends", package])
            .ignore_stdout()
            .run()?;
    }
    Ok(())
}

fn agrees(question: &str) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim_start().starts_with(['y', 'Y']))
}
