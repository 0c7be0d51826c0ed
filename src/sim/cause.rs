//! What the simulator detects.

use core::fmt;
use std::string::String;
use std::vec::Vec;

use crate::inspect::deadlock::{Diagnosis, Waiter};
use crate::memory::Address;
use crate::{Rank, Wait};

/// What ended a run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum Cause {
    /// A rank's program panicked.
    #[error("rank {rank} panicked: {message}")]
    Panic { rank: Rank, message: String },
    /// Every rank that is left sleeps with no deadline, in these waits.
    #[error("{}", diagnose(.0))]
    Deadlock(Vec<(Rank, Wait)>),
    /// The run reached its [step limit](super::Sim::with_step_limit).
    #[error("no end after {steps} steps; rank {rank} took the last")]
    Livelock { rank: Rank, steps: u64 },
    /// Two ranks wrote one line. In a one-sided window they may, but not at the same time.
    #[error("ranks {first} and {second} both wrote the line at {}", Place(line))]
    TwoWriters { line: Address, first: Rank, second: Rank },
    /// An access was not inside an MPB.
    #[error("rank {rank} went out of bounds with {len} bytes at {}", Place(at))]
    OutOfBounds { rank: Rank, at: Address, len: usize },
    /// A word was not aligned.
    #[error("rank {rank} used a misaligned word at {}", Place(at))]
    Misaligned { rank: Rank, at: Address },
    /// A rank invalidated a line before flushing it, which loses the write on some caches.
    #[error("rank {rank} invalidated its unflushed line at {}", Place(line))]
    LostWrite { rank: Rank, line: Address },
}

struct Place<'a>(&'a Address);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "byte {} of the MPB of rank {}", self.0.offset, self.0.rank)
    }
}

pub(super) fn diagnose(waits: &[(Rank, Wait)]) -> Diagnosis {
    Diagnosis::new(waits.iter().map(|&(rank, Wait { call, peer, .. })| Waiter {
        rank,
        call: call.into(),
        peer,
    }))
}
