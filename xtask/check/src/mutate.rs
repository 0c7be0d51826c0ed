//! `cargo xtask mutate`: shows that the tests can fail, by breaking each ordering, flush,
//! invalidation, fence and wake-up of the protocol in turn.
//!
//! A copy of the sources is built once, with a switch in each of those places. A variable of the
//! environment then says which switch is thrown.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use xshell::{Shell, cmd};
use xtask_build::project;
use xtask_build::tally::Tally;

/// Where the protocol's synchronisation is, and the tests that are likeliest to notice a mutant there.
const FOLDERS: &[(&str, &[&str])] = &[
    ("src/memory", &[]),
    ("src/parts", &["--test=sim waking:: halves::"]),
    ("src/protocol/local", &["--test=sim waking:: halves::"]),
    ("src/ring", &[]),
    ("src/services/calls", &["--test=sim calls::", "--test=loom calls::"]),
    ("src/services/delivery", &["--test=sim calls:: delivery::"]),
    ("src/services/one_sided", &["--test=sim locks:: cache_lines::"]),
    ("src/services/smp", &["--test=smp"]),
    ("src/services/tasks", &["--test=sim tasks::"]),
    ("src/spsc", &["--lib spsc::", "--test=loom duplex::"]),
    ("src/spsc/duplex", &["--test=spsc duplex:: images::", "--test=loom duplex::"]),
];

/// Text, and what takes its place. `MUTANT` stands for the switch.
const WEAKENINGS: &[(&str, &str)] = &[
    (", Acquire)", ", if MUTANT { Relaxed } else { Acquire })"),
    (", Release)", ", if MUTANT { core::sync::atomic::Ordering::Relaxed } else { Release })"),
    ("(SeqCst)", "(if MUTANT { core::sync::atomic::Ordering::AcqRel } else { SeqCst })"),
    ("(Signals::BUSY, false)", "(if MUTANT { Signals::empty() } else { Signals::BUSY }, false)"),
    ("(Signals::WAITING, true)", "(Signals::WAITING, !MUTANT)"),
    ("(Signals::WAITING, is_asleep)", "(Signals::WAITING, is_asleep && !MUTANT)"),
    ("| ring.is_peer_asleep()", "| (!MUTANT && ring.is_peer_asleep())"),
    ("| is_asleep(", "| !MUTANT && is_asleep("),
    ("!lane.give_all_credit()", "(MUTANT || !lane.give_all_credit())"),
    ("!was_full &&", "!MUTANT && !was_full &&"),
    ("&& self.set_muted(false)", "&& !MUTANT && self.set_muted(false)"),
    ("peer.arrival(node).is_none()", "(MUTANT || peer.arrival(node).is_none())"),
];

/// A statement with one of these calls is removed.
const REMOVALS: &[&str] = &[
    ".flush(",
    ".invalidate(",
    ".take_over(",
    ".signal_before_poll(",
    ".heavy_fence(",
    ".fence_before_sleep(",
    "scrub(",
    "Self::mark(",
    ".await_credit(",
    ".give_credit(",
    ".write_signals(",
    ".give_all_credit(",
    ".listen(",
    ".set_muted(",
    ".set_asleep(true)",
    ".disturb(",
    "Self::notify(",
    ".notify(",
    ".notify_consumer(",
    ".notify_receiver(",
    ".notify_endpoint(",
    "notify_rank(",
    ".notify_all(",
    "port.ring(",
    ".port().ring(",
    ".come_back(",
    ".wake_all(",
    ".wake_queue(",
    ".pass_over(",
    ".offer(",
    ".remind(",
    ".retract(",
];

/// Quickest first.
const SUITES: &[&str] =
    &["--lib", "--test=faults", "--test=spsc", "--test=loom", "--test=sim", "--test=smp"];

/// The seconds after which a suite counts as hung, and so as having failed.
const PATIENCE: &str = "300";

const VARIABLE: &str = "MPB_MUTANT";

/// Break each ordering, flush, invalidation, fence and wake-up in turn, and see whether a test notices
#[derive(clap::Args)]
pub struct Args {
    /// Try only the mutants whose descriptions contain one of these
    filters: Vec<String>,
    /// Print the descriptions, and test nothing
    #[arg(long)]
    list: bool,
}

