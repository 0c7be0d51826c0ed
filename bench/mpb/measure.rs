//! Times a pattern as `mpi_bench.c` does: one batch to warm up, then the median of nine.
//!
//! With `BENCH_ONCE` set, both time one batch, which shows only that they run.

use std::time::Instant;

use anyhow::Result;
use mpb::Rank;

use crate::Endpoint;

const BATCHES: usize = 9;
const PAGE: usize = 4096;

pub struct Bench {
    pub ep: Endpoint,
    memory: Vec<u8>,
}

impl Bench {
    pub fn new(ep: Endpoint, buffer_len: usize) -> Bench {
        Bench { ep, memory: vec![1; buffer_len + PAGE] }
    }

    /// The endpoint, and a buffer that starts on a page.
    pub fn parts(&mut self) -> (&mut Endpoint, &mut [u8]) {
        let start = self.memory.as_ptr().align_offset(PAGE);
        (&mut self.ep, &mut self.memory[start..])
    }

    /// Runs `pattern(ep, buffer, bytes, ops)` on every rank, and reports the time of one op.
    pub fn measure(
        &mut self,
        name: &str,
        pattern: impl Fn(&mut Endpoint, &mut [u8], usize, usize) -> Result<()>,
        bytes: usize,
        ops: usize,
    ) -> Result<()> {
        let (ep, buffer) = self.parts();
        let ns = median_ns(ep, ops, |ep| Ok(ep.barrier()?), |ep| pattern(ep, buffer, bytes, ops))?;
        self.report(name, bytes, ns);
        Ok(())
    }

    pub fn report(&self, name: &str, bytes: usize, figure: f64) {
        if self.ep.rank() == Rank(0) {
            println!("{name},{bytes},{},{figure:.1}", self.ep.ranks());
        }
    }
}

/// The time of one of the `ops` in a `batch`. The ranks that take part `meet` before each.
pub fn median_ns(
    ep: &mut Endpoint,
    ops: usize,
    meet: impl Fn(&mut Endpoint) -> Result<()>,
    mut batch: impl FnMut(&mut Endpoint) -> Result<()>,
) -> Result<f64> {
    let mut times = vec![0.0; if std::env::var_os("BENCH_ONCE").is_some() { 1 } else { BATCHES }];
    batch(ep)?;
    for time in &mut times {
        meet(ep)?;
        let start = Instant::now();
        batch(ep)?;
        *time = start.elapsed().as_nanos() as f64 / ops as f64;
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}
