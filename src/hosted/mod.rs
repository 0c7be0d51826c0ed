//! Ranks as Linux processes or threads.
//!
//! | To | Use |
//! |---|---|
//! | be a rank under `mpbrun` | [`attach`], or [`join`] to wait for nobody |
//! | run a whole job inside a test | [`threads`](threads()) |
//! | share a file with guests or unrelated processes | [`attach_file`] |
//! | write a launcher | [`Job`] |

mod claim;
mod deadlock;
mod error;
mod file;
mod job;
#[cfg(feature = "link")]
mod linking;
mod mpbs;
mod nodes;
mod threads;
mod ticket;
#[cfg(feature = "link")]
mod udp;

pub use deadlock::{Deadlock, DeadlockWatch};
pub use error::Error;
pub use file::attach_file;
pub use job::Job;
pub use mpbs::{Hosted, MappedMpbs};
pub use nodes::Nodes;
pub use threads::{threads, threads_within};

pub use crate::platform::linux::{Futex, Napping, in_call};
use crate::{Endpoint, Geometry, Rank};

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
        Some(nodes) => linking::attach(&job, rank, &nodes),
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
