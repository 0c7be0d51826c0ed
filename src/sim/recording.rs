//! What the ranks of a run have recorded.

use core::fmt;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use std::boxed::Box;
use std::sync::Arc;
use std::vec::Vec;

use crate::Rank;
use crate::trace::Ring;

/// The [trace](crate::trace) of a run, in simulated time. It is empty unless the job was made
/// [`with_trace`](super::Sim::with_trace).
#[derive(Clone, Default)]
pub struct Recording(Arc<Vec<Box<[AtomicU32]>>>);

impl Recording {
    pub(super) fn new(ranks: usize, events: usize) -> Self {
        let words = Ring::words(ranks, Ring::slots_for(events));
        let ring = |rank| {
            let words: Box<[_]> = (0..words).map(|_| AtomicU32::new(0)).collect();
            Ring::new(&words, rank, ranks).expect("it was given room");
            words
        };
        Recording(Arc::new(Rank::all(ranks).map(ring).collect()))
    }

    #[inline]
    pub(super) fn of(&self, rank: Rank) -> Option<Ring<'_>> {
        Ring::open(self.0.get(rank.index())?).ok()
    }

    /// One for each rank, with its statistics.
    pub fn rings(&self) -> Vec<Ring<'_>> {
        Rank::all(self.0.len()).filter_map(|rank| self.of(rank)).collect()
    }

    /// Writes a timeline for Perfetto to the file at `path`. It needs the `trace` feature.
    #[cfg(feature = "trace")]
    pub fn write_timeline(&self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        crate::trace::write_timeline(&self.rings(), std::fs::File::create(path)?)
    }

    fn words(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flatten().map(|word| word.load(Relaxed))
    }
}

impl PartialEq for Recording {
    fn eq(&self, other: &Self) -> bool {
        self.words().eq(other.words())
    }
}

impl Eq for Recording {}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rings()).finish()
    }
}
