//! A machine, as a file describes it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use xshell::{Cmd, Shell, cmd};

use crate::{setup, sysroot};

/// QEMU's exit status when a kernel has passed. Its own failures give 1, and a reset gives 0.
pub const PASSED: i32 = 33;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Machine {
    #[serde(skip)]
    pub name: String,
    pub rust_target: String,
    #[serde(default)]
    pub rust_flags: Vec<String>,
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
    pub fn read(sh: &Shell, path: &Path) -> Result<Machine> {
        let machine = toml::from_str(&sh.read_file(path)?);
        let machine = machine.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Machine {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            ..machine
        })
    }

    /// `cargo SUBCOMMAND` for this machine, in release. Gets its `core` first if need be.
    pub fn cargo_in<'a>(
        &self,
        sh: &'a Shell,
        subcommand: &str,
        target_dir: &Path,
    ) -> Result<Cmd<'a>> {
        let sysroot = sysroot::flags(sh, &self.rust_target, &self.builtins_cfgs)?;
        let flags =
            [&["-Crelocation-model=static".into()], &self.rust_flags[..], &sysroot].concat();
        let target = &self.rust_target;
        Ok(cmd!(sh, "cargo {subcommand} -q --release --target {target} --target-dir {target_dir}")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env(
                "CARGO_ENCODED_RUSTDOCFLAGS",
                [vec!["-Dwarnings".into()], sysroot].concat().join("\x1f"),
            )
            .env("LINKER_SCRIPT", sh.current_dir().join(&self.linker_script))
            .quiet())
    }

    pub fn check_cores(&self, cores: usize) -> Result<()> {
        let [fewest, most] = self.core_range;
        ensure!(
            (fewest..=most).contains(&cores),
            "--smp must be from {fewest} to {most} on this machine"
        );
        Ok(())
    }

    pub fn require_qemu(&self, sh: &Shell) -> Result<()> {
        setup::require(sh, &self.qemu.program, &[&self.qemu.package])
    }

    /// The command that boots `kernel` on `cores`, with `options` as its command line.
    pub fn qemu(&self, kernel: &Path, cores: usize, options: &str) -> Command {
        let mut qemu = Command::new(&self.qemu.program);
        qemu.args(["-accel", "tcg,thread=multi", "-smp", &cores.to_string()])
            .args(["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"])
            .args(&self.qemu.args)
            .args(["-append", options, "-kernel"])
            .arg(kernel);
        qemu
    }

    /// The arguments with which QEMU waits for a debugger on `socket`. Prints how to attach one.
    pub fn await_debugger(&self, kernel: &Path, socket: &Path) -> [String; 5] {
        let (kernel, socket) = (kernel.to_string_lossy(), socket.to_string_lossy());
        let is_native = self.rust_target.starts_with(std::env::consts::ARCH);
        let words = [
            if is_native { "gdb" } else { "gdb-multiarch" },
            &kernel,
            "-ex",
            &format!("target remote {socket}"),
        ];
        let command = shlex::try_join(words).expect("a path has no zero byte");
        eprintln!("QEMU waits for a debugger. In another terminal, run:\n\n    {command}\n");
        let device = format!("socket,id=gdb,path={},server=on,wait=off", socket.replace(',', ",,"));
        ["-S", "-chardev", &device, "-gdb", "chardev:gdb"].map(String::from)
    }
}
