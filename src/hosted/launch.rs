//! Handing a job to other processes.

use std::process::Command;

use super::os::system::{MemoryFile, tie_to_launcher};
use super::ticket::{Backing, Ticket};
use super::{Error, Hosted, Job, Nodes};
use crate::{Endpoint, Geometry, Rank};

impl Job {
    /// The job that this process was [enlisted](Job::enlist) in, if any, and its rank there.
    #[doc(hidden)]
    pub fn inherited() -> Result<Option<(Job, Rank)>, Error> {
        let Some((ticket, rank)) = Ticket::received()? else { return Ok(None) };
        let Ticket { descriptor, inode, geometry, heap_bytes, cpus } = ticket;
        let bytes = Job::bytes(geometry, heap_bytes)?;
        #[cfg(feature = "trace")]
        let events = super::ticket::read_if_set(super::ticket::TRACE, |it| it.parse().ok())?;
        #[cfg(feature = "trace")]
        let bytes = events.map_or(Ok(bytes), |it| Job::traced_bytes(geometry, heap_bytes, it))?;
        let not_inherited = |cause| Error::NotInherited { descriptor, cause };
        let file = MemoryFile::inherit(descriptor, inode).map_err(not_inherited)?;
        // The file is now held by a new descriptor, which is the one that `enlist` would pass on.
        let (descriptor, _) = file.address().map_err(not_inherited)?;
        let whole = file.map(bytes).map_err(|cause| Error::Memory { bytes, cause })?;
        let backing = Backing { file: file.into(), ticket: Ticket { descriptor, ..ticket } };
        let job = Job::on(&whole, backing, geometry, heap_bytes, cpus);
        #[cfg(feature = "trace")]
        if let Some(events) = events {
            return Ok(Some((job.with_rings(&whole, heap_bytes, events)?, rank)));
        }
        Ok(Some((job, rank)))
    }

    /// Has the process of `command` become `rank` when it calls [`attach`](super::attach).
    /// For a rank that has been marked, that is a restart.
    ///
    /// The process is killed when the thread that spawned it ends.
    ///
    /// # Panics
    /// If the job has no such rank.
    #[doc(hidden)]
    pub fn enlist(&self, rank: Rank, command: &mut Command) {
        self.controls.of(rank).set_ended(false);
        Nodes::forget(command);
        self.backing.ticket.give(command, rank);
        #[cfg(feature = "trace")]
        command.envs(
            self.tracing.iter().map(|it| (super::ticket::TRACE, std::format!("{}", it.events))),
        );
        tie_to_launcher(command, self.backing.file.clone());
    }
}

/// Joins the job that `mpbrun` started this process in, and waits for the other ranks to join.
///
/// A program started in any other way becomes the only rank of a job of its own. A job of several
/// nodes needs the `link` feature.
///
/// ```
/// let mut ep = mpb::hosted::attach()?;
/// println!("this is rank {} of {}", ep.rank(), ep.ranks());
/// ep.barrier()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn attach() -> Result<Endpoint<Hosted>, Error> {
    let (job, rank) = own_job()?;
    match Nodes::inherited()? {
        None => job.attach(rank),
        #[cfg(feature = "link")]
        Some(nodes) => super::linking::attach(&job, rank, &nodes),
        #[cfg(not(feature = "link"))]
        Some(_) => Err(Error::NoLink),
    }
}

/// As [`attach`], but waits for nobody. See [`Endpoint::join`]. The job must have one node.
pub fn join() -> Result<Endpoint<Hosted>, Error> {
    let (job, rank) = own_job()?;
    if Nodes::inherited()?.is_some() { Err(Error::SeveralNodes) } else { job.join(rank) }
}

fn own_job() -> Result<(Job, Rank), Error> {
    Job::inherited()?.map_or_else(|| Ok((Job::new(Geometry::new(1))?, Rank(0))), Ok)
}
