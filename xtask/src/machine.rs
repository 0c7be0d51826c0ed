//! The machines described in `targets/`, and building for them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use xshell::{Cmd, Shell, cmd};

use crate::{project, sysroot};

/// One file of `targets/`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Machine {
    #[serde(skip)]
    pub name: String,
    pub rust_target: String,
    #[serde(default)]
    rust_flags: Vec<String>,
    /// What the build script of `compiler_builtins` would set for this target.
    #[serde(default)]
    pub builtins_cfgs: Vec<String>,
    pub linker_script: PathBuf,
    /// The feature of mpb that has this machine's port.
    pub port: String,
    pub cores: usize,
    /// The fewest and the most cores.
    pub core_range: [usize; 2],
    pub qemu: Emulator,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Emulator {
    pub program: String,
    /// The Debian package that has the program.
    pub package: String,
    pub args: Vec<String>,
    /// What comes before the program counter in the monitor's `info registers`.
    pub program_counter: String,
    /// What it prints for a CPU in an interrupt handler, on a machine with a periodic tick.
    pub in_handler: Option<String>,
}

impl Machine {
    pub fn all(sh: &Shell) -> Result<Vec<Machine>> {
        let is_description = |path: &PathBuf| path.extension().is_some_and(|end| end == "toml");
        let read = |path: PathBuf| {
            let machine = toml::from_str(&sh.read_file(&path)?)
                .with_context(|| format!("cannot read {}", path.display()))?;
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
            Ok(Machine { name, ..machine })
        };
        sh.read_dir("targets")?.into_iter().filter(is_description).map(read).collect()
    }

    pub fn named(sh: &Shell, name: &str) -> Result<Machine> {
        let all = Machine::all(sh)?;
        let names = all.iter().map(|machine| &*machine.name).collect::<Vec<_>>().join(", ");
        let found = all.into_iter().find(|machine| machine.name == name);
        found.with_context(|| {
            format!("there is no machine `{name}`; try {names}, ivshmem or serial-link")
        })
    }

    /// `cargo SUBCOMMAND` for this machine, in release. Gets its `core` first if need be.
    pub fn cargo<'a>(&self, sh: &'a Shell, subcommand: &str) -> Result<Cmd<'a>> {
        self.cargo_in(sh, subcommand, &bare_metal_dir())
    }

    /// As [`cargo`](Self::cargo), with another target directory.
    pub fn cargo_in<'a>(
        &self,
        sh: &'a Shell,
        subcommand: &str,
        target_dir: &Path,
    ) -> Result<Cmd<'a>> {
        let sysroot = sysroot::flags(sh, self)?;
        let mut flags = vec!["-Crelocation-model=static".to_owned()];
        flags.extend(self.rust_flags.iter().chain(&sysroot).cloned());
        let target = &self.rust_target;
        Ok(cmd!(sh, "cargo {subcommand} -q --release --target {target} --target-dir {target_dir}")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env(
                "CARGO_ENCODED_RUSTDOCFLAGS",
                [vec!["-Dwarnings".into()], sysroot].concat().join("\x1f"),
            )
            .env("DEFMT_LOG", "info")
            .quiet())
    }

    /// As [`cargo`](Self::cargo), for the kernels in `qemu-tests`.
    pub fn cargo_kernels<'a>(&self, sh: &'a Shell, subcommand: &str) -> Result<Cmd<'a>> {
        let script = project::root().join(&self.linker_script);
        let cargo = self.cargo(sh, subcommand)?.env("LINKER_SCRIPT", script);
        Ok(cargo.args(["--manifest-path=qemu-tests/Cargo.toml", "--features", &self.port]))
    }

    /// Where [`cargo`](Self::cargo) puts the program `name`.
    pub fn product(&self, name: &str) -> PathBuf {
        bare_metal_dir().join(&self.rust_target).join("release").join(name)
    }
}

fn bare_metal_dir() -> PathBuf {
    project::target_dir().join("bare-metal")
}
