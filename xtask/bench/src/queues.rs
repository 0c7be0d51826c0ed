//! The rows of `bench/queue-targets.csv`: each of mpb's contenders beside the fastest plain queue.

use std::num::NonZero;

use anyhow::{Result, ensure};
use serde::Deserialize;
use xshell::{Shell, cmd};
use xtask_build::table::{Table, figure, ratio};

use super::rig::TIMEOUT;

/// The most that mpb's time over the fastest queue's may be, and where it is heading.
#[derive(Deserialize)]
struct Target {
    pattern: String,
    bytes: usize,
    spsc: Option<f64>,
    halves: Option<f64>,
    endpoint: Option<f64>,
    goal: f64,
}

impl Target {
    /// Machines differ, so a target is never under 1.1 times the ratio of the bare ring of its kind.
    /// A contender that pays for a fence has none, as the queues pay for no fence.
    fn must(&self, contender: &str, medians: &[&Sample]) -> Option<f64> {
        let (must, bare) = match contender.trim_end_matches(" with a kernel's copies") {
            "spsc" => (self.spsc?, "bare slots"),
            "halves" => (self.halves?, "bare records"),
            "endpoint" | "calls" | "smp" => (self.endpoint?, "bare records"),
            _ => return None,
        };
        let bare = medians.iter().find(|it| it.contender == bare);
        Some(bare.map_or(must, |bare| must.max(1.1 * bare.ratio)))
    }
}

/// A line of the program's output: one of mpb's contenders, in one case of one run.
#[derive(Deserialize)]
struct Sample {
    pattern: String,
    bytes: usize,
    contender: String,
    ns: f64,
    queue: String,
    queue_ns: f64,
    ratio: f64,
}

/// `flags` go to the program.
pub fn table(sh: &Shell, runs: NonZero<usize>, flags: &[&str]) -> Result<Table> {
    let samples = measure(sh, runs, flags)?;
    let mut targets = csv::Reader::from_path(sh.current_dir().join("bench/queue-targets.csv"))?;
    let mut table = Table::new(&[
        "case",
        "contender",
        "mpb",
        "fastest queue",
        "its figure",
        "ratio",
        "must",
        "goal",
    ]);
    for target in targets.deserialize() {
        let target: Target = target?;
        let Target { ref pattern, bytes, goal, .. } = target;
        let case = format!("{pattern} {bytes} B");
        let mut runs: Vec<_> =
            samples.iter().filter(|it| it.pattern == *pattern && it.bytes == bytes).collect();
        ensure!(!runs.is_empty(), "no figure for {case}");
        runs.sort_by(|a, b| a.contender.cmp(&b.contender).then(a.ratio.total_cmp(&b.ratio)));
        // The run with the median ratio, so that a row's figures belong together.
        let by_contender = runs.chunk_by(|a, b| a.contender == b.contender);
        let medians: Vec<_> = by_contender.map(|runs| runs[runs.len() / 2]).collect();
        for run in &medians {
            let ours = [case.clone(), run.contender.clone(), figure(run.ns)];
            table.push(
                (ours.into_iter().chain([run.queue.clone(), figure(run.queue_ns)]))
                    .chain(ratio(run.ratio, target.must(&run.contender, &medians)))
                    .chain([format!("{goal:.2}")]),
            );
        }
    }
    Ok(table)
}

fn measure(sh: &Shell, runs: NonZero<usize>, flags: &[&str]) -> Result<Vec<Sample>> {
    let bench = ["bench", "-q", "--package", "mpb", "--bench", "queues"];
    // Built first, so that the timeout is the run's alone.
    cmd!(sh, "cargo {bench...} --no-run").quiet().run()?;
    let mut samples = Vec::new();
    for _ in 0..runs.get() {
        let output = cmd!(sh, "timeout {TIMEOUT} cargo {bench...} -- {flags...}").read()?;
        for sample in csv::Reader::from_reader(output.as_bytes()).deserialize() {
            samples.push(sample?);
        }
    }
    Ok(samples)
}
