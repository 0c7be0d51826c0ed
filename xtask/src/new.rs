//! `cargo xtask new`: a project with a kernel of the user's own.

use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use crate::machine::Machine;
use crate::project;

/// Make a project whose `cargo run` boots an SMP kernel on mpb
#[derive(clap::Args)]
pub struct Args {
    /// A folder that is empty, or does not exist
    path: PathBuf,
    /// What the kernel runs on
    #[arg(long, default_value = "x86_64", value_parser = ["x86_64", "riscv64", "aarch64"])]
    machine: String,
}

pub fn main(sh: &Shell, Args { path, machine }: Args) -> Result<ExitCode> {
    let (machine, folder) = (Machine::named(sh, &machine)?, path::absolute(&path)?);
    let is_empty = match fs::read_dir(&folder) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => true,
        Err(error) => return Err(error).with_context(|| format!("cannot use {}", path.display())),
    };
    ensure!(is_empty, "{} is not empty", path.display());
    let mpb = project::root();
    let mpb = mpb.to_str().context("the checkout's path is not UTF-8")?;

    let others: Vec<_> =
        Machine::all(sh)?.into_iter().filter(|it| it.name != machine.name).collect();
    let is_anothers = |path: &Path| {
        let stem = path.file_stem().unwrap_or_default();
        others.iter().any(|other| *stem == *other.name.replace('-', "_"))
    };
    copy(sh, Path::new("template"), &folder, &|path| {
        !is_anothers(path) && !path.ends_with("target")
    })?;
    for file in [&machine.linker_script, Path::new("linker/sections.ld"), Path::new("rustfmt.toml")]
    {
        sh.write_file(folder.join(file), sh.read_file(file)?)?;
    }
    sh.copy_file(format!("targets/{}.toml", machine.name), folder.join("machine.toml"))?;
    let manifest =
        sh.read_file("template/Cargo.toml")?.replace(r#"path = "..""#, &format!("path = {mpb:?}"));
    sh.write_file(folder.join("Cargo.toml"), manifest)?;
    println!(
        "Made a kernel for {} in {}. There, try `cargo run` and `cargo test`.",
        machine.name,
        path.display()
    );
    Ok(ExitCode::SUCCESS)
}

fn copy(sh: &Shell, from: &Path, to: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> Result<()> {
    for path in sh.read_dir(from)?.iter().filter(|path| is_wanted(path)) {
        let copied = to.join(path.file_name().unwrap_or_default());
        if path.is_dir() {
            copy(sh, path, &copied, is_wanted)?;
        } else {
            sh.write_file(copied, sh.read_binary_file(path)?)?;
        }
    }
    Ok(())
}
