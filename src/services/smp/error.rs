//! Why a call on other cores failed.

use crate::rank_set::Missing;
use crate::{ErrorKind, RankSet};

/// Why a call on other cores failed. No core has run the closure, unless the error is `Incomplete` or `Panicked`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// These cores have not run the closure, and never will. All the other targets have.
    #[error("{}", Missing("core", &[(late, "did not answer in time"), (offline, "went or stayed offline")]))]
    Incomplete {
        /// The deadline passed before they began.
        late: RankSet,
        /// They were named, and were offline before they began.
        offline: RankSet,
    },
    /// The closure unwound on these cores. Of the other targets, any may have run it.
    #[error("{}", Missing("core", &[(.0, "panicked")]))]
    Panicked(RankSet),
    /// The number of a target, or that which [`Kernel::core`](super::Kernel::core) gave, is out of range.
    #[error("there is no core {core}: there is room for {cores}")]
    NoSuchCore {
        /// That number.
        core: usize,
        /// How many cores there is room for.
        cores: usize,
    },
    /// A call was made with interrupts masked, and not through [`anywhere`](super::Smp::anywhere). Two cores that
    /// called each other that way would deadlock.
    #[error("interrupts are masked, so only a closure that may run anywhere can be called")]
    Masked,
    /// A call that waits came from inside a closure, or from the caller's own part of another call.
    #[error("a closure cannot wait for other cores, but it can kick them")]
    InClosure,
    /// The call has a deadline, and the kernel has no [clock](super::Kernel::now).
    #[error("a deadline needs `Kernel::now`")]
    NoClock,
}

impl Error {
    /// As [`Error::kind`](crate::Error::kind). Of several cores at fault, it names the lowest.
    pub fn kind(&self) -> ErrorKind {
        match *self {
            Self::Incomplete { offline: cores, .. } | Self::Panicked(cores) => {
                cores.first().map_or(ErrorKind::NotYet, ErrorKind::Peer)
            }
            _ => ErrorKind::Never,
        }
    }
}
