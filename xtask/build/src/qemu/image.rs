//! A built kernel, and what its symbols say about its addresses.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::machine::{Build, Machine};
use crate::{progress, project};

/// An ELF file that QEMU can boot on a machine.
pub struct Image {
    pub machine: Machine,
    pub elf: PathBuf,
}

impl Image {
    /// Builds the kernel `name` of `qemu-tests/src/bin`.
    pub fn build(sh: &Shell, machine: &str, name: &str) -> Result<Image> {
        Image::build_as(sh, machine, name, Build::Full)
    }

    pub fn build_as(sh: &Shell, machine: &str, name: &str, build: Build) -> Result<Image> {
        let machine = Machine::named(sh, machine)?;
        let build = machine.cargo_kernels(sh, "build", build)?.args(["--bin", name]);
        progress::show(&format!("building `{name}` for {}", machine.name), || build.run())?;
        Image::new(sh, machine, name)
    }

    /// The program `name`, which has been built for `machine`. Installs QEMU if need be.
    pub fn new(sh: &Shell, machine: Machine, name: &str) -> Result<Image> {
        machine.require_qemu(sh)?;
        Ok(Image { elf: machine.product(name), machine })
    }

    /// One line for each function that the code at `address` is inlined in, innermost first.
    pub fn locate(&self, address: u64) -> Result<String> {
        let (sh, elf, address) = (project::shell()?, &self.elf, format!("{address:#x}"));
        let frames =
            cmd!(sh, "addr2line --inlines --functions --demangle -e {elf} {address}").read()?;
        let (frames, mut lines) = (Vec::from_iter(frames.lines()), String::new());
        for [function, place] in frames.as_chunks().0 {
            // Only the checkout's own frames help, and their paths are relative to it.
            if let Ok(place) = Path::new(place).strip_prefix(project::root()) {
                write!(lines, "\n    in {function} at {}", place.display())?;
            }
        }
        if let Some(function) = frames.first().filter(|&&name| lines.is_empty() && name != "??") {
            lines = format!("\n    in {function}");
        }
        Ok(lines)
    }
}
