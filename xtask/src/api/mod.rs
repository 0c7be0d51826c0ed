//! `cargo xtask api`: a program written against the release keeps working.

pub mod frozen;
mod semver;

use std::process::ExitCode;

use anyhow::Result;
use xshell::Shell;

use crate::tally::Tally;

/// Check that the public API still serves programs written against the release
#[derive(clap::Args)]
pub struct Args {}

pub fn main(sh: &Shell, _: Args) -> Result<ExitCode> {
    let mut tally = Tally::default();
    tally.record("frozen program", frozen::check(sh));
    tally.record("semver", semver::check(sh));
    Ok(tally.finish())
}
