//! The time that it takes to write a timeline.

use std::io;
use std::time::Instant;

use anyhow::{Result, ensure};
use mpb::hosted::Job;
use mpb::trace::write_timeline;
use mpb::{Geometry, Rank, Tag};

/// A send and a receive each have a start, a message and an end.
const EVENTS_PER_MESSAGE: usize = 6;

pub fn time(events: usize) -> Result<()> {
    let job = Job::traced(Geometry::new(1), 0, 2 * events)?;
    let mut ep = job.attach(Rank(0))?;
    for number in 0..events / EVENTS_PER_MESSAGE {
        ep.send(Rank(0), Tag(0), &number)?;
        ep.recv(Rank(0), &mut 0usize)?;
    }
    let (rings, start) = (job.rings(), Instant::now());
    write_timeline(&rings, io::sink())?;
    println!("export,{}", start.elapsed().as_nanos());
    ensure!(rings[0].dropped() == 0, "the ring was too small");
    Ok(())
}
