//! The release's Rust programs that run on Linux: the manual's blocks, the README's program, the
//! examples, and the tests of a new kernel.

use anyhow::{Context, Result};
use xshell::cmd;
use xtask_build::project;

use super::release::Release;
use crate::manual::{blocks, expect_lines};

/// The README's program has only the feature that the README names. The release's own
/// `[dev-dependencies]` and profiles follow this.
const MANIFEST: &str = r#"[package]
name = "hello"
edition = "2024"

[workspace]
exclude = ["qemu-tests", "template"]

[dependencies]
mpb = { path = ".", features = ["hosted"] }

[[test]]
name = "cores"
path = "template/tests/cores.rs"

[dev-dependencies]
heapless = "0.9"
my-kernel = { path = "template" }
"#;

/// Each program that runs under `mpbrun -n 4`, and a line that it prints. `scaling` takes minutes
/// unoptimised and `ivshmem` needs two guests, so those two are only built.
const RUNS: &[(&str, &str)] = &[
    ("hello", "rank 1 of 4 heard from rank 0"),
    ("examples/hotplug", "3 workers did 60 jobs; 9 were dealt again after a return"),
    ("examples/ring 50", "the token made 200 hops: 50 laps of 4 ranks"),
    ("examples/rpc", "each of 4 ranks got 96 right replies, and one timeout"),
    ("examples/shards", "the counters add up to 130560"),
    ("examples/shootdown", "24 shootdowns on 4 ranks left no stale translation"),
    ("examples/soak 2048", "received 2048"),
    ("examples/sort", "16384 keys are in order"),
    ("examples/stencil 10", "checksum 47ff2c4cf98d513c"),
    ("examples/stuck slow", ""),
];

/// Makes the top folder one package of those programs.
pub fn prepare(release: &Release) -> Result<()> {
    let (sh, old) = (&release.sh, release.sh.read_file("Cargo.toml")?);
    let rest = old.split_once("[dev-dependencies]\n").context("there are no dev-dependencies")?.1;
    let dependencies = &rest[..rest.find("\n[").unwrap_or(rest.len())];
    let profiles = &rest[rest.find("\n[profile.dev]").unwrap_or(rest.len())..];
    sh.write_file("Cargo.toml", [MANIFEST, dependencies, profiles].concat())?;
    release.depend_on(".", ".", ".")?;
    release.depend_on(".", "conformance", "conformance")?;

    let readme = sh.read_file("README.md")?;
    sh.write_file("src/main.rs", blocks(&readme, "rust").collect::<String>())?;
    let mut pages = String::new();
    // The tutorial's blocks are parts of a kernel.
    for page in sh.read_dir("docs")?.iter().filter(|page| !page.ends_with("tutorial.md")) {
        if page.extension().is_some_and(|end| end == "md") {
            pages += &format!("#[doc = include_str!({page:?})]\n");
        }
    }
    Ok(sh.write_file("src/lib.rs", pages + "pub struct Manual;\n")?)
}

pub fn check(Release { today, sh }: &Release) -> Result<()> {
    // The programs stay apart from today's of the same names, and share only their dependencies.
    let cargo = |words: &str| {
        let words = words.split(' ');
        cmd!(sh, "timeout 1200 cargo {words...} -q --profile=dev --target-dir=target")
            .env("CARGO_BUILD_BUILD_DIR", project::target_dir())
            .quiet()
            .run()
    };
    cargo("check --bins")?;
    cargo("build --bins --examples")?;
    cargo("test --test=cores")?;
    cargo("test --doc")?;
    let mpbrun = project::build_mpbrun(today)?;
    for (words, line) in RUNS {
        let words = format!("target/debug/{words}");
        let words = words.split(' ');
        expect_lines(&cmd!(sh, "{mpbrun} -n 4 --timeout 120 {words...}").read()?, line.lines())?;
    }
    Ok(())
}
