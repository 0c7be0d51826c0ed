//! `cargo xtask`: everything that takes more than one `cargo` command. A command's package is built when it is first run.

mod new;

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};

/// Each command but `new`, its package, and what it does.
const COMMANDS: &[(&str, &str, &str)] = &[
    ("qemu", "xtask-build", "boot the test kernel"),
    ("run", "xtask-build", "run an example as processes"),
    ("c", "xtask-build", "install the C library"),
    ("rcce", "xtask-build", "install the RCCE library and its launcher"),
    ("rp2040", "xtask-check", "run firmware on an emulated RP2040"),
    ("test", "xtask-check", "run every check that a change must pass"),
    ("api", "xtask-check", "run the last release's programs"),
    ("size", "xtask-check", "count the bytes of code"),
    ("instructions", "xtask-check", "count the instructions"),
    ("mutate", "xtask-check", "show that the tests notice a broken ordering"),
    ("soak", "xtask-check", "check a billion messages"),
    ("bench", "xtask-bench", "time mpb beside its peers"),
];

fn usage() -> String {
    let lines = COMMANDS.iter().map(|(name, _, about)| format!("\n  {name:14}{about}"));
    format!(
        "usage: cargo xtask COMMAND [--help]\n\n  new           make a kernel of your own{}",
        String::from_iter(lines)
    )
}

fn dispatch() -> Result<()> {
    // Asked at run time, so that a checkout that has been moved is still found.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").context("run it as `cargo xtask`")?;
    let checkout = Path::new(&xtask).parent().context("xtask is in no checkout")?;
    let name = env::args_os().nth(1).unwrap_or("--help".into());
    match COMMANDS.iter().find(|(command, ..)| name == *command) {
        Some((_, package, _)) => {
            let mut cargo = Command::new("cargo");
            cargo
                .args(["run", "--quiet", "--package", package, "--manifest-path"])
                .arg(checkout.join("Cargo.toml"));
            if !env::current_exe()?.with_file_name(package).exists() {
                eprintln!("building `cargo xtask {}`, once", name.display());
            }
            Err(cargo.arg("--").args(env::args_os().skip(1)).exec()).context("cannot start cargo")
        }
        None if name == "new" => {
            new::main(checkout, lexopt::Parser::from_args(env::args_os().skip(2)))
        }
        None if ["--help", "-h", "help"].iter().any(|it| name == *it) => {
            println!("{}", usage());
            Ok(())
        }
        None => bail!("there is no command `{}`\n{}", name.display(), usage()),
    }
}

fn main() -> ExitCode {
    dispatch().map_or_else(
        |error| (eprintln!("xtask: {error:#}"), ExitCode::FAILURE).1,
        |()| ExitCode::SUCCESS,
    )
}
