//! Uses mpb as others do: from outside the checkout, by path, by git URL and as packaged crates.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{manual, project};

/// The README's `cargo install` builds for release. This makes it quick, and the other builds share
/// its dependencies.
const UNOPTIMISED: (&str, &str) = ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");

fn target_dir() -> PathBuf {
    project::target_dir().join("outside")
}

/// Makes `repository` a git repository of the checkout as it is now, and returns its URL.
fn publish(sh: &Shell, repository: &Path) -> Result<String> {
    project::copy_sources(sh, repository)?;
    let git =
        || cmd!(sh, "git -C {repository} -c user.name=xtask -c user.email=xtask@localhost").quiet();
    git().args(["init", "-q"]).run()?;
    git().args(["add", "-A"]).run()?;
    git().args(["commit", "-q", "--no-verify", "--no-gpg-sign", "-m", "Snapshot"]).run()?;
    Ok(format!("file://{}", repository.display()))
}

fn expect_four_ranks(output: &str) -> Result<()> {
    let heard = output.lines().filter(|line| line.contains("of 4 heard from rank")).count();
    ensure!(heard == 4, "each rank should print a line:\n{output}");
    Ok(())
}

/// Follows the README's commands as they stand.
pub fn readme(sh: &Shell) -> Result<()> {
    let (page, outside) =
        (manual::section(sh, "README.md", "As processes")?, sh.create_temp_dir()?);
    let _profile = sh.push_env(UNOPTIMISED.0, UNOPTIMISED.1);
    expect_four_ranks(&manual::follow(sh, &page, outside.path(), ".", &target_dir())?)
}

/// Runs the README's program on four ranks: once by git URL, and once from the packaged crates.
pub fn program(sh: &Shell) -> Result<()> {
    let outside = sh.create_temp_dir()?;
    let (outside, target) = (outside.path(), target_dir());
    let _profile = sh.push_env(UNOPTIMISED.0, UNOPTIMISED.1);
    let _target = sh.push_env("CARGO_TARGET_DIR", &target);
    let repository = outside.join("mpb");
    let page = manual::section(sh, "README.md", "As processes")?;
    let url = publish(sh, &repository)?;
    let source = manual::blocks(&page, "rust").next().context("the README has no program")?;
    let try_it = |mpb: String| -> Result<()> {
        let manifest =
            "[package]\nname = \"hello\"\nedition = \"2024\"\n[workspace]\n[dependencies]";
        sh.write_file(
            outside.join("hello/Cargo.toml"),
            format!("{manifest}\nmpb = {{ {mpb}, features = [\"hosted\"] }}"),
        )?;
        sh.write_file(outside.join("hello/src/main.rs"), source)?;
        cmd!(sh, "cargo build -q --manifest-path {outside}/hello/Cargo.toml").quiet().run()?;
        let run = cmd!(sh, "{outside}/bin/mpbrun -n 4 --timeout 60 {target}/debug/hello");
        expect_four_ranks(&run.read()?)
    };

    let install = || cmd!(sh, "cargo install -q --force --root {outside}").quiet().ignore_stderr();
    install().args(["--git", &url, "mpbrun"]).run()?;
    try_it(format!("git = {url:?}"))?;

    cmd!(sh, "cargo package -q --manifest-path {repository}/Cargo.toml -p mpb -p mpbrun")
        .quiet()
        .run()?;
    let version = env!("CARGO_PKG_VERSION");
    for name in ["mpb", "mpbrun"] {
        cmd!(sh, "tar -xzf {target}/package/{name}-{version}.crate -C {outside}").quiet().run()?;
    }
    let mpb = outside.join(format!("mpb-{version}"));
    // Without it the crate would still build, but with no fast path.
    ensure!(mpb.join("build.rs").exists(), "the package lacks build.rs");
    let patch = format!("patch.crates-io.mpb.path={mpb:?}");
    install()
        .args(["--config", &patch, "--path"])
        .arg(outside.join(format!("mpbrun-{version}")))
        .run()?;
    try_it(format!("path = {mpb:?}"))
}
