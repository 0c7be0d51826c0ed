//! Checks that mpb's calls give what Open MPI's do.

use std::collections::BTreeSet;
use std::num::NonZero;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};
use xtask_build::nodes;

use super::rig::Rig;

/// Each rank prints a line for each.
const CALLS: usize = 10;

pub fn check(sh: &Shell) -> Result<()> {
    let rig = Rig::build(sh, NonZero::<usize>::MIN, None)?;
    let program = rig.dir.join("mpi_results");
    cmd!(sh, "mpicc.openmpi -O1 -Wall -Wextra -Werror bench/mpi_results.c -o {program}")
        .quiet()
        .run()?;
    let lines =
        |job: Cmd| job.read().map(|text| text.lines().map(String::from).collect::<BTreeSet<_>>());
    for ranks in 1..=9 {
        let theirs = lines(
            nodes::mpirun(sh, ranks, "none").args(["--mca", "btl", "self,vader"]).arg(&program),
        )?;
        ensure!(theirs.len() == CALLS * ranks, "Open MPI printed {theirs:#?}");
        for geometry in ["default", "scc"] {
            let ours = lines(rig.mpb(ranks, &["--geometry", geometry], "results"))?;
            let differences: Vec<_> = ours.symmetric_difference(&theirs).collect();
            ensure!(
                differences.is_empty(),
                "on {ranks} ranks and the {geometry} geometry: {differences:#?}"
            );
        }
    }
    Ok(())
}
