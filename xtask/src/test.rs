//! `cargo xtask test`: every check that a change must pass.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::background::Background;
use crate::qemu;
use crate::tally::Tally;

type Step = (&'static str, fn(&Shell) -> Result<()>);

/// These run one after another, quickest first.
const STEPS: &[Step] = &[
    ("format", format),
    ("clippy", clippy),
    ("features", features),
    ("docs", docs),
    ("hosted", hosted),
    ("built for size", for_size),
    ("threads on std alone", portable),
    ("rcce", crate::rcce::check),
    ("c: hosted", crate::c::checks::hosted),
    ("nodes", crate::nodes::check),
    ("soak", crate::soak::smoke_test),
    ("the same results as Open MPI", crate::bench::results::check),
    ("bench", crate::bench::smoke_test),
    ("instructions", crate::instructions::check),
    ("readme", crate::outside::readme),
    ("tutorial", crate::manual::tutorial),
    ("outside program", crate::outside::program),
    ("qemu", qemu::steps::runs),
    ("api", crate::api::check),
];

/// These run meanwhile. They may get no CPU for minutes, so nothing in them may have a timeout.
const BACKGROUND_STEPS: &[Step] = &[
    ("bare-metal lints", qemu::steps::lints),
    ("c: freestanding", crate::c::checks::freestanding),
    ("size", crate::size::check),
    ("rp2040", crate::rp2040::first_example),
];

/// What `--quick` runs.
const QUICK_STEPS: &[Step] = &[
    ("format", format),
    ("clippy", clippy),
    ("unit tests and conformance", unit_tests),
    ("simulator", one_seed),
    ("model check", one_preemption),
    ("qemu", qemu::steps::one_boot),
];

/// Run every check: format, clippy, docs, the hosted tests and the QEMU runs
#[derive(clap::Args)]
pub struct Args {
    /// Run only the steps whose names contain this
    filter: Option<String>,
    /// Run only the lints, unit tests, conformance, short simulator and model checks, and one boot
    #[arg(long)]
    quick: bool,
    #[arg(long, hide = true)]
    background_step: Option<String>,
}

pub fn main(sh: &Shell, Args { filter, quick, background_step }: Args) -> Result<ExitCode> {
    let Some(wanted) = background_step else {
        let (steps, others) =
            if quick { (QUICK_STEPS, &[][..]) } else { (STEPS, BACKGROUND_STEPS) };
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
        steps.iter().copied().filter(|(name, _)| name.contains(filter)).collect()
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

/// The two builds of the hosted tests. All steps share them, so that nothing is built a third time.
pub const UNOPTIMISED_BUILD: [&str; 3] = ["--profile=dev", "--workspace", "--exclude=xtask"];
const OPTIMISED_BUILD: [&str; 2] = ["--package=mpb", "--features=link,trace"];

/// These run for longer than they take to optimise. For the others it is the reverse.
const OPTIMISED: [&str; 5] = ["hosted", "link", "loom", "sim", "smp"];

fn hosted(sh: &Shell) -> Result<()> {
    let mut names = Vec::new();
    for path in
        ["tests", "c/tests", "mpbrun/tests"].iter().flat_map(|folder| sh.read_dir(folder)).flatten()
    {
        if path.extension().is_some_and(|end| end == "rs") || path.join("main.rs").exists() {
            names.extend(path.file_stem().map(|name| name.to_string_lossy().into_owned()));
        }
    }
    let others = names
        .iter()
        .filter(|name| !OPTIMISED.contains(&name.as_str()))
        .map(|name| format!("--test={name}"));
    let optimised = OPTIMISED.map(|name| format!("--test={name}"));
    cmd!(sh, "cargo test -q {UNOPTIMISED_BUILD...} --lib --bins {others...}").run()?;
    cmd!(sh, "cargo test -q {UNOPTIMISED_BUILD...} --doc").run()?;
    cmd!(sh, "cargo test -q --profile=dev --package=xtask").run()?;
    cmd!(sh, "cargo test -q {OPTIMISED_BUILD...} {optimised...}").run()?;
    // mpbrun's tests turn the link on for the whole workspace.
    Ok(cmd!(sh, "cargo test -q --profile=dev --package=mpb --test=conformance --test=hosted")
        .run()?)
}

/// Firmware's build has no fast path, and gives credit and scrubs in its own way.
fn for_size(sh: &Shell) -> Result<()> {
    let test = cmd!(sh, "cargo test -q {OPTIMISED_BUILD...} --test=faults --test=sim --test=smp");
    Ok(test.env("CARGO_PROFILE_TEST_OPT_LEVEL", "s").run()?)
}

fn unit_tests(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo test -q {UNOPTIMISED_BUILD...} --lib --test=conformance").run()?)
}

/// Each simulated test with one seed, which takes less time to run than to optimise.
fn one_seed(sh: &Shell) -> Result<()> {
    // The conformance suite on 48 cores would take longer than all the others together.
    let test = cmd!(sh, "cargo test -q {UNOPTIMISED_BUILD...} --test=sim -- --skip=all_48_cores");
    Ok(test.env("MPB_SEED", sh.var("MPB_SEED").unwrap_or("0".into())).run()?)
}

/// Each model with at most one preemption. Unoptimised, it would overflow loom's stacks.
fn one_preemption(sh: &Shell) -> Result<()> {
    let test = cmd!(sh, "cargo test -q {OPTIMISED_BUILD...} --test=loom --test=smp");
    Ok(test.env("LOOM_MAX_PREEMPTIONS", "1").run()?)
}

/// What a Mac or a Windows PC runs: the new kernel's tests, with none of Linux's own calls.
fn portable(sh: &Shell) -> Result<()> {
    let target = crate::project::target_dir().join("portable");
    let test = cmd!(
        sh,
        "cargo test -q --manifest-path template/Cargo.toml --package my-kernel --target-dir {target}"
    );
    Ok(test.env("RUSTFLAGS", "--cfg mpb_portable -Dwarnings").run()?)
}
