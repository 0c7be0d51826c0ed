//! A wildcard that hears only some ranks.

use super::handle::Endpoint;
use crate::RankSet;
use crate::protocol::{Layer, Platform, on_top_of};

/// The [`Platform`] of an endpoint that hears only the members of a [group](crate::Team::endpoint).
#[derive(Debug)]
pub struct OnlyFrom<'e, P> {
    below: &'e mut P,
    sources: RankSet,
}

impl<P: Platform> Endpoint<P> {
    /// Makes [`Source::Any`](crate::Source::Any) mean any of `sources`, in receives, probes and
    /// requests through the result. Other ranks' messages and failures are left for later.
    pub(crate) fn only_from(&mut self, sources: impl Into<RankSet>) -> Endpoint<OnlyFrom<'_, P>> {
        let sources =
            sources.into() & self.platform.sources().copied().unwrap_or(RankSet::all(self.ranks()));
        Endpoint {
            platform: OnlyFrom { below: &mut self.platform, sources },
            deadline: self.deadline,
        }
    }
}

impl<P: Layer> Layer for OnlyFrom<'_, P> {
    on_top_of!(below: P, delivery, advance, sends, receives, claims, matcher);

    fn sources(&self) -> Option<&RankSet> {
        Some(&self.sources)
    }
}
