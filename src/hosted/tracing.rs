//! A job whose ranks record what they do.

use std::sync::Arc;
use std::vec::Vec;

use super::os::system::Mapping;
use super::os::tracks::{Stopwatch, Tracks};
use crate::Rank;
use crate::trace::Ring;

/// The rings of all ranks. They lie after the rest of the job's memory, which a program that was
/// built without them maps alone.
#[derive(Debug)]
pub(super) struct Tracing {
    #[cfg_attr(not(all(target_os = "linux", not(mpb_portable))), expect(dead_code))]
    pub events: usize,
    tracks: Vec<Arc<Tracks>>,
    stopwatch: Stopwatch,
}

impl Tracing {
    pub fn bytes(ranks: usize, events: usize) -> usize {
        Tracks::bytes(ranks, Ring::slots_for(events)).saturating_mul(ranks)
    }

    pub fn new(words: &Mapping, ranks: usize, events: usize) -> Self {
        let events = Ring::slots_for(events);
        let each = Tracks::bytes(ranks, events);
        let of =
            |rank| Tracks::new(words.part(rank * each..(rank + 1) * each), ranks, events).into();
        Tracing { events, tracks: (0..ranks).map(of).collect(), stopwatch: Stopwatch::start() }
    }

    pub fn of(&self, rank: Rank) -> &Arc<Tracks> {
        &self.tracks[rank.index()]
    }

    pub fn rings(&self) -> Vec<Ring<'_>> {
        let rate = self.stopwatch.ticks_per_milli();
        let rings = self.tracks.iter().flat_map(|tracks| tracks.rings());
        rings.inspect(|ring| ring.set_ticks_per_milli(rate)).collect()
    }
}
