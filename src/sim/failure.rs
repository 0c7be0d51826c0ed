//! The report of a run that went wrong.

use super::{Caches, Cause};
use crate::Geometry;

pub(super) const SEED_VARIABLE: &str = "MPB_SEED";

/// A run that went wrong. Its `Display` says how, and how to replay it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{cause}\nreplay with {SEED_VARIABLE}={seed} ({} ranks, {}-byte lines, {caches:?} caches)",
    geometry.ranks(), geometry.line_size()
)]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong first.
    pub cause: Cause,
    /// The seed that replays it.
    pub seed: u64,
    pub(super) geometry: Geometry,
    pub(super) caches: Caches,
}
