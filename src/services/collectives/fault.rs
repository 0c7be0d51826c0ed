//! Why a round failed.

use crate::{Error, Rank};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The two made different calls.
    Calls(Rank, Rank),
    Gone(Rank),
    Restarted(Rank),
    /// The two do not have the same trees, so the round cannot be finished.
    Groups(Rank, Rank),
}

impl Fault {
    #[inline]
    pub fn encode(fault: Option<Fault>) -> [u8; 3] {
        match fault {
            None => [0; 3],
            Some(Fault::Calls(first, second)) => [1, first.0, second.0],
            Some(Fault::Gone(rank)) => [2, rank.0, rank.0],
            Some(Fault::Restarted(rank)) => [3, rank.0, rank.0],
            Some(Fault::Groups(first, second)) => [4, first.0, second.0],
        }
    }

    #[inline]
    pub fn decode([cause, first, second]: [u8; 3]) -> Option<Fault> {
        match cause {
            1 => Some(Fault::Calls(Rank(first), Rank(second))),
            2 => Some(Fault::Gone(Rank(first))),
            3 => Some(Fault::Restarted(Rank(first))),
            4 => Some(Fault::Groups(Rank(first), Rank(second))),
            _ => None,
        }
    }
}

impl From<Fault> for Error {
    #[inline]
    fn from(fault: Fault) -> Error {
        match fault {
            Fault::Calls(a, b) | Fault::Groups(a, b) => Error::Disagreement(a, b),
            Fault::Gone(rank) => Error::Gone(rank),
            Fault::Restarted(rank) => Error::Restarted(rank),
        }
    }
}
