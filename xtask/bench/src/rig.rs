//! Builds the contenders, runs them in turn and collects their figures.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};
use xtask_build::{nodes, project, setup};

/// Seconds after which a contender counts as hung.
pub const TIMEOUT: &str = "300";

/// How `mpirun` gives each of two processes a CPU.
pub const PINNED: &str = "core:overload-allowed";

pub struct Rig<'a> {
    pub sh: &'a Shell,
    pub plot: Option<PathBuf>,
    /// Where built programs go.
    pub dir: PathBuf,
    pub mpbrun: PathBuf,
    pub bench: PathBuf,
    rounds: NonZero<usize>,
}

impl<'a> Rig<'a> {
    pub fn build(sh: &'a Shell, rounds: NonZero<usize>, plot: Option<PathBuf>) -> Result<Self> {
        setup::require_that(sh, "Open MPI", &["openmpi-bin", "libopenmpi-dev"], || {
            let preprocess = cmd!(sh, "mpicc.openmpi -E bench/mpi_bench.c").ignore_stderr();
            preprocess.read().is_ok()
        })?;
        let dir = sh.create_dir(project::target_dir().join("bench"))?;
        cmd!(sh, "mpicc.openmpi -O2 bench/mpi_bench.c -o {dir}/mpi_bench").quiet().run()?;
        cmd!(sh, "cc -O2 bench/floor.c -o {dir}/floor").quiet().run()?;
        let (mpbrun, bench) = (project::build_mpbrun(sh)?, project::build_example(sh, "bench")?);
        Ok(Rig { sh, plot, dir, mpbrun, bench, rounds })
    }

    pub fn describe(&self) -> Result<String> {
        let cpus = self.sh.read_file("/proc/cpuinfo")?;
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
        let peer = cmd!(self.sh, "mpirun.openmpi --version").read()?;
        Ok(format!(
            "{} CPUs, {}; {}; medians of {} rounds; times in ns",
            std::thread::available_parallelism()?,
            model.unwrap_or(std::env::consts::ARCH),
            peer.lines().next().unwrap_or_default(),
            self.rounds,
        ))
    }

    /// The `bench` example on `ranks` processes.
    pub fn mpb(&self, ranks: usize, flags: &[&str], mode: &str) -> Cmd<'a> {
        let (ranks, Rig { mpbrun, bench, .. }) = (ranks.to_string(), self);
        cmd!(self.sh, "{mpbrun} --timeout {TIMEOUT} -n {ranks} {flags...} {bench} {mode}")
    }

    /// `mpi_bench.c` on `ranks` processes, over one of Open MPI's transports.
    pub fn open_mpi(&self, ranks: usize, transport: &str, mode: &str) -> Cmd<'a> {
        let binding = if ranks == 2 { PINNED } else { "none" };
        nodes::mpirun(self.sh, ranks, binding)
            .args(["--mca", "pml", "ob1", "--mca", "btl", &format!("self,{transport}")])
            .arg(self.dir.join("mpi_bench"))
            .arg(mode)
    }

    /// Runs the contenders one after another, round after round, so that drift hits all alike.
    pub fn race<const N: usize>(&self, contenders: [Cmd<'_>; N]) -> Result<[Figures; N]> {
        let mut figures = [(); N].map(|()| Figures::default());
        for _ in 0..self.rounds.get() {
            for (contender, figures) in contenders.iter().zip(&mut figures) {
                let start = Instant::now();
                let output = contender.read()?;
                figures.add(Figures::WHOLE_RUN, start.elapsed().as_nanos() as f64);
                figures.add_lines(&output)?;
            }
        }
        Ok(figures)
    }
}

/// One contender's figures in every round, by case: `pattern,bytes,ranks`.
#[derive(Default)]
pub struct Figures(BTreeMap<String, Vec<f64>>);

impl Figures {
    /// The case that is the contender's time from start to end.
    pub const WHOLE_RUN: &str = "whole run";

    fn add(&mut self, case: &str, figure: f64) {
        self.0.entry(case.into()).or_default().push(figure);
    }

    pub fn add_lines(&mut self, output: &str) -> Result<()> {
        for line in output.lines() {
            let parsed =
                line.rsplit_once(',').and_then(|(case, ns)| Some((case, ns.parse().ok()?)));
            let (case, figure) = parsed.with_context(|| format!("not a figure: {line}"))?;
            self.add(case, figure);
        }
        Ok(())
    }

    pub fn median(&self, case: &str) -> Result<f64> {
        let mut figures =
            self.0.get(case).with_context(|| format!("no figure for {case}"))?.clone();
        figures.sort_by(f64::total_cmp);
        Ok(figures[figures.len() / 2])
    }
}
