//! `cargo xtask new`: a project with a kernel of the user's own.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use xshell::{Shell, cmd};

const USAGE: &str = "usage: cargo xtask new FOLDER [OPTIONS]

Makes a project whose `cargo run` boots an SMP kernel on mpb. By default it finds mpb in this checkout.

  --machine NAME   x86_64, riscv64 or aarch64 [default: x86_64]
  --vendor         copy mpb's package into the project
  --git URL        take mpb from that repository";

const MACHINES: [&str; 3] = ["x86_64", "riscv64", "aarch64"];

/// Where a project finds mpb.
enum Source {
    Checkout,
    Vendored,
    Git(String),
}

pub fn main(checkout: &Path, mut args: lexopt::Parser) -> Result<()> {
    let (mut path, mut machine, mut source) = (None, MACHINES[0].to_owned(), Source::Checkout);
    while let Some(arg) = args.next()? {
        match (arg, &source) {
            (Value(folder), _) if path.is_none() => path = Some(PathBuf::from(folder)),
            (Long("machine"), _) => machine = args.value()?.string()?,
            (Long("vendor"), Source::Checkout) => source = Source::Vendored,
            (Long("git"), Source::Checkout) => source = Source::Git(args.value()?.string()?),
            (Long("vendor" | "git"), _) => bail!("give only one of --vendor and --git"),
            (Long("help") | Short('h'), _) => {
                println!("{USAGE}");
                return Ok(());
            }
            (arg, _) => bail!("{}\n{USAGE}", arg.unexpected()),
        }
    }
    let path = path.with_context(|| format!("name a folder\n{USAGE}"))?;
    if let Source::Git(url) = &source {
        ensure!(
            url.contains("://"),
            "`{url}` is no URL: begin it with https://, ssh:// or file://"
        );
    }
    ensure!(MACHINES.contains(&&*machine), "--machine must be one of {}", MACHINES.join(", "));
    let is_empty = match fs::read_dir(&path) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => true,
        Err(error) => return Err(error).with_context(|| format!("cannot use {}", path.display())),
    };
    ensure!(is_empty, "{} is not empty", path.display());

    let sh = Shell::new()?;
    sh.change_dir(checkout);
    make(&sh, &path::absolute(&path)?, &machine, source)?;
    println!(
        "Made a kernel for {machine} in {}. There, try `cargo run` and `cargo test`.",
        path.display()
    );
    Ok(())
}

fn make(sh: &Shell, folder: &Path, machine: &str, source: Source) -> Result<()> {
    let mpb = match source {
        Source::Checkout => format!(
            "path = {:?}",
            sh.current_dir().to_str().context("the checkout's path is not UTF-8")?
        ),
        Source::Vendored => vendor(sh, &folder.join("mpb")).map(|()| r#"path = "mpb""#.into())?,
        Source::Git(url) => format!("git = {url:?}"),
    };
    let is_anothers = |stem: &std::ffi::OsStr| {
        MACHINES.iter().chain(&["cortex_m"]).any(|&it| stem == it && it != machine)
    };
    copy(sh, Path::new("template"), folder, &|path| {
        !path.file_stem().is_some_and(is_anothers) && !path.ends_with("target")
    })?;
    for file in [&format!("linker/{machine}.ld"), "linker/sections.ld", "rustfmt.toml"] {
        sh.write_file(folder.join(file), sh.read_file(file)?)?;
    }
    sh.copy_file(format!("targets/{machine}.toml"), folder.join("machine.toml"))?;
    let manifest = sh.read_file("template/Cargo.toml")?.replace(r#"path = "..""#, &mpb);
    Ok(sh.write_file(folder.join("Cargo.toml"), manifest)?)
}

fn vendor(sh: &Shell, to: &Path) -> Result<()> {
    let (scratch, version) = (sh.create_temp_dir()?, env!("CARGO_PKG_VERSION"));
    let scratch = scratch.path();
    cmd!(sh, "cargo package -q -p mpb --no-verify --allow-dirty --exclude-lockfile --target-dir {scratch}").quiet().run()?;
    let to = sh.create_dir(to)?;
    Ok(cmd!(sh, "tar -xzmf {scratch}/package/mpb-{version}.crate --strip-components=1 -C {to}")
        .quiet()
        .run()?)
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
