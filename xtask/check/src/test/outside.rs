//! Uses mpb as others do: from outside the checkout, by path, by git URL and as packaged crates.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};
use xtask_build::project;

use crate::manual;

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

/// The launcher, the README's program and a kernel, once by git URL and once from the packages.
pub fn packages(sh: &Shell) -> Result<()> {
    let outside = sh.create_temp_dir()?;
    let (outside, target) = (outside.path(), target_dir());
    let repository = outside.join("mpb");
    let url = publish(sh, &repository)?;
    cmd!(sh, "cargo xtask new {outside}/by-git --git {url}").quiet().run()?;
    cmd!(sh, "cargo xtask new {outside}/vendored --vendor").quiet().run()?;
    for kernel in ["by-git", "vendored"] {
        let _folder = sh.push_dir(outside.join(kernel));
        let checkout = project::root().to_string_lossy().into_owned();
        ensure!(!sh.read_file("Cargo.toml")?.contains(&checkout), "{kernel} names the checkout");
        manual::as_reader(cmd!(sh, "cargo run"), outside, &project::target_dir())?
            .ignore_stdout()
            .run()?;
    }

    let _profile = sh.push_env(UNOPTIMISED.0, UNOPTIMISED.1);
    let _target = sh.push_env("CARGO_TARGET_DIR", &target);
    let page = manual::section(sh, "README.md", "As processes")?;
    let source = manual::blocks(&page, "rust").next().context("the README has no program")?;
    let try_it = |mpb: String| -> Result<()> {
        build(sh, outside, &format!(r#"mpb = {{ {mpb}, features = ["hosted"] }}"#), source)?
            .run()?;
        expect_four_ranks(
            &cmd!(sh, "{outside}/bin/mpbrun -n 4 --timeout 60 {target}/debug/hello").read()?,
        )
    };
    let install = || cmd!(sh, "cargo install -q --force --root {outside}").quiet().ignore_stderr();
    install().args(["--git", &url, "mpbrun"]).run()?;
    try_it(format!("git = {url:?}"))?;

    let [mpb, mpbrun, _] = unpack(sh, &repository, outside)?;
    // Without it the crate would still build, but with no fast path.
    ensure!(mpb.join("build.rs").exists(), "the package lacks build.rs");
    install()
        .args(["--config", &format!("patch.crates-io.mpb.path={mpb:?}"), "--path"])
        .arg(mpbrun)
        .run()?;
    try_it(format!("path = {mpb:?}"))?;
    refuses_mistakes(sh, &mpb, outside)
}

/// No program of `tests/compile_fail` builds, and the compiler says what follows each `//~` in it.
fn refuses_mistakes(sh: &Shell, mpb: &Path, outside: &Path) -> Result<()> {
    let zerocopy = r#"zerocopy = { version = "0.8", features = ["derive"] }"#;
    for path in sh.read_dir("tests/compile_fail")? {
        let source = sh.read_file(&path)?;
        let (code, clues): (Vec<_>, Vec<_>) =
            source.lines().partition(|line| !line.contains("//~"));
        // Without the clues, as the compiler quotes the source.
        let build =
            build(sh, outside, &format!("mpb.path = {mpb:?}\n{zerocopy}"), &code.join("\n"))?;
        let complaint = build.ignore_status().read_stderr()?;
        let is_said = |clue: &&str| complaint.contains(clue.trim_start_matches([' ', '/', '~']));
        ensure!(
            complaint.contains("could not compile")
                && !clues.is_empty()
                && clues.iter().all(is_said),
            "of {path:?}, the compiler says: {complaint}"
        );
    }
    Ok(())
}

/// The command that builds `source` as the program `hello`.
fn build<'s>(sh: &'s Shell, outside: &Path, dependencies: &str, source: &str) -> Result<Cmd<'s>> {
    let manifest = "[package]\nname = \"hello\"\nedition = \"2024\"\n[workspace]\n[dependencies]";
    sh.write_file(outside.join("hello/Cargo.toml"), format!("{manifest}\n{dependencies}"))?;
    sh.write_file(outside.join("hello/src/main.rs"), source)?;
    Ok(cmd!(sh, "cargo build -q --manifest-path {outside}/hello/Cargo.toml").quiet())
}

/// Has cargo make the packages and build each by itself, and unpacks them in `folder`.
fn unpack(sh: &Shell, repository: &Path, folder: &Path) -> Result<[PathBuf; 3]> {
    const PACKAGES: [&str; 3] = ["mpb", "mpbrun", "mpb-conformance"];
    let (packages, target) = (PACKAGES.map(|name| format!("--package={name}")), target_dir());
    cmd!(sh, "cargo package -q --manifest-path {repository}/Cargo.toml {packages...}")
        .quiet()
        .run()?;
    let names = PACKAGES.map(|name| format!("{name}-{}", env!("CARGO_PKG_VERSION")));
    for name in &names {
        cmd!(sh, "tar -xzf {target}/package/{name}.crate -C {folder}").quiet().run()?;
        for file in ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT"] {
            ensure!(
                sh.read_file(folder.join(name).join(file))?.len() > 200,
                "{name} has only a stub of {file}"
            );
        }
    }
    Ok(names.map(|name| folder.join(name)))
}
