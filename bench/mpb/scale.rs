//! How costs change with the ranks, the requests and the wait.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use mpb::{Rank, Source, Tag};
use rustix::time::{ClockId, clock_gettime};

use crate::Endpoint;
use crate::measure::{Bench, median_ns};
use crate::patterns::{echo, echo_from, partner, ring, trips};

/// Times each round trip by itself. The figures are half of one, and include reading the clock.
pub fn tail(bench: &mut Bench) -> Result<()> {
    let (ep, buffer) = bench.parts();
    let mut times = vec![Duration::ZERO; 200_000];
    echo(ep, buffer, 8, trips(8))?;
    for time in &mut times {
        let start = Instant::now();
        echo(ep, buffer, 8, 2)?;
        *time = start.elapsed();
    }
    times.sort();
    for percent in [50, 99] {
        let round_trip = times[times.len() * percent / 100];
        bench.report(&format!("echo-p{percent}"), 8, round_trip.as_nanos() as f64 / 2.0);
    }
    Ok(())
}

/// Ranks 0 and 1 echo, while any others wait in a receive.
pub fn sleepers(bench: &mut Bench) -> Result<()> {
    if bench.ep.rank() > Rank(1) {
        bench.ep.recv(Rank(0), &mut ())?;
        return Ok(());
    }
    for (name, from) in [("echo-named", partner(&bench.ep).into()), ("echo-any", Source::Any)] {
        let (ep, buffer) = bench.parts();
        let meet = |ep: &mut Endpoint| echo(ep, &mut [0], 1, 2);
        let ns =
            median_ns(ep, trips(8), meet, |ep| echo_from(ep, from, &mut buffer[..8], trips(8)));
        bench.report(name, 8, ns?);
    }
    if bench.ep.rank() == Rank(0) {
        for sleeper in Rank::all(bench.ep.ranks()).skip(2) {
            bench.ep.send(sleeper, Tag(0), &())?;
        }
    }
    Ok(())
}

/// One op is one call of `progress` with receives pending that nothing matches.
pub fn pending(bench: &mut Bench) -> Result<()> {
    const OPS: usize = 1_000_000;
    for count in [1, 4096] {
        let steps = |ep: &mut Endpoint, buffer: &mut [u8], _, ops| {
            let partner = partner(ep);
            let mut requests = ep.growing_requests();
            for byte in &mut buffer[..count] {
                requests.post_recv(partner, byte)?;
            }
            (0..ops).for_each(|_| _ = requests.progress());
            Ok(())
        };
        bench.measure(&format!("step-with-{count}"), steps, 0, OPS)?;
    }
    Ok(())
}

/// One op is a receive that waits for a second. The figure is the CPU time that it took.
pub fn blocked(bench: &mut Bench) -> Result<()> {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let (partner, start) = (partner(&bench.ep), cpu_time()?);
    if bench.ep.rank() == Rank(0) {
        bench.ep.recv(partner, &mut ())?;
    } else {
        thread::sleep(Duration::from_secs(1));
        bench.ep.send(partner, Tag(0), &())?;
    }
    bench.report("blocked-cpu", 0, (cpu_time()? - start).as_nanos() as f64);
    Ok(())
}

/// The figure is the MiB of shared memory that the job has touched after 1,000 laps.
pub fn resident(bench: &mut Bench) -> Result<()> {
    let (ep, buffer) = bench.parts();
    ring(ep, buffer, 8, 1000)?;
    ep.barrier()?;
    // Each page counts once, as every process that has mapped it reports its share.
    let usage = fs::read_to_string("/proc/self/smaps_rollup")?;
    let share = usage.lines().find_map(|line| line.strip_prefix("Pss_Shmem:"));
    let mut kib: u64 = share.context("no Pss_Shmem")?.trim_end_matches("kB").trim().parse()?;
    ep.barrier()?;
    if ep.rank() == Rank(0) {
        for peer in Rank::all(ep.ranks()).skip(1) {
            kib += ep.recv_value::<u64>(peer)?.0;
        }
    } else {
        ep.send(Rank(0), Tag(0), &kib)?;
    }
    bench.report("resident-mib", 0, kib as f64 / 1024.0);
    Ok(())
}
