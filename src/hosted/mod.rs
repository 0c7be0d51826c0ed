//! Ranks as Linux processes or threads.
//!
//! | To | Use |
//! |---|---|
//! | be a rank under `mpbrun` | [`attach`] |
//! | run a whole job inside a test | [`threads`] |
//! | share a file with guests or unrelated processes | [`attach_file`] |
//! | write a launcher | [`Job`] |

mod deadlock;
mod error;
mod job;
mod mpbs;
mod nodes;
mod threads;
mod ticket;
#[cfg(feature = "link")]
mod udp;

use core::time::Duration;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub use deadlock::{Deadlock, DeadlockWatch};
pub use error::Error;
pub use job::Job;
pub use mpbs::{Hosted, MappedMpbs};
pub use nodes::Nodes;
pub use threads::{threads, threads_within};

use crate::platform::linux::Mapping;
pub use crate::platform::linux::{Futex, Napping, in_call};
use crate::ports::Polling;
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
    let (job, rank) = match Job::inherited()? {
        Some(inherited) => inherited,
        None => (Job::new(Geometry::new(1))?, Rank(0)),
    };
    match Nodes::inherited()? {
        None => job.attach(rank),
        #[cfg(feature = "link")]
        Some(nodes) => udp::attach(&job, rank, &nodes),
        #[cfg(not(feature = "link"))]
        Some(_) => Err(Error::NoLink),
    }
}

/// Joins a job whose MPBs lie side by side at the start of a file, such as the one behind a QEMU
/// guest's `ivshmem-plain` device. Waits up to `timeout` for the other ranks.
///
/// The file belongs on a tmpfs. It is created or grown as needed, and must not shrink while in use.
/// There is no doorbell, so the rank polls; and no launcher, so nobody reports a rank that is killed.
pub fn attach_file(
    path: impl AsRef<Path>,
    geometry: Geometry,
    rank: Rank,
    timeout: Duration,
) -> Result<Endpoint<Hosted<Polling<Napping>>>, Error> {
    geometry.check()?;
    let (path, bytes) = (path.as_ref(), geometry.bytes());
    let mapping = (File::options().read(true).write(true).create(true).truncate(false).mode(0o600))
        .open(path)
        .and_then(|file| Mapping::reserve(&file, bytes))
        .map_err(|cause| Error::File { path: path.into(), bytes, cause })?;
    Ok(MappedMpbs::unsupervised(mapping, geometry).attach(
        Polling::new(Napping),
        geometry,
        rank,
        timeout,
    )?)
}
