//! Installs the system's programs that a command needs.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

/// Makes sure that `program` is on the path, installing the Debian `packages` if it is not.
///
/// Root installs at once. Anyone else is asked first, and told the command if they decline.
pub fn require(sh: &Shell, program: &str, packages: &[&str]) -> Result<()> {
    if which::which(program).is_ok() {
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
    eprintln!("xtask: {program} is missing; installing {names}");
    install(sh, is_root, packages).with_context(by_hand)?;
    which::which(program).with_context(|| format!("{names} did not bring {program}"))?;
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
