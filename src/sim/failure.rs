//! The report of a run that went wrong.

use core::fmt;
use std::boxed::Box;

use super::{Caches, Cause, Recording};
use crate::Geometry;
use crate::inspect::deadlock::Diagnosis;

pub(super) const SEED_VARIABLE: &str = "MPB_SEED";

/// A run that went wrong. Its `Display` says how, and how to replay it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong first.
    pub cause: Cause,
    /// The seed that replays it.
    pub seed: u64,
    /// What the ranks did until then.
    pub trace: Recording,
    pub(super) setting: Box<(Geometry, Caches)>,
    /// Of a deadlock, with what the MPBs add to its cause.
    pub(super) diagnosis: Option<Diagnosis>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnosis.as_ref().map_or(&self.cause as &dyn fmt::Display, |it| it).fmt(f)?;
        let (seed, (geometry, caches)) = (self.seed, *self.setting);
        let (ranks, line) = (geometry.ranks(), geometry.line_size());
        write!(
            f,
            "\nreplay with {SEED_VARIABLE}={seed} ({ranks} ranks, {line}-byte lines, {caches:?} caches)"
        )
    }
}

impl core::error::Error for Failure {}
