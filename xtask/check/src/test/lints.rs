//! Format, clippy and the reference.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};
use xtask_build::machine::{Build, Machine};

pub fn format(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo fmt --all --check").run()?)
}

pub fn clippy(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo clippy -q --workspace --all-targets --all-features -- -D warnings").run()?)
}

/// A shell whose release builds have one profile in every workspace, so that all share their dependencies. They
/// have a folder of their own, as cargo locks it, and the other steps must not wait.
fn shell_for_lints(sh: &Shell) -> Shell {
    let (sh, folder) = (sh.clone(), xtask_build::project::target_dir().join("lints"));
    sh.set_var("CARGO_BUILD_BUILD_DIR", &folder);
    sh.set_var("CARGO_TARGET_DIR", &folder);
    for (key, value) in [
        ("DEBUG", "false"),
        ("DEBUG_ASSERTIONS", "true"),
        ("LTO", "false"),
        ("OPT_LEVEL", "0"),
        ("OVERFLOW_CHECKS", "true"),
        ("PANIC", "unwind"),
    ] {
        sh.set_var(format!("CARGO_PROFILE_RELEASE_{key}"), value);
    }
    sh
}

/// The library builds with no feature, and with each alone. `bare_metal` has the ports.
pub fn features_and_docs(sh: &Shell) -> Result<()> {
    let sh = &shell_for_lints(sh);
    let manifest: toml::Table = sh.read_file("Cargo.toml")?.parse()?;
    let features = manifest["features"].as_table().context("Cargo.toml lists no features")?;
    let ports = Vec::from_iter(Machine::all(sh)?.into_iter().map(|it| it.0.port));
    let alone = features
        .keys()
        .filter(|it| !ports.contains(it))
        .map(|feature| format!("--features={feature}"));
    for choice in alone.chain(["--features=".into()]) {
        cmd!(sh, "cargo clippy -q --release -p mpb --no-default-features {choice} -- -D warnings")
            .run()?;
    }
    let doc = cmd!(sh, "cargo doc -q --release -p mpb -p mpb-conformance --no-deps --all-features");
    Ok(doc.env("RUSTDOCFLAGS", "-D warnings").run()?)
}

/// Format, clippy and docs of what the workspace's own checks cannot build.
pub fn bare_metal(sh: &Shell) -> Result<()> {
    for folder in [
        "bench/footprint",
        "bench/instructions",
        "firmware/rp2040",
        "firmware/rp2040-emulator",
        "firmware/two-images",
        "fuzz",
        "qemu-tests",
        "template",
        "template/boot",
        "template/runner",
    ] {
        let package = sh.read_file(format!("{folder}/Cargo.toml"))?.parse::<toml::Table>()?;
        let name = package["package"]["name"].as_str().unwrap_or_default();
        cmd!(sh, "cargo fmt --check --manifest-path {folder}/Cargo.toml --package {name}").run()?;
    }
    let sh = &shell_for_lints(sh);
    for folder in ["firmware/rp2040-emulator", "fuzz", "template"] {
        cmd!(sh, "cargo clippy -q --release --manifest-path {folder}/Cargo.toml --all-targets -- -Dwarnings").run()?;
    }
    for (machine, folder, features) in [
        ("cortex-m", "bench/footprint", "--features=messages"),
        ("cortex-m", "bench/footprint", "--all-features"),
        ("cortex-m", "firmware/rp2040", "--all-features"),
        ("cortex-m", "firmware/two-images", "--features="),
        ("riscv64", "bench/instructions", "--features="),
    ] {
        let clippy = Machine::named(sh, machine)?.cargo(sh, "clippy")?;
        let manifest = format!("--manifest-path={folder}/Cargo.toml");
        clippy.args([&manifest, features, "--", "-Dwarnings"]).run()?;
    }
    for machine in Machine::all(sh)? {
        machine.cargo_kernels(sh, "clippy", Build::Full)?.args(["--", "-Dwarnings"]).run()?;
        // No new kernel is made for the Cortex-M, whose heap would need compare-and-swap.
        let kernel =
            ["-pmy-kernel", "--features=kernel"].into_iter().filter(|_| machine.name != "cortex-m");
        let clippy =
            machine.cargo(sh, "clippy")?.args(["--manifest-path=template/Cargo.toml", "-pboot"]);
        clippy.args(kernel).args(["--", "-Dwarnings"]).run()?;
        let port = ["--package=mpb", "--features=defmt", "--features", &machine.port];
        machine
            .cargo(sh, "clippy")?
            .args(port)
            .args(["--package=mpb-c", "--", "-Dwarnings"])
            .run()?;
        machine.cargo(sh, "doc")?.args(port).arg("--no-deps").run()?;
    }
    Ok(())
}
