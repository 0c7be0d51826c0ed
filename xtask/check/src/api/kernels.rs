//! The release's kernels in Rust: what `cargo xtask new` made, the tutorial's changes to that, and
//! those that the manual quotes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use runner::PASSED;
use xshell::{Shell, cmd};
use xtask_build::machine::{Build, Machine};

use super::release::Release;
use crate::manual::{blocks, expect_lines, section};

/// The kernel that stands at the end of each section of the tutorial.
const TUTORIAL: [(&str, &str); 3] = [("1.", "new"), ("2.", "shootdown"), ("3.", "typed_call")];

/// A machine, its kernels, and each one's command line. `ivshmem` and `serial_link` need other
/// guests, so they are only compiled.
const BOOTS: &[(&str, &[(&str, &str)])] = &[
    ("x86_64", &[("new", ""), ("shootdown", ""), ("typed_call", "")]),
    ("riscv64", &[("new", ""), ("own_port", "port=spinning"), ("own_port", "port=doorbell")]),
    ("aarch64", &[("new", "")]),
    ("cortex-m", &[("smallest", "")]),
];

/// Makes them all programs of `qemu-tests`, for which today's tests have built mpb already.
pub fn prepare(release: &Release) -> Result<()> {
    let sh = &release.sh;
    release.depend_on("template", "..", ".")?;
    release.depend_on("qemu-tests", "..", ".")?;
    release.depend_on("qemu-tests", "../conformance", "conformance")?;
    // With one version, cargo would take this package's build for that of today's.
    release.edit("qemu-tests/Cargo.toml", "version = \"0.1.0\"", "version = \"0.0.0\"")?;
    // No page shows that port.
    release.edit("qemu-tests/src/lib.rs", "mod watched;", "")?;
    release.edit("qemu-tests/src/lib.rs", "pub use watched::Watched;", "")?;

    let main = sh.read_file("template/src/main.rs")? + "\nmod my_kernel;\n";
    for (heading, name) in TUTORIAL {
        let page = section(sh, "docs/tutorial.md", heading)?;
        let logic = match blocks(&page, "rust").next() {
            Some(block) => block.into(),
            None => sh.read_file("template/src/lib.rs")?,
        };
        let folder = Path::new("qemu-tests/src/bin").join(name);
        sh.write_file(folder.join("main.rs"), &main)?;
        sh.write_file(folder.join("my_kernel.rs"), logic.replace("#![no_std]", ""))?;
    }
    Ok(())
}

pub fn check(Release { today, sh }: &Release) -> Result<()> {
    for (name, kernels) in BOOTS {
        let machine = Machine::named(today, name)?;
        let cargo = |subcommand| {
            machine.cargo_kernels(sh, subcommand, Build::Quick).map(|it| it.arg("--features=full"))
        };
        cargo("build")?.args(kernels.iter().map(|(name, _)| format!("--bin={name}"))).run()?;
        if *name == "x86_64" {
            cargo("check")?.args(["--bin=ivshmem", "--bin=serial_link"]).run()?;
            // A new kernel turns on fewer of mpb's features than `qemu-tests` does.
            let new = ["--manifest-path=template/Cargo.toml", "-pmy-kernel", "-pboot"];
            machine.cargo(sh, "check")?.args(new).arg("--features=kernel").run()?;
        }
        for (kernel, options) in *kernels {
            let output = boot(sh, &machine, &machine.product(kernel), options, &[])
                .with_context(|| format!("`{kernel}` on {name}"))?;
            if let Some((heading, _)) = TUTORIAL.iter().find(|(_, name)| name == kernel) {
                let page = section(sh, "docs/tutorial.md", heading)?;
                expect_lines(&output, blocks(&page, "text").flat_map(str::lines))?;
            }
        }
    }
    Ok(())
}

/// Boots a kernel, which must pass, and returns what it printed. `args` are more for QEMU.
pub fn boot(
    sh: &Shell,
    machine: &Machine,
    kernel: &Path,
    options: &str,
    args: &[&str],
) -> Result<String> {
    machine.require_qemu(sh)?;
    let qemu = machine.qemu(kernel, machine.cores, options);
    let (program, usual) = (qemu.get_program(), qemu.get_args());
    let run = cmd!(sh, "timeout 120 {program} {usual...} {args...}").stdin("");
    let output = run.ignore_status().output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.code() == Some(PASSED), "QEMU ended with {}:\n{text}", output.status);
    Ok(text)
}
