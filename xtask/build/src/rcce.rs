//! `cargo xtask rcce`: installs the C library, its headers and its launcher.

use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::{project, setup};

/// Install RCCE.h, iRCCE.h, librcce.a, rcce.pc and rccerun
#[derive(clap::Args)]
pub struct Args {
    /// Where to put include/, lib/ and bin/
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
}

pub fn main(sh: &Shell, Args { prefix }: Args) -> Result<ExitCode> {
    let Installation { prefix, .. } = Installation::new(sh, &prefix)?;
    let prefix = prefix.display();
    println!("Installed. Put {prefix}/bin in PATH, and {prefix}/lib/pkgconfig in PKG_CONFIG_PATH.");
    Ok(ExitCode::SUCCESS)
}

pub struct Installation<'a> {
    pub sh: &'a Shell,
    pub prefix: PathBuf,
}

impl<'a> Installation<'a> {
    pub fn new(sh: &'a Shell, prefix: &Path) -> Result<Self> {
        let (prefix, built) = (path::absolute(prefix)?, project::target_dir().join("release"));
        let folder = |name| sh.create_dir(prefix.join(name));
        let (include, bin, lib) = (folder("include")?, folder("bin")?, folder("lib")?);
        cmd!(sh, "cargo build --release --package rcce").quiet().run()?;
        for header in sh.read_dir("rcce/include")? {
            sh.copy_file(header, &include)?;
        }
        sh.copy_file(built.join("librcce.a"), &lib)?;
        // A launcher that is running cannot be written over.
        sh.remove_path(bin.join("rccerun"))?;
        sh.copy_file(built.join("rccerun"), &bin)?;
        let escaped = prefix.to_str().context("the prefix is not UTF-8")?.replace(' ', "\\ ");
        let description = sh.read_file("rcce/rcce.pc.in")?.replace("@PREFIX@", &escaped);
        sh.write_file(lib.join("pkgconfig/rcce.pc"), description)?;
        Ok(Installation { sh, prefix })
    }

    /// One in the target directory, with the tools that use it.
    pub fn for_trial(sh: &'a Shell) -> Result<Self> {
        setup::require(sh, "pkg-config", &["pkg-config"])?;
        setup::require(sh, "c++", &["g++"])?;
        Installation::new(sh, &project::target_dir().join("rcce"))
    }

    /// Builds the program `name` as a user would. `command` is the compiler and its flags.
    pub fn compile(&self, command: &str, source: &str, name: &str) -> Result<PathBuf> {
        let (sh, program) = (self.sh, self.prefix.join("bin").join(name));
        let flags = cmd!(sh, "pkg-config --cflags --libs rcce");
        let flags = flags.env("PKG_CONFIG_PATH", self.prefix.join("lib/pkgconfig")).read()?;
        let flags = shlex::split(&flags).context("pkg-config's output is not words")?;
        let mut words = command.split(' ');
        let compiler = words.next().unwrap_or_default();
        let build = cmd!(
            sh,
            "{compiler} {words...} -Wall -Wextra -Werror {source} -x none {flags...} -o {program}"
        );
        build.quiet().run()?;
        Ok(program)
    }

    pub fn rccerun(&self, ranks: usize) -> Cmd<'a> {
        let (rccerun, ranks) = (self.prefix.join("bin/rccerun"), ranks.to_string());
        cmd!(self.sh, "timeout 300 {rccerun} -nue {ranks}").quiet()
    }
}
