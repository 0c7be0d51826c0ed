//! `cargo xtask test`: every check that a change must pass.

mod background;
mod c;
mod faults;
mod hosted;
mod lints;
mod outside;
mod qemu;
mod rcce;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};
use xtask_build::nodes;
use xtask_build::tally::Tally;

use self::background::Background;
use crate::{api, instructions, manual, size, soak};

type Step = (&'static str, fn(&Shell) -> Result<()>);

/// These run one after another, quickest first.
const STEPS: &[Step] = &[
    ("format", lints::format),
    ("clippy", lints::clippy),
    ("hosted tests", hosted::all),
    ("built for size", hosted::for_size),
    ("threads on std alone", hosted::portable),
    ("rcce", rcce::check),
    ("c: hosted", c::hosted),
    ("nodes", nodes::check),
    ("soak", soak::smoke_test),
    ("bench", |sh| Ok(cmd!(sh, "cargo xtask bench --check").run()?)),
    ("readme", outside::readme),
    ("tutorial", manual::tutorial),
    ("packages", outside::packages),
    // These wait for the background steps that build for bare metal, and so come last.
    ("instructions", instructions::check),
    ("qemu", qemu::runs),
    ("api", api::check),
];

/// These run meanwhile. They may get no CPU for minutes, so nothing in them may have a timeout.
const BACKGROUND_STEPS: &[Step] = &[
    ("building the test kernels", qemu::build_ahead),
    ("features and docs", lints::features_and_docs),
    ("bare-metal lints", lints::bare_metal),
    ("c: freestanding", c::freestanding),
    ("size", size::check),
];

/// What `--quick` runs.
const QUICK_STEPS: &[Step] = &[
    ("format", lints::format),
    ("clippy", lints::clippy),
    ("unit tests and conformance", hosted::unit_tests),
    ("simulator", hosted::one_seed),
    ("model check", hosted::one_preemption),
    ("qemu", qemu::one_boot),
];

/// Run every check: format, clippy, docs, the hosted tests and the QEMU runs
#[derive(clap::Args)]
pub struct Args {
    /// Run only the step of this name, or else those whose names contain it
    filter: Option<String>,
    /// Run only the lints, unit tests, conformance, short simulator and model checks, and one boot
    #[arg(long)]
    quick: bool,
    /// Print the steps' names as JSON, and run none
    #[arg(long)]
    list: bool,
    #[arg(long, hide = true)]
    background_step: Option<String>,
}

pub fn main(sh: &Shell, Args { filter, quick, list, background_step }: Args) -> Result<ExitCode> {
    // One unit takes a quarter less CPU time than sixteen, and the steps keep every CPU busy as it is.
    sh.set_var("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1");
    if filter.is_none() && !quick {
        // What a later build could reuse is not worth its time here.
        sh.set_var("CARGO_INCREMENTAL", "0");
    }
    let Some(wanted) = background_step else {
        let (steps, others) =
            if quick { (QUICK_STEPS, &[][..]) } else { (STEPS, BACKGROUND_STEPS) };
        if list {
            println!("{:?}", Vec::from_iter(steps.iter().chain(others).map(|(name, _)| name)));
            return Ok(ExitCode::SUCCESS);
        }
        return run(sh, steps, others, &filter.unwrap_or_default());
    };
    let found = BACKGROUND_STEPS.iter().find(|(name, _)| *name == wanted);
    let (_, step) = found.with_context(|| format!("there is no background step `{wanted}`"))?;
    step(sh).map(|()| ExitCode::SUCCESS)
}

/// Runs the steps whose names contain `filter`.
fn run(sh: &Shell, steps: &[Step], others: &[Step], filter: &str) -> Result<ExitCode> {
    let names: Vec<_> = steps.iter().chain(others).map(|(name, _)| *name).collect();
    let choose = |steps: &[Step]| -> Vec<Step> {
        let is_meant = |name: &str| {
            if names.contains(&filter) { name == filter } else { name.contains(filter) }
        };
        steps.iter().copied().filter(|(name, _)| is_meant(name)).collect()
    };
    let (mut steps, mut others) = (choose(steps), choose(others));
    if steps.is_empty() {
        steps.append(&mut others);
    }
    ensure!(!steps.is_empty(), "no step matches `{filter}`; the steps are {}", names.join(", "));

    let mut others: Vec<_> = others.iter().map(|(name, _)| Background::start(name)).collect();
    let mut tally = Tally::default();
    for (name, step) in steps {
        println!("== {name}");
        let start = Instant::now();
        let result = step(sh);
        tally.record(&format!("{name} ({} s)", start.elapsed().as_secs()), result);
        others.extract_if(.., |other| other.has_ended()).for_each(|other| other.finish(&mut tally));
    }
    others.into_iter().for_each(|other| other.finish(&mut tally));
    Ok(tally.finish())
}
