//! A job's memory, as its launcher and its ranks hold it.

use core::num::NonZero;
use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::time::Duration;
use std::sync::Arc;
use std::thread;

use super::os::system::{Mapping, page_size};
use super::os::{Controls, Futex};
#[cfg(feature = "trace")]
use super::tracing::Tracing;
use super::{Backing, DeadlockWatch, Error, Hosted, MappedMpbs};
use crate::memory::Direct;
use crate::{Endpoint, Exit, Geometry, Rank};

/// The anonymous shared memory of one job, for threads that you start yourself.
///
/// ```
/// use mpb::{Geometry, Rank, hosted::Job};
///
/// let job = Job::new(Geometry::new(2))?;
/// let (first, second) = (job.join(Rank(0))?, job.join(Rank(1))?);
/// # Ok::<(), mpb::hosted::Error>(())
/// ```
#[derive(Debug)]
pub struct Job {
    #[cfg_attr(not(all(target_os = "linux", not(mpb_portable))), expect(dead_code))]
    pub(super) backing: Backing,
    geometry: Geometry,
    cpus: usize,
    pub(super) controls: Controls,
    mpbs: MappedMpbs,
    heap: Mapping,
    #[cfg(feature = "trace")]
    pub(super) tracing: Option<Tracing>,
}

impl Job {
    /// Makes the memory of a job. Its pages cost nothing until they are used.
    pub fn new(geometry: Geometry) -> Result<Job, Error> {
        Job::with_heap(geometry, 0)
    }

    /// Like [`new`](Job::new), with a [`heap`](Job::heap) of at least `heap_bytes`.
    #[doc(hidden)]
    pub fn with_heap(geometry: Geometry, heap_bytes: usize) -> Result<Job, Error> {
        Job::create(geometry, heap_bytes, Job::bytes(geometry, heap_bytes)?).map(|(job, _)| job)
    }

    fn create(
        geometry: Geometry,
        heap_bytes: usize,
        bytes: usize,
    ) -> Result<(Job, Mapping), Error> {
        let cpus = thread::available_parallelism().map_or(1, NonZero::get);
        let (backing, whole) = Backing::create(bytes, geometry, heap_bytes, cpus)
            .map_err(|cause| Error::Memory { bytes, cause })?;
        Ok((Job::on(&whole, backing, geometry, heap_bytes, cpus), whole))
    }

    /// How much memory such a job takes once every page of it is in use.
    #[doc(hidden)]
    pub fn bytes(geometry: Geometry, heap_bytes: usize) -> Result<usize, Error> {
        geometry.check()?;
        Ok(Parts::of(geometry, heap_bytes).heap.end)
    }

    /// The byte of a job's memory at which the MPBs start, for a [`Dump`](crate::inspect::Dump) of it.
    #[doc(hidden)]
    pub fn mpbs_offset(geometry: Geometry) -> usize {
        Parts::of(geometry, 0).mpbs.start
    }

    pub(super) fn on(
        whole: &Mapping,
        backing: Backing,
        geometry: Geometry,
        heap_bytes: usize,
        cpus: usize,
    ) -> Job {
        let parts = Parts::of(geometry, heap_bytes);
        let controls = Controls::new(whole.part(parts.controls));
        Job {
            backing,
            geometry,
            cpus,
            mpbs: MappedMpbs::new(whole.part(parts.mpbs), geometry, Arc::new(controls.clone())),
            controls,
            heap: whole.part(parts.heap),
            #[cfg(feature = "trace")]
            tracing: None,
        }
    }

    /// The geometry that the job was made with.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// How many CPUs the job's ranks share. A rank that is pinned cannot ask the system for that.
    #[doc(hidden)]
    pub fn cpus(&self) -> usize {
        self.cpus
    }

    /// Memory that all ranks share and mpb never touches. It starts on a page, as zeros.
    #[doc(hidden)]
    pub fn heap(&self) -> &[AtomicU32] {
        self.heap.words()
    }

    /// Becomes `rank`, and waits for the other ranks to attach.
    pub fn attach(&self, rank: Rank) -> Result<Endpoint<Hosted>, Error> {
        // A peer may take as long as it likes to get here: if it ends instead, it is marked.
        Ok(self.mpbs.clone().attach(self.claim(rank)?, self.geometry(), rank, Duration::MAX)?)
    }

    /// Becomes `rank`, and waits for nobody. See [`Endpoint::join`].
    pub fn join(&self, rank: Rank) -> Result<Endpoint<Hosted>, Error> {
        Ok(self.mpbs.clone().join(self.claim(rank)?, self.geometry(), rank)?)
    }

