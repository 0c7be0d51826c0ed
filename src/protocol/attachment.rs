//! What hotplug needs from a transport, beyond the states of its peers.

use crate::memory::header::Incarnation;
use crate::{Error, Rank};

/// A rank's own part in the job, which it can end and begin again.
pub trait Attachment {
    /// Tells the peers that this rank has left. It writes nothing more until `rejoin`.
    fn leave(&mut self) -> Result<(), Error>;

    /// Begins a new incarnation, and waits for nobody.
    fn rejoin(&mut self) -> Result<(), Error>;

    /// Fails if this rank has left, or has attached again.
    fn check_attached(&self) -> Result<(), Error>;

    /// The incarnation of `rank` that this rank saw last.
    fn incarnation(&mut self, rank: Rank) -> Incarnation;

    /// How the header of `rank` differs from this rank's. It may be left over from an earlier run.
    fn mismatch(&self, rank: Rank) -> Option<Error>;
}
