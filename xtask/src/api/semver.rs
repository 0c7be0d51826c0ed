//! Compares each library with the released commit, by `cargo-semver-checks`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::machine::Machine;
use crate::project;
use crate::tally::Tally;

const RELEASE: &str = "7a6fa0c2ba8f8f1518ac3b1a1e23b8b83bad877a";
const CHECKER: &str = "cargo-semver-checks@0.51.0";
/// The checker's exit status when it has run to its end and objects.
const FOUND_BREAKS: i32 = 100;

/// One way to build a released library. Each feature is built alone, so that an item cannot come
/// to need a second one.
struct Build {
    package: &'static str,
    features: &'static str,
    /// `None` is the host.
    machine: Option<&'static str>,
}

const BUILDS: &[Build] = &[
    Build::mpb("", None),
    Build::mpb("hosted", None),
    Build::mpb("sim", None),
    Build::mpb("link", None),
    Build::mpb("shared", None),
    Build::mpb("defmt", None),
    Build::mpb("hosted,sim,link,shared,defmt,x86_64,riscv,aarch64,cortex-m", None),
    Build::mpb("x86_64", Some("x86_64")),
    Build::mpb("riscv", Some("riscv64")),
    Build::mpb("aarch64", Some("aarch64")),
    Build::mpb("cortex-m", Some("cortex-m")),
    Build { package: "mpbrun", features: "", machine: None },
    Build { package: "mpb-conformance", features: "", machine: None },
];

impl Build {
    const fn mpb(features: &'static str, machine: Option<&'static str>) -> Build {
        Build { package: "mpb", features, machine }
    }

    fn name(&self) -> String {
        format!("{}[{}]", self.package, self.features)
    }

    fn description_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.name() + ".json")
    }

    /// Has rustdoc describe this build of `sources`, and moves the description into `folder`.
    fn describe(&self, sh: &Shell, sources: &Path, folder: &Path) -> Result<()> {
        let (Build { package, features, .. }, built) = (self, work_dir().join("build"));
        let (rustdoc, docs) = match self.machine {
            None => (cmd!(sh, "cargo rustdoc -q --release --target-dir {built}"), built.clone()),
            Some(name) => {
                let machine = Machine::named(sh, name)?;
                (machine.cargo_in(sh, "rustdoc", &built)?, built.join(&machine.rust_target))
            }
        };
        rustdoc
            .arg("--manifest-path")
            .arg(sources.join("Cargo.toml"))
            .args(["--lib", "--package", package, "--features", features, "--"])
            // What the checker passes when it runs rustdoc itself.
            .args(["-Zunstable-options", "--output-format=json", "--cap-lints=allow"])
            .args(["--document-private-items", "--document-hidden-items"])
            .env("RUSTC_BOOTSTRAP", "mpb,mpbrun,mpb_conformance")
            .quiet()
            .run()?;
        let description = docs.join(format!("doc/{}.json", package.replace('-', "_")));
        Ok(fs::rename(description, self.description_in(&sh.create_dir(folder)?))?)
    }
}

pub fn check(sh: &Shell) -> Result<()> {
    if let Some(need) = unmet_need(sh)? {
        println!("        skipped: it needs {need}");
        return Ok(());
    }
    let checker = install_checker(sh)?;
    let (released, current) = (work_dir().join(RELEASE), work_dir().join("current"));
    // The two share their dependencies' builds. Cargo tells them apart only by the files' times, so
    // each is written out afresh.
    let sources = work_dir().join("sources");
    if !BUILDS.iter().all(|build| build.description_in(&released).exists()) {
        write_release(sh, &sources)?;
        BUILDS.iter().try_for_each(|build| build.describe(sh, &sources, &released))?;
    }
    project::copy_sources(sh, &sources)?;

    let mut tally = Tally::terse();
    for build in BUILDS {
        let (old, new) = (build.description_in(&released), build.description_in(&current));
        let described = build.describe(sh, &sources, &current);
        tally.record(&build.name(), described.and_then(|()| compare(sh, &checker, &old, &new)));
    }
    tally.into_result("builds beside the release")
}

fn work_dir() -> PathBuf {
    project::target_dir().join("api")
}

fn unmet_need(sh: &Shell) -> Result<Option<String>> {
    let lookup = cmd!(sh, "git cat-file -e {RELEASE}").quiet().ignore_stderr();
    if lookup.run().is_err() {
        return Ok(Some(format!("the git history back to the release, {RELEASE:.7}")));
    }
    // The format of rustdoc's descriptions changes between versions of Rust.
    let rust = env!("CARGO_PKG_RUST_VERSION");
    let is_pinned = cmd!(sh, "rustc --version").read()?.starts_with(&format!("rustc {rust}."));
    Ok((!is_pinned).then(|| format!("Rust {rust}")))
}

/// Builds the checker once for all of this user's checkouts, and returns its path.
fn install_checker(sh: &Shell) -> Result<PathBuf> {
    let root = runner::cache_dir()?.join(CHECKER.replace('@', "-"));
    let checker = root.join("bin/cargo-semver-checks");
    if !checker.exists() {
        eprintln!("xtask: building {CHECKER} into {}, once", root.display());
        // Optimising it takes far longer than it would ever save.
        cmd!(sh, "cargo install -q --locked {CHECKER} --root {root}")
            .envs([("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"), ("CARGO_PROFILE_RELEASE_LTO", "off")])
            .quiet()
            .run()?;
    }
    Ok(checker)
}

fn write_release(sh: &Shell, sources: &Path) -> Result<()> {
    sh.remove_path(sources)?;
    sh.create_dir(sources)?;
    let archive = cmd!(sh, "git archive {RELEASE}").quiet().output()?.stdout;
    Ok(cmd!(sh, "tar --extract --touch --file=- -C {sources}").stdin(archive).quiet().run()?)
}

fn compare(sh: &Shell, checker: &Path, released: &Path, current: &Path) -> Result<()> {
    let output = cmd!(sh, "{checker} semver-checks --release-type minor")
        .arg("--baseline-rustdoc")
        .arg(released)
        .arg("--current-rustdoc")
        .arg(current)
        .ignore_status()
        .output()?;
    let [report, log] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let is_false_alarm = output.status.code() == Some(FOUND_BREAKS) && is_false_alarm(&report);
    ensure!(output.status.success() || is_false_alarm, "\n{report}{log}");
    Ok(())
}

/// The checker takes `Requests::wait(&mut self)` and `Arrived::wait(self)` for one method, even
/// between the release and itself, and takes no lint settings with descriptions that are ready made.
/// The frozen program calls both.
fn is_false_alarm(report: &str) -> bool {
    let lists = report.split("\nFailed in:\n").skip(1);
    let findings: Vec<_> =
        lists.flat_map(|list| list.lines().take_while(|line| !line.is_empty())).collect();
    matches!(findings[..], [only] if only.contains("Endpoint::wait now takes Self, not &mut Self"))
}