    fn claim(&self, rank: Rank) -> Result<Futex, Error> {
        let ranks = self.geometry().ranks();
        if rank.index() >= ranks {
            return Err(crate::Error::NoSuchRank { rank, ranks }.into());
        }
        let port = Futex::claim(self.controls.clone(), rank, self.cpus);
        #[cfg(feature = "trace")]
        let port = port.map(|mut port| {
            port.tracks = self.tracing.as_ref().map(|tracing| tracing.of(rank).clone());
            port
        });
        port.map_err(|process| Error::AlreadyAttached { rank, process })
    }

    /// Tells the other ranks that `rank` has ended, and wakes them.
    ///
    /// # Panics
    /// If the job has no such rank.
    #[doc(hidden)]
    pub fn mark(&self, rank: Rank, exit: Exit) {
        let control = self.controls.of(rank);
        self.controls.note_departure(rank);
        #[cfg(feature = "trace")]
        self.tracing.iter().for_each(|tracing| tracing.of(rank).end());
        crate::mark(&Direct::new(self.mpbs.clone()), self.geometry(), rank, &self.controls, exit);
        // A future of the rank itself may be waiting, and must learn that the rank has ended.
        crate::Port::ring(&self.controls, rank);
        // Only now that the others have been rung may a deadlock be looked for without this rank.
        control.set_ended(true);
    }

    /// The place of `rank` in the order in which ranks were dropped or marked; `None` while it is in
    /// the job. A rank's departure can fail its peers before its own process has ended, so this
    /// order, and not that of the processes' ends, says which failure came first.
    #[doc(hidden)]
    pub fn departure(&self, rank: Rank) -> Option<NonZero<u32>> {
        self.controls.of(rank).departure()
    }

    /// Starts to look out for a deadlock among the ranks that have not been marked.
    #[doc(hidden)]
    pub fn watch(&self) -> DeadlockWatch {
        DeadlockWatch::new(self.controls.clone(), self.mpbs.clone(), self.geometry)
    }
}

#[cfg(feature = "trace")]
impl Job {
    /// Like [`with_heap`](Job::with_heap), for ranks that each keep their latest `events`, rounded
    /// up to a power of two, in a [ring](Job::rings). With none, they only count.
    #[doc(hidden)]
    pub fn traced(geometry: Geometry, heap_bytes: usize, events: usize) -> Result<Job, Error> {
        let bytes = Job::traced_bytes(geometry, heap_bytes, events)?;
        let (job, whole) = Job::create(geometry, heap_bytes, bytes)?;
        job.with_rings(&whole, heap_bytes, events)
    }

    /// As [`bytes`](Job::bytes), for a job that is [`traced`](Job::traced).
    #[doc(hidden)]
    pub fn traced_bytes(
        geometry: Geometry,
        heap_bytes: usize,
        events: usize,
    ) -> Result<usize, Error> {
        Ok(Job::bytes(geometry, heap_bytes)?
            .saturating_add(Tracing::bytes(geometry.ranks(), events)))
    }

    pub(super) fn with_rings(
        self,
        whole: &Mapping,
        heap_bytes: usize,
        events: usize,
    ) -> Result<Job, Error> {
        let start = Job::bytes(self.geometry, heap_bytes)?;
        let rings = whole.part(start..Job::traced_bytes(self.geometry, heap_bytes, events)?);
        Ok(Job { tracing: Some(Tracing::new(&rings, self.geometry.ranks(), events)), ..self })
    }

    /// What the ranks have recorded: a ring for each of their threads. A rank whose program was built
    /// without the `trace` feature has none.
    #[doc(hidden)]
    pub fn rings(&self) -> std::vec::Vec<crate::trace::Ring<'_>> {
        self.tracing.iter().flat_map(Tracing::rings).collect()
    }
}

/// Where things lie in a job's memory. Each part starts on a page.
struct Parts {
    controls: Range<usize>,
    mpbs: Range<usize>,
    heap: Range<usize>,
}

impl Parts {
    /// Sizes saturate, and the system then refuses them.
    fn of(geometry: Geometry, heap_bytes: usize) -> Parts {
        let page_from =
            |offset: usize| offset.checked_next_multiple_of(page_size()).unwrap_or(usize::MAX);
        let after = |part: &Range<usize>, bytes| {
            let start = page_from(part.end);
            start..page_from(start.saturating_add(bytes))
        };
        let controls = 0..Controls::bytes(geometry.ranks());
        let mpbs = after(&controls, geometry.bytes());
        let heap = after(&mpbs, heap_bytes);
        Parts { controls, mpbs, heap }
    }
}
