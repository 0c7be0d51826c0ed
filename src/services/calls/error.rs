//! Why a call on other cores failed.

use crate::rank_set::Missing;
use crate::{Error, ErrorKind, RankSet};

/// Why a call on other cores failed. No rank has run the function, unless the error is `Incomplete` or the caller
/// moved to another core during the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CallError {
    /// These ranks did not answer. All the other targets did.
    #[error("{}", Missing("rank", &[(late, "did not answer in time"), (ended, "ended"), (refused, REFUSED)]))]
    Incomplete {
        /// The deadline passed first. They may yet run the function, unless the call was a
        /// [`post`](super::Calls::post).
        late: RankSet,
        /// They have left, failed or restarted.
        ended: RankSet,
        /// They have not run the function, as theirs has another name or other sizes, or there is none;
        /// or their lines were overwritten.
        refused: RankSet,
    },
    /// The function is not in the table that was given to [`take_calls`](crate::Endpoint::take_calls).
    #[error("the function is not registered: list it, as a `static` and not a `const`")]
    NotRegistered,
    /// A called function tried to make a call that waits.
    #[error("a function cannot wait for a call, but it can post one")]
    InFunction,
    /// Code that this caller has interrupted or preempted is waiting for a call.
    #[error("this rank is waiting for another call")]
    Busy,
    /// A target does not exist, this rank has left the job, or the caller is on another core.
    #[error(transparent)]
    Endpoint(#[from] Error),
}

const REFUSED: &str = "did not understand the call";

impl CallError {
    /// As [`Error::kind`]. Of several ranks at fault, it names the lowest.
    pub fn kind(&self) -> ErrorKind {
        match *self {
            Self::Incomplete { ended, refused, .. } => {
                (ended | refused).first().map_or(ErrorKind::NotYet, ErrorKind::Peer)
            }
            Self::Busy => ErrorKind::NotYet,
            Self::NotRegistered | Self::InFunction => ErrorKind::Never,
            Self::Endpoint(error) => error.kind(),
        }
    }
}
