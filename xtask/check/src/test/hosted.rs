//! The tests that `cargo test` runs.

use anyhow::Result;
use xshell::{Shell, cmd};

/// The two builds of the hosted tests. All steps share them, so that nothing is built a third time.
pub const UNOPTIMISED_BUILD: [&str; 3] = ["--profile=dev", "--workspace", "--exclude=xtask*"];
const OPTIMISED_BUILD: [&str; 3] = ["--profile=test", "--workspace", "--exclude=xtask*"];

/// These run for longer than they take to optimise. For the others it is the reverse.
const OPTIMISED: [&str; 5] = ["hosted", "link", "loom", "sim", "smp"];

pub fn all(sh: &Shell) -> Result<()> {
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
    cmd!(sh, "cargo test -q --profile=dev --package=xtask-build --package=xtask-check").run()?;
    cmd!(sh, "cargo test -q {OPTIMISED_BUILD...} {optimised...}").run()?;
    // mpbrun's tests turn the link on for the whole workspace.
    Ok(cmd!(sh, "cargo test -q --profile=dev --package=mpb --test=conformance --test=hosted")
        .run()?)
}

/// Firmware's build has no fast path, and gives credit and scrubs in its own way.
pub fn for_size(sh: &Shell) -> Result<()> {
    let test = cmd!(sh, "cargo test -q {OPTIMISED_BUILD...} --test=faults --test=sim --test=smp");
    Ok(test.env("CARGO_PROFILE_TEST_OPT_LEVEL", "s").run()?)
}

pub fn unit_tests(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo test -q {UNOPTIMISED_BUILD...} --lib --test=conformance").run()?)
}

/// Each simulated test with one seed, which takes less time to run than to optimise.
pub fn one_seed(sh: &Shell) -> Result<()> {
    // The conformance suite on 48 cores would take longer than all the others together.
    let test = cmd!(sh, "cargo test -q {UNOPTIMISED_BUILD...} --test=sim -- --skip=all_48_cores");
    Ok(test.env("MPB_SEED", sh.var("MPB_SEED").unwrap_or("0".into())).run()?)
}

/// Each model with at most one preemption. Unoptimised, it would overflow loom's stacks.
pub fn one_preemption(sh: &Shell) -> Result<()> {
    let test = cmd!(sh, "cargo test -q {OPTIMISED_BUILD...} --test=loom --test=smp");
    Ok(test.env("LOOM_MAX_PREEMPTIONS", "1").run()?)
}

/// What a Mac or a Windows PC runs: the new kernel's tests, with none of Linux's own calls.
pub fn portable(sh: &Shell) -> Result<()> {
    let target = xtask_build::project::target_dir().join("portable");
    let test = cmd!(
        sh,
        "cargo test -q --manifest-path template/Cargo.toml --package my-kernel --target-dir {target}"
    );
    Ok(test.env("RUSTFLAGS", "--cfg mpb_portable -Dwarnings").run()?)
}
