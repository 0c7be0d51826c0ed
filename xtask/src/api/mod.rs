//! `cargo xtask api`: a program written against the release keeps working.

pub mod frozen;
pub mod semver;

use std::process::ExitCode;

use anyhow::Result;
use xshell::Shell;

/// Check that the public API still serves programs written against the release
#[derive(clap::Args)]
pub struct Args {}

pub fn main(sh: &Shell, _: Args) -> Result<ExitCode> {
    crate::test::run(sh, "api")
}
