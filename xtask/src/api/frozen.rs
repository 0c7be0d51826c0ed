//! Builds and runs `tests/frozen`, which was written against the release and is never edited.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::machine::Machine;
use crate::outside;
use crate::rcce::Installation;
use crate::tally::Tally;

const FOLDER: &str = "tests/frozen";
const COMPILERS: &[&str] = &["cc -std=c89 -pedantic", "cc -DGORY", "c++ -x c++"];

pub fn check(sh: &Shell) -> Result<()> {
    let mut tally = Tally::terse();
    tally.record("its files", is_unedited(sh));
    tally.record("hosted", hosted(sh));
    for machine in Machine::all(sh)? {
        tally.record(&machine.name, bare_metal(sh, &machine));
    }
    let rcce = Installation::for_trial(sh)?;
    for compiler in COMPILERS {
        let program = rcce.compile(compiler, &format!("{FOLDER}/rcce.c"), "frozen");
        tally.record(compiler, program.and_then(|program| Ok(rcce.rccerun(3).arg(program).run()?)));
    }
    tally.into_result("the frozen program")
}

/// Compares the files with the commit that added them.
fn is_unedited(sh: &Shell) -> Result<()> {
    let log = cmd!(sh, "git log --diff-filter=A --format=%H -- {FOLDER}").ignore_stderr();
    let commits = log.read().unwrap_or_default();
    let Some(first) = commits.lines().last() else {
        println!("        skipped the look for edits: it needs the git history");
        return Ok(());
    };
    let edited = cmd!(sh, "git diff --name-only {first} -- {FOLDER}").read()?;
    ensure!(edited.is_empty(), "change mpb instead, and undo the edits to:\n{edited}");
    Ok(())
}

fn hosted(sh: &Shell) -> Result<()> {
    let manifest = format!("{FOLDER}/hosted/Cargo.toml");
    let program = outside::build(sh, &manifest)?.join("frozen");
    Ok(cmd!(sh, "timeout 300 {program}").quiet().run()?)
}

fn bare_metal(sh: &Shell, machine: &Machine) -> Result<()> {
    let manifest = format!("--manifest-path={FOLDER}/bare-metal/Cargo.toml");
    Ok(machine.cargo(sh, "check")?.arg(manifest).run()?)
}
