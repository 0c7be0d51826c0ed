//! What can happen to a job from outside.

use core::time::Duration;
use std::vec::Vec;

use crate::Rank;
use crate::memory::Address;

/// A mishap. It strikes between any two accesses to an MPB, also in the middle of a call.
///
/// ```
/// use core::time::Duration;
/// use mpb::sim::{Event, Sim};
/// use mpb::{Error, Geometry, Rank};
///
/// let sim = Sim::new(Geometry::scc(2)).with_event(Duration::from_secs(1), Event::Kill(Rank(1)));
/// let run = sim.run(|ep| ep.probe(ep.rank().next(2)));
/// assert_eq!(run.results, [Some(Err(Error::Gone(Rank(1)))), None]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The rank stops for good, and what it had not flushed is lost. No one is told.
    Crash(Rank),
    /// As `Crash`, and the rank is then [marked](crate::mark) as failed.
    Kill(Rank),
    /// The rank crashes if it is running, and starts its program again.
    Restart(Rank),
    /// The rank does nothing for this long. At time zero, that is a late start.
    Stall(Rank, Duration),
    /// These bytes appear at this address, behind the caches.
    Overwrite(Address, Vec<u8>),
    /// A random word, or one bit of it, changes in a random line that some rank has used.
    Scribble,
}
