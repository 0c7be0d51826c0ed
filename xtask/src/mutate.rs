//! `cargo xtask mutate`: shows that the tests can fail, by breaking each ordering, flush,
//! invalidation, fence and doorbell of the protocol in turn.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::project;
use crate::tally::Tally;

/// Where the protocol's synchronisation is.
const FOLDERS: &[&str] = &["src/memory", "src/protocol/local"];

/// Orderings to weaken, with the commas and brackets that tell a use from an import.
const WEAKENINGS: &[(&str, &str)] = &[
    (", Acquire)", ", Relaxed)"),
    (", Release)", ", Relaxed)"),
    ("fence(SeqCst)", "fence(core::sync::atomic::Ordering::AcqRel)"),
];

/// A statement with one of these calls is removed.
const REMOVALS: &[&str] =
    &[".flush(", ".invalidate(", ".take_over(", ".signal_before_poll(", ".scrub(", ".ring("];

/// Quickest first.
const SUITES: &[&str] = &["faults", "sim", "loom"];

/// Break each ordering, flush, invalidation and fence in turn, and see whether a test notices
#[derive(clap::Args)]
pub struct Args {
    /// Try only the mutants whose descriptions contain this
    filter: Option<String>,
}

struct Mutant {
    file: PathBuf,
    line: usize,
    before: String,
    after: String,
}

impl fmt::Display for Mutant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.after.is_empty() { "remove" } else { "weaken" };
        write!(f, "{}:{}: {verb} `{}`", self.file.display(), self.line + 1, self.before.trim())
    }
}

pub fn main(sh: &Shell, Args { filter }: Args) -> Result<ExitCode> {
    let copy = project::target_dir().join("mutate");
    project::copy_sources(sh, &copy.join("source"))?;
    sh.change_dir(copy.join("source"));
    sh.set_var("CARGO_TARGET_DIR", copy.join("target"));
    eprintln!("xtask: testing an unchanged copy first");
    ensure!(first_to_fail(sh)?.is_none(), "the tests fail with no mutation");

    let (filter, mut tally) = (filter.unwrap_or_default(), Tally::default());
    for mutant in mutants(sh)?.iter().filter(|mutant| mutant.to_string().contains(&filter)) {
        let source = sh.read_file(&mutant.file)?;
        let mut lines: Vec<_> = source.lines().collect();
        lines[mutant.line] = &mutant.after;
        sh.write_file(&mutant.file, lines.join("\n"))?;
        match first_to_fail(sh)? {
            Some(suite) => tally.record(&format!("{mutant}: caught by {suite}"), Ok(())),
            None => tally.record(&mutant.to_string(), Err(anyhow::anyhow!("it survived"))),
        }
        sh.write_file(&mutant.file, source)?;
    }
    Ok(tally.finish())
}

fn mutants(sh: &Shell) -> Result<Vec<Mutant>> {
    let mut mutants = Vec::new();
    for folder in FOLDERS {
        for path in sh.read_dir(folder)? {
            let file = Path::new(folder).join(path.file_name().unwrap_or_default());
            for (line, text) in sh.read_file(&file)?.lines().enumerate() {
                let weakened = WEAKENINGS.iter().find(|(strong, _)| text.contains(strong));
                let is_removable =
                    text.ends_with(';') && REMOVALS.iter().any(|call| text.contains(call));
                let after = weakened.map(|(strong, weak)| text.replace(strong, weak));
                if let Some(after) = after.or(is_removable.then(String::new)) {
                    mutants.push(Mutant { file: file.clone(), line, before: text.into(), after });
                }
            }
        }
    }
    Ok(mutants)
}

/// A mutant that does not build proves nothing, so that is an error.
fn first_to_fail(sh: &Shell) -> Result<Option<&'static str>> {
    for suite in SUITES {
        let test = || cmd!(sh, "timeout 900 cargo test -q -p mpb --test {suite}").quiet();
        test().arg("--no-run").ignore_stderr().run()?;
        if test().ignore_stdout().ignore_stderr().run().is_err() {
            return Ok(Some(suite));
        }
    }
    Ok(None)
}
