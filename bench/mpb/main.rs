//! The work of `bench/mpi_bench.c`, through mpb. `cargo xtask bench` compares the two.
//!
//! Prints one `pattern,bytes,ranks,ns_per_op` line per case.

#[cfg(feature = "trace")]
mod export;
mod measure;
mod patterns;
mod results;
mod scale;
mod services;
mod tasks;

use anyhow::{Result, bail, ensure};
use mpb::hosted::Hosted;

use crate::measure::Bench;
use crate::patterns::{WINDOW, allreduce, barrier, echo, ring, stream};

type Endpoint = mpb::Endpoint<Hosted>;

const LARGEST: usize = 4 << 20;

const USAGE: &str = "usage: bench [MODE]
  on 2 ranks:   (none)    echo, stream, barrier and allreduce
                echo      echo alone
                small     an echo of 8 bytes alone
                services  active messages, zero copy, one-sided, futures, collectives
                tasks     a call between tasks, alone and among many that wait
                tail      the median and 99th percentile of single 8-byte echoes
                pending   a step with few and with many requests pending
                blocked   the CPU time of a rank that waits for a second
  on any more:  crowd     ring, barrier and allreduce, for more ranks than CPUs
                sleepers  echo between two ranks while the others sleep
                resident  the shared memory in use after a ring
                nothing   attach and end
                results   what `mpi_results.c` prints
  alone:        export N  write a timeline of N events; it needs the `trace` feature";

fn main() -> Result<()> {
    let mode = std::env::args().nth(1).unwrap_or_default();
    let mut ep = mpb::hosted::attach()?;
    match mode.as_str() {
        "nothing" => return Ok(()),
        "results" => return results::print(&mut ep),
        #[cfg(feature = "trace")]
        "export" => return export::time(std::env::args().nth(2).unwrap_or_default().parse()?),
        _ => {}
    }
    let bench = &mut Bench::new(ep, LARGEST);
    ensure!(bench.ep.ranks() >= 2, "bench needs at least 2 ranks\n{USAGE}");
    match (mode.as_str(), bench.ep.ranks()) {
        ("", 2) => echoes(bench).and_then(|()| streams_and_collectives(bench)),
        ("echo", 2) => echoes(bench),
        ("small", 2) => bench.measure("echo", echo, 8, patterns::trips(8)),
        ("services", 2) => services::all(bench),
        ("tasks", 2) => tasks::all(bench),
        ("tail", 2) => scale::tail(bench),
        ("pending", 2) => scale::pending(bench),
        ("blocked", 2) => scale::blocked(bench),
        ("crowd", _) => crowd(bench),
        ("sleepers", _) => scale::sleepers(bench),
        ("resident", _) => scale::resident(bench),
        _ => bail!(USAGE),
    }
}

fn echoes(bench: &mut Bench) -> Result<()> {
    for bytes in [8, 32, 100, 1024, 4096, 65536, 1 << 20, LARGEST] {
        bench.measure("echo", echo, bytes, patterns::trips(bytes))?;
    }
    Ok(())
}

fn streams_and_collectives(bench: &mut Bench) -> Result<()> {
    bench.measure("stream", stream, 8, WINDOW * 2000)?;
    bench.measure("stream", stream, 1024, WINDOW * 400)?;
    bench.measure("barrier", barrier, 0, 40000)?;
    bench.measure("allreduce", allreduce, 8, 40000)
}

fn crowd(bench: &mut Bench) -> Result<()> {
    bench.measure("ring", ring, 8, 50)?;
    bench.measure("barrier", barrier, 0, 50)?;
    bench.measure("allreduce", allreduce, 8, 50)
}
