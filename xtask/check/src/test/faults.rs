//! Plants faults in the test kernel, and checks that each fails the run and says where.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use xshell::Shell;
use xtask_build::machine::Machine;
use xtask_build::qemu::guest::{GRACE, Guest};
use xtask_build::qemu::image::Image;
use xtask_build::qemu::suite::{self, Report};
use xtask_build::tally::Tally;

/// Each fault of `qemu-tests/src/bin/kernel/faults.rs`, and what its failure must say. Core 1 is the culprit.
const FAULTS: &[(&str, &[&str])] = &[
    ("panic", &["core 1: panicked at src/bin/kernel/faults.rs:", "a planted panic"]),
    (
        "panic-while-logging",
        &["core 1: panicked at src/bin/kernel/faults.rs:", "in the middle of a log call"],
    ),
    ("exception", &["core 1: ", "exception", "illegal_instruction"]),
    (
        "one-core-hangs",
        &[
            "stuck in recv, waiting for rank 1",
            "faults::spin_for_ever",
            "attached and asleep: rank",
            "rank 0 -> rank 1, lane 0: 7 bytes with tag 7",
        ],
    ),
    ("all-cores-hang", &["hung", "faults::spin_for_ever"]),
    ("stale-translation", &["through a stale translation"]),
    ("no-shootdown", &["preemptive/threads.rs", "through a stale translation"]),
    ("core-never-starts", &["attach: rank 1 did not attach in time"]),
];

pub fn check(sh: &Shell) -> Result<()> {
    let mut tally = Tally::terse();
    for machine in Machine::all(sh)? {
        let image = Image::build(sh, &machine.name, "kernel")?;
        // A Cortex-M has no page tables.
        for (fault, clues) in
            FAULTS.iter().filter(|it| (it.0, &*machine.name) != ("no-shootdown", "cortex-m"))
        {
            tally.record(&format!("{fault} on {}", machine.name), check_one(&image, fault, clues));
        }
    }
    tally.into_result("planted faults")
}

fn check_one(image: &Image, fault: &str, clues: &[&str]) -> Result<()> {
    let cores = image.machine.cores;
    let timeout = if fault == "all-cores-hang" { Duration::from_secs(3) } else { GRACE };
    let guest = Guest::boot(image, cores, &format!("fault={fault}"), &[])?;
    let (mut remarks, mut failure) = (Vec::new(), None);
    suite::follow(guest, timeout, None, |report| match report {
        Report::Remark(line) => remarks.push(line),
        Report::Result(_, result) => failure = result.err(),
        Report::Skipped(..) => {}
    });
    let failure = format!("{:#}", failure.context("the run passed")?);
    for clue in clues {
        ensure!(failure.contains(clue), "the failure does not say `{clue}`: {failure}");
    }
    if fault == "panic-while-logging" {
        for core in (0..cores).map(|core| core.to_string()) {
            let heard =
                remarks.iter().filter(|line| line.core == core && line.text.starts_with("chatter"));
            let in_order = heard.map(|line| &line.text).take(100).cloned();
            ensure!(
                in_order.eq((0..100).map(|n| format!("chatter {n}"))),
                "core {core} lost lines"
            );
        }
    }
    Ok(())
}
