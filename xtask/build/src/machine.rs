//! The machines described in `targets/`, and building for them.

use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell};

use crate::project;

/// One file of `targets/`.
pub struct Machine(pub runner::Machine);

/// How a test kernel is built.
#[derive(Clone, Copy)]
pub enum Build {
    /// In a sixth of the time: unoptimised, and without what needs further crates.
    Quick,
    Full,
}

impl Deref for Machine {
    type Target = runner::Machine;

    fn deref(&self) -> &runner::Machine {
        &self.0
    }
}

impl Machine {
    pub fn all(sh: &Shell) -> Result<Vec<Machine>> {
        let is_description = |path: &PathBuf| path.extension().is_some_and(|end| end == "toml");
        let read = |path: PathBuf| runner::Machine::read(sh, &path).map(Machine);
        sh.read_dir("targets")?.into_iter().filter(is_description).map(read).collect()
    }

    pub fn named(sh: &Shell, name: &str) -> Result<Machine> {
        let all = Machine::all(sh)?;
        let names = all.iter().map(|machine| &*machine.name).collect::<Vec<_>>().join(", ");
        let found = all.into_iter().find(|machine| machine.name == name);
        found.with_context(|| {
            format!("there is no machine `{name}`; try {names}; `qemu` also has ivshmem, serial-link, c-kernel and two-images")
        })
    }

    /// `cargo SUBCOMMAND` for this machine, in release. Gets its `core` first if need be.
    pub fn cargo<'a>(&self, sh: &'a Shell, subcommand: &str) -> Result<Cmd<'a>> {
        self.cargo_in(sh, subcommand, &bare_metal_dir())
    }

    /// As [`cargo`](Self::cargo), for the kernels in `qemu-tests`.
    pub fn cargo_kernels<'a>(
        &self,
        sh: &'a Shell,
        subcommand: &str,
        build: Build,
    ) -> Result<Cmd<'a>> {
        Ok(self.cargo(sh, subcommand)?.args(self.kernel_flags(build)))
    }

    /// Compiles those kernels, but leaves alone the programs that another step may be booting.
    pub fn compile_kernels(&self, sh: &Shell) -> Result<()> {
        let build = self.cargo_in(sh, "build", &bare_metal_dir().join("ahead"))?;
        let build = build.env("CARGO_BUILD_BUILD_DIR", bare_metal_dir());
        Ok(build.args(self.kernel_flags(Build::Full)).run()?)
    }

    fn kernel_flags(&self, build: Build) -> Vec<&str> {
        let kind: &[&str] = match build {
            // An unoptimised kernel would not fit the Cortex-M board.
            Build::Quick if self.name != "cortex-m" => &[
                "--config=profile.release.package.qemu-tests.opt-level=0",
                "--config=profile.release.codegen-units=1",
            ],
            _ => &["--features=full"],
        };
        [kind, &["--manifest-path=qemu-tests/Cargo.toml", "--features", &self.port]].concat()
    }

    /// Where [`cargo`](Self::cargo) puts the program `name`.
    pub fn product(&self, name: &str) -> PathBuf {
        bare_metal_dir().join(&self.rust_target).join("release").join(name)
    }
}

fn bare_metal_dir() -> PathBuf {
    project::target_dir().join("bare-metal")
}
