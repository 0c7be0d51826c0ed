//! A job in a file that guests or unrelated processes share.

use core::time::Duration;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use super::claim::Claim;
use super::os::system::Mapping;
use super::{Error, Hosted, MappedMpbs, Napping};
use crate::ports::Polling;
use crate::{Endpoint, Geometry, Rank};

/// Joins a job whose MPBs lie side by side at the start of a file, such as the one behind a QEMU
/// guest's `ivshmem-plain` device. Waits up to `timeout` for the other ranks.
///
/// The file belongs on a tmpfs. It is created or grown as needed, and must not shrink while in use.
/// There is no doorbell, so the rank polls; and no launcher, so nobody reports a rank that is killed.
///
/// An endpoint holds locks on the file. While it lives, an attach with another geometry fails with
/// [`Mismatch`](crate::Error::Mismatch) and one as the same rank with [`Error::AlreadyAttached`],
/// and neither changes the file. A guest takes no locks and heeds none.
pub fn attach_file(
    path: impl AsRef<Path>,
    geometry: Geometry,
    rank: Rank,
    timeout: Duration,
) -> Result<Endpoint<Hosted<Polling<Napping>>>, Error> {
    geometry.check()?;
    let (path, bytes, ranks) = (path.as_ref(), geometry.bytes(), geometry.ranks());
    if rank.index() >= ranks {
        return Err(crate::Error::NoSuchRank { rank, ranks }.into());
    }
    let file_error = |cause| Error::File { path: path.into(), bytes, cause };
    let file = (File::options().read(true).write(true).create(true).truncate(false).mode(0o600))
        .open(path)
        .map_err(file_error)?;
    let claim = Arc::new(Claim::take(file, geometry, rank, timeout).map_err(file_error)??);
    let mapping = Mapping::reserve(claim.file(), bytes).map_err(file_error)?;
    let mpbs = MappedMpbs::new(mapping, geometry, claim.clone());
    let attach = || mpbs.attach(Polling::new(Napping), geometry, rank, timeout);
    Ok(match claim.note_refusals_during(attach).map_err(file_error)? {
        (Err(crate::Error::Absent(_) | crate::Error::Mismatch { .. }), Some(refused)) => {
            Err(refused)
        }
        (attached, _) => attached,
    }?)
}
