//! A built kernel, and what its symbols say about its log and its addresses.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use defmt_decoder::Table;
use xshell::Shell;

use crate::machine::Machine;
use crate::{progress, project};

/// An ELF file that QEMU can boot on a machine.
pub struct Image {
    pub machine: Machine,
    pub elf: PathBuf,
}

impl Image {
    /// Builds the kernel `name` of `qemu-tests/src/bin`.
    pub fn build(sh: &Shell, machine: &str, name: &str) -> Result<Image> {
        let machine = Machine::named(sh, machine)?;
        let build = machine.cargo_kernels(sh, "build")?.args(["--bin", name]);
        progress::show(&format!("building `{name}` for {}", machine.name), || build.run())?;
        Image::new(sh, machine, name)
    }

    /// The program `name`, which has been built for `machine`. Installs QEMU if need be.
    pub fn new(sh: &Shell, machine: Machine, name: &str) -> Result<Image> {
        machine.require_qemu(sh)?;
        Ok(Image { elf: machine.product(name), machine })
    }

    /// The strings that decode its log, if it keeps one.
    pub fn log_table(&self) -> Result<Option<Table>> {
        Table::parse(&std::fs::read(&self.elf)?).context("cannot read the kernel's defmt table")
    }

    /// One line for each function that the code at `address` is inlined in, innermost first.
    pub fn locate(&self, address: u64) -> Result<String> {
        let symbols = addr2line::Loader::new(&self.elf).map_err(|error| anyhow!("{error}"))?;
        let mut frames = symbols.find_frames(address).map_err(|error| anyhow!("{error}"))?;
        let mut lines = String::new();
        while let Some(frame) = frames.next()? {
            let (Some(function), Some(location)) = (frame.function, frame.location) else {
                continue;
            };
            let (file, line) =
                (Path::new(location.file.unwrap_or("?")), location.line.unwrap_or(0));
            // Only the checkout's own frames help, and their paths are relative to it.
            if let Ok(file) = file.strip_prefix(project::root()) {
                write!(lines, "\n    in {} at {}:{line}", function.demangle()?, file.display())?;
            }
        }
        if let Some(symbol) = symbols.find_symbol(address).filter(|_| lines.is_empty()) {
            lines = format!("\n    in {}", addr2line::demangle_auto(symbol.into(), None));
        }
        Ok(lines)
    }
}