pub fn main(sh: &Shell, Args { filters, list }: Args) -> Result<ExitCode> {
    let copy = project::target_dir().join("mutate");
    project::copy_sources(sh, &copy.join("source"))?;
    sh.change_dir(copy.join("source"));
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    let mut mutants: Vec<_> = add_switches(sh)?.into_iter().enumerate().collect();
    mutants.retain(|(_, name)| is_chosen(name));
    ensure!(!mutants.is_empty(), "no mutant's description contains any of {filters:?}");
    if list {
        mutants.iter().for_each(|(_, name)| println!("{name}"));
        return Ok(ExitCode::SUCCESS);
    }

    sh.set_var("CARGO_TARGET_DIR", copy.join("target"));
    sh.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    sh.set_var("RUST_BACKTRACE", "0");
    // For `--fail-fast`.
    sh.set_var("RUSTC_BOOTSTRAP", "1");
    eprintln!("xtask: building a copy, and testing it with no mutation first");
    cmd!(sh, "cargo test -q -p mpb --no-run {SUITES...}").quiet().run()?;
    if let Some(suite) = first_to_fail(sh, "none", &[]) {
        return Err(anyhow!("`cargo test {suite}` fails with no mutation"));
    }

    let mut tally = Tally::default();
    for (number, name) in mutants {
        let folder = FOLDERS.iter().rfind(|(folder, _)| name.starts_with(folder));
        match first_to_fail(sh, &number.to_string(), folder.map_or(&[], |it| it.1)) {
            Some(suite) => tally.record(&format!("{name}: caught by {suite}"), Ok(())),
            None => tally.record(&name, Err(anyhow!("it survived"))),
        }
    }
    Ok(tally.finish())
}

/// Rewrites the sources, and returns a description for each switch in the order of their numbers.
fn add_switches(sh: &Shell) -> Result<Vec<String>> {
    let mut mutants = Vec::new();
    for (folder, _) in FOLDERS {
        for path in
            sh.read_dir(folder)?.iter().filter(|path| path.is_file() && !path.ends_with("tests.rs"))
        {
            let file = Path::new(folder).join(path.file_name().unwrap_or_default());
            sh.write_file(&file, with_switches(&file, &sh.read_file(&file)?, &mut mutants)?)?;
        }
    }
    // Otherwise a change of name would take mutants away unnoticed.
    for pattern in WEAKENINGS.iter().map(|(text, _)| text).chain(REMOVALS) {
        ensure!(mutants.iter().any(|name| name.contains(pattern)), "no code has `{pattern}`");
    }
    let switch = format!(
        "fn is_mutant(number: usize) -> bool {{
            static CHOSEN: std::sync::LazyLock<Option<usize>> =
                std::sync::LazyLock::new(|| std::env::var({VARIABLE:?}).ok()?.parse().ok());
            *CHOSEN == Some(number)
        }}"
    );
    sh.write_file("src/lib.rs", sh.read_file("src/lib.rs")? + &switch)?;
    Ok(mutants)
}

fn with_switches(file: &Path, source: &str, mutants: &mut Vec<String>) -> Result<String> {
    let mut lines: Vec<_> = source.lines().map(String::from).collect();
    for (index, text) in source.lines().map(str::trim).enumerate() {
        let mut switch = |verb: &str| {
            mutants.push(format!("{}:{}: {verb} `{text}`", file.display(), index + 1));
            format!("crate::is_mutant({})", mutants.len() - 1)
        };
        if text.starts_with("//") {
            continue;
        }
        if let Some((strong, weak)) = WEAKENINGS.iter().find(|(strong, _)| text.contains(strong)) {
            lines[index] = text.replace(strong, &weak.replace("MUTANT", &switch("weaken")));
        } else if is_removable(text) {
            lines[index] = format!("if !{} {{ {text}", switch("remove"));
            let last = lines[index..].iter_mut().find(|line| line.ends_with(';'));
            last.with_context(|| format!("`{text}` has no end"))?.push('}');
        }
    }
    Ok(lines.join("\n"))
}

fn is_removable(line: &str) -> bool {
    let is_statement = line.ends_with([';', '('])
        && !["let ", "use ", "fn ", "pub"].iter().any(|start| line.starts_with(start));
    is_statement && REMOVALS.iter().any(|call| line.contains(call))
}

fn first_to_fail(sh: &Shell, mutant: &str, likeliest: &[&'static str]) -> Option<&'static str> {
    let others = SUITES.iter().filter(|it| !likeliest.contains(it));
    likeliest.iter().chain(others).copied().find(|tests| {
        let mut filters = tests.split(' ');
        // The switches take stack of their own.
        let (suite, flags) =
            (filters.next(), ["--skip=stack::", "-Zunstable-options", "--fail-fast"]);
        let test = cmd!(
            sh,
            "timeout {PATIENCE} cargo test -q -p mpb {suite...} -- {flags...} {filters...}"
        );
        test.env(VARIABLE, mutant).quiet().ignore_stdout().ignore_stderr().run().is_err()
    })
}
