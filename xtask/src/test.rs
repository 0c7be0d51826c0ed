//! `cargo xtask test`: every check that a change must pass.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::qemu;
use crate::tally::Tally;

type Step = (&'static str, fn(&Shell) -> Result<()>);

const SEMVER: &str = "api: semver";

/// Quickest first.
const STEPS: &[Step] = &[
    ("format", format),
    ("clippy", clippy),
    ("features", features),
    ("docs", docs),
    ("hosted", hosted),
    ("rcce", crate::rcce::check),
    ("nodes", crate::nodes::check),
    ("soak", crate::soak::smoke_test),
    ("bench", crate::bench::smoke_test),
    ("bare-metal lints", qemu::steps::lints),
    ("size", crate::size::check),
    ("instructions", crate::instructions::check),
    ("readme", crate::outside::readme),
    ("outside program", crate::outside::program),
    ("outside kernel", crate::outside::kernel),
    ("api: frozen program", crate::api::frozen::check),
    ("qemu", qemu::steps::runs),
    (SEMVER, crate::api::semver::check),
];

/// Run every check: format, clippy, docs, the hosted tests and the QEMU runs
#[derive(clap::Args)]
pub struct Args {
    /// Run only the steps whose names contain this
    filter: Option<String>,
}

pub fn main(sh: &Shell, Args { filter }: Args) -> Result<ExitCode> {
    run(sh, &filter.unwrap_or_default())
}

/// Runs the steps whose names contain `filter`.
pub fn run(sh: &Shell, filter: &str) -> Result<ExitCode> {
    let chosen: Vec<_> = STEPS.iter().filter(|(name, _)| name.contains(filter)).collect();
    let names: Vec<_> = STEPS.iter().map(|(name, _)| *name).collect();
    ensure!(!chosen.is_empty(), "no step matches `{filter}`; the steps are {}", names.join(", "));

    if SEMVER.contains(filter) {
        crate::api::semver::prepare();
    }
    let mut tally = Tally::default();
    for (name, step) in chosen {
        println!("== {name}");
        let start = Instant::now();
        let result = step(sh);
        tally.record(&format!("{name} ({:.0} s)", start.elapsed().as_secs_f32()), result);
    }
    Ok(tally.finish())
}

fn format(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo fmt --all --check").run()?)
}

fn clippy(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo clippy -q --workspace --all-targets --all-features -- -D warnings").run()?)
}

/// The library builds with no feature, with each alone, and with all together.
fn features(sh: &Shell) -> Result<()> {
    let manifest: toml::Table = sh.read_file("Cargo.toml")?.parse()?;
    let features = manifest["features"].as_table().context("Cargo.toml lists no features")?;
    let alone = features.keys().map(|feature| format!("--features={feature}"));
    for choice in alone.chain(["--features=".into(), "--all-features".into()]) {
        cmd!(sh, "cargo clippy -q -p mpb --no-default-features {choice} -- -D warnings").run()?;
    }
    Ok(())
}

fn docs(sh: &Shell) -> Result<()> {
    let doc = cmd!(sh, "cargo doc -q --workspace --lib --no-deps --all-features");
    Ok(doc.env("RUSTDOCFLAGS", "-D warnings").run()?)
}

fn hosted(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo test -q --workspace").run()?;
    // mpbrun's tests turn the link on for the whole workspace.
    Ok(cmd!(sh, "cargo test -q --package mpb --test conformance --test hosted").run()?)
}
