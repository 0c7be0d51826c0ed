//! `cargo xtask api`: a listing of the public API, so that every change to it is deliberate.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::machine::Machine;
use crate::project;

const LISTING: &str = "tests/public-api.txt";

/// Rewrite the listing of the public API
#[derive(clap::Args)]
pub struct Args {}

pub fn main(sh: &Shell, _: Args) -> Result<ExitCode> {
    ensure!(has_pinned_rust(sh)?, "the listing needs Rust {}", env!("CARGO_PKG_RUST_VERSION"));
    sh.write_file(LISTING, list(sh)?.into_iter().map(|item| item + "\n").collect::<String>())?;
    Ok(ExitCode::SUCCESS)
}

pub fn check(sh: &Shell) -> Result<()> {
    if !has_pinned_rust(sh)? {
        println!("        skipped: it needs Rust {}", env!("CARGO_PKG_RUST_VERSION"));
        return Ok(());
    }
    let (now, listed) = (list(sh)?, sh.read_file(LISTING)?.lines().map(String::from).collect());
    now.difference(&listed).for_each(|item| println!("+ {item}"));
    listed.difference(&now).for_each(|item| println!("- {item}"));
    ensure!(now == listed, "the public API has changed; if that is meant, run `cargo xtask api`");
    Ok(())
}

/// The listing comes from rustdoc's JSON, whose format changes between releases.
fn has_pinned_rust(sh: &Shell) -> Result<bool> {
    let pinned = concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), ".");
    Ok(cmd!(sh, "rustc --version").read()?.starts_with(pinned))
}

/// Of each library with all features, and of each machine's port.
fn list(sh: &Shell) -> Result<BTreeSet<String>> {
    let mut items = BTreeSet::new();
    let dir = project::target_dir().join("api");
    for package in ["mpb", "mpbrun", "mpb-conformance"] {
        let rustdoc =
            cmd!(sh, "cargo rustdoc -q --lib -p {package} --all-features --target-dir {dir}");
        items.extend(read(rustdoc, dir.join(format!("doc/{}.json", package.replace('-', "_"))))?);
    }
    for machine in Machine::all(sh)? {
        let rustdoc = machine.cargo(sh, "rustdoc")?.args(["-pmpb", "--features", &machine.port]);
        items.extend(read(rustdoc, machine.product("../doc/mpb.json"))?);
    }
    Ok(items)
}

fn read(rustdoc: Cmd<'_>, json: PathBuf) -> Result<Vec<String>> {
    // For this crate alone, so that its dependencies are not built again.
    let rustdoc = rustdoc.env("RUSTC_BOOTSTRAP", "mpb,mpbrun,mpb_conformance").quiet();
    rustdoc.args(["--", "-Zunstable-options", "--output-format=json"]).run()?;
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .omit_auto_trait_impls(true)
        .omit_auto_derived_impls(true)
        .build()?;
    Ok(api.items().map(ToString::to_string).collect())
}
