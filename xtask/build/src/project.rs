//! Where the checkout and its build products are, and how its hosted programs are built.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use xshell::{Shell, cmd};

/// The top of the checkout.
pub fn root() -> PathBuf {
    // Asked at run time, so that a checkout that has been moved is still found.
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&package).ancestors().nth(2).expect("each package is in xtask/").into()
}

/// Runs a command, and reports its error.
pub fn run(command: impl FnOnce(&Shell) -> Result<ExitCode>) -> ExitCode {
    shell().and_then(|sh| command(&sh)).unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}

/// Cargo's target directory, which also holds every cache of ours.
pub fn target_dir() -> PathBuf {
    let xtask = env::current_exe().expect("xtask knows its own path");
    xtask.ancestors().nth(2).expect("xtask runs from TARGET/PROFILE").into()
}

/// Runs commands from the top of the checkout. Despite the name, no shell sees them.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// Builds `mpbrun` for release and returns its path.
pub fn build_mpbrun(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --release --package mpbrun").quiet().run()?;
    Ok(target_dir().join("release/mpbrun"))
}

/// Builds `mpbinspect` for release and returns its path.
pub fn build_mpbinspect(sh: &Shell) -> Result<PathBuf> {
    Ok(build_mpbrun(sh)?.with_file_name("mpbinspect"))
}

/// Builds an example for release and returns its path.
pub fn build_example(sh: &Shell, name: &str) -> Result<PathBuf> {
    cmd!(sh, "cargo build --release --package mpb --example {name}").quiet().run()?;
    Ok(target_dir().join("release/examples").join(name))
}

/// As [`build_example`], with more of mpb's `features`. It leaves the other builds as they are.
pub fn build_example_with(sh: &Shell, name: &str, features: &[&str]) -> Result<PathBuf> {
    if features.is_empty() {
        return build_example(sh, name);
    }
    let (dir, features) = (target_dir().join(features.join("-")), features.join(","));
    cmd!(
        sh,
        "cargo build --release --package mpb --example {name} --features {features} --target-dir {dir}"
    )
    // Only the program goes there. Its dependencies are those of the other build.
    .env("CARGO_BUILD_BUILD_DIR", target_dir())
    .quiet()
    .run()?;
    Ok(dir.join("release/examples").join(name))
}

/// Makes `copy` hold the checkout's files as they are now, apart from those that git ignores.
pub fn copy_sources(sh: &Shell, copy: &Path) -> Result<()> {
    sh.remove_path(copy)?;
    let files = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    for file in files.split_terminator('\0').filter(|file| sh.path_exists(file)) {
        let (original, copy) = (sh.current_dir().join(file), copy.join(file));
        sh.write_file(&copy, sh.read_binary_file(&original)?)?;
        // With the same times, cargo takes what it has built of the checkout for the copy's too.
        File::open(copy)?.set_modified(original.metadata()?.modified()?)?;
    }
    Ok(())
}
