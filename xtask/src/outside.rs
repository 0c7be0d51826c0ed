//! Uses mpb as others do: from outside the checkout, by git URL and as packaged crates.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::machine::Machine;
use crate::project;
use crate::qemu::guest::Guest;
use crate::qemu::image::Image;

/// The template's ports, and the most lines that each may take.
const PORTS: &[(&str, &str, usize)] = &[("spinning.rs", "", 10), ("doorbell.rs", "doorbell", 40)];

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

/// Builds the kernel of `template` elsewhere, with each of its ports, and boots it.
pub fn kernel(sh: &Shell) -> Result<()> {
    let outside = sh.create_temp_dir()?;
    let (repository, kernel) = (outside.path().join("mpb"), outside.path().join("kernel"));
    let url = publish(sh, &repository)?;
    std::fs::rename(repository.join("template"), &kernel)?;
    let manifest = kernel.join("Cargo.toml");
    sh.write_file(
        &manifest,
        sh.read_file(&manifest)?.replace(r#"path = "..""#, &format!("git = {url:?}")),
    )?;

    for (file, feature, most_lines) in PORTS {
        let lines = sh.read_file(kernel.join("src").join(file))?.lines().count();
        ensure!(lines <= *most_lines, "{file} has {lines} lines, over {most_lines}");
        let machine = Machine::named(sh, "riscv64")?;
        machine
            .cargo(sh, "build")?
            .arg("--manifest-path")
            .arg(&manifest)
            .args(["--features", feature])
            .run()?;
        Guest::boot(&Image::new(sh, machine, "my-kernel")?, 4, "", &[])?.finish()?;
        println!("        {file}, {lines} lines: ok");
    }
    Ok(())
}

/// Runs the README's program on four ranks: once by git URL, and once from the packaged crates.
pub fn program(sh: &Shell) -> Result<()> {
    let outside = sh.create_temp_dir()?;
    let (outside, target) = (outside.path(), project::target_dir().join("outside"));
    let _target = sh.push_env("CARGO_TARGET_DIR", &target);
    let (repository, readme) = (outside.join("mpb"), sh.read_file("README.md")?);
    let url = publish(sh, &repository)?;
    let source =
        readme.split("```").find_map(|block| block.strip_prefix("rust\n")).unwrap_or_default();
    let try_it = |mpb: String| -> Result<()> {
        let manifest =
            "[package]\nname = \"hello\"\nedition = \"2024\"\n[workspace]\n[dependencies]";
        sh.write_file(
            outside.join("hello/Cargo.toml"),
            format!("{manifest}\nmpb = {{ {mpb}, features = [\"hosted\"] }}"),
        )?;
        sh.write_file(outside.join("hello/src/main.rs"), source)?;
        cmd!(sh, "cargo build -q --manifest-path {outside}/hello/Cargo.toml").quiet().run()?;
        let output =
            cmd!(sh, "{outside}/bin/mpbrun -n 4 --timeout 60 {target}/debug/hello").read()?;
        ensure!(output.lines().count() == 4, "each rank should print a line:\n{output}");
        Ok(())
    };

    let install =
        || cmd!(sh, "cargo install -q --debug --force --root {outside}").quiet().ignore_stderr();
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
    let patch = format!("patch.crates-io.mpb.path={mpb:?}");
    install()
        .args(["--config", &patch, "--path"])
        .arg(outside.join(format!("mpbrun-{version}")))
        .run()?;
    try_it(format!("path = {mpb:?}"))
}
