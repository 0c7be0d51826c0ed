//! `cargo xtask api`: a program that follows the release's manual or C headers keeps working.

mod c;
mod headers;
mod hosted;
mod kernels;
mod release;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use xshell::{Shell, cmd};
use xtask_build::tally::Tally;

use self::release::{COMMIT, Release};

type Step = (&'static str, fn(&Release) -> Result<()>);

const STEPS: &[Step] = &[
    ("headers", headers::check),
    ("c", c::check),
    ("hosted", hosted::check),
    ("kernels", kernels::check),
];

/// Build and run the release's programs against today's library
#[derive(clap::Args)]
pub struct Args {
    /// Run only this step
    #[arg(value_parser = STEPS.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    step: Option<String>,
}

pub fn main(sh: &Shell, Args { step }: Args) -> Result<ExitCode> {
    Ok(run(sh, step.as_deref())?.finish())
}

/// The step of `cargo xtask test`, whose other steps need no history.
pub fn check(sh: &Shell) -> Result<()> {
    if cmd!(sh, "git cat-file -e {COMMIT}").quiet().run().is_err() {
        println!(
            "        SKIPPED: this clone lacks the release, {COMMIT:.7}; run `git fetch --unshallow`"
        );
        return Ok(());
    }
    run(sh, None)?.into_result("the release's programs")
}

fn run(sh: &Shell, only: Option<&str>) -> Result<Tally> {
    let (release, mut tally) = (Release::write(sh)?, Tally::default());
    hosted::prepare(&release)?;
    kernels::prepare(&release)?;
    // From here on, `git diff` among the release's files gives the patch for a new upgrade step.
    release.sh.write_file(".gitignore", "Cargo.lock\ntarget\n")?;
    cmd!(release.sh, "git add --all").quiet().run()?;
    for (name, step) in STEPS.iter().filter(|(name, _)| only.is_none_or(|only| only == *name)) {
        let start = Instant::now();
        let result = step(&release);
        tally.record(&format!("{name} ({} s)", start.elapsed().as_secs()), result);
    }
    Ok(tally)
}
