//! A job's memory, as its launcher and its ranks hold it.

use core::num::NonZero;
use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::time::Duration;
use std::process::Command;
use std::sync::Arc;
use std::{io, thread};

use rustix::param::page_size;

use super::ticket::Ticket;
use super::{DeadlockWatch, Error, Hosted, MappedMpbs, Nodes};
use crate::memory::Direct;
use crate::platform::linux::{Controls, Futex, Mapping, MemoryFile, tie_to_launcher};
use crate::{Endpoint, Exit, Geometry, Rank};

/// The anonymous shared memory of one job.
///
/// A launcher makes it, [enlists](Job::enlist) a process for each rank, and [marks](Job::mark) each
/// rank that ends.
///
/// ```
/// use mpb::{Exit, Geometry, Rank, hosted::Job};
///
/// let job = Job::new(Geometry::new(1))?;
/// let mut command = std::process::Command::new("true");
/// job.enlist(Rank(0), &mut command);
/// let status = command.status()?;
/// job.mark(Rank(0), if status.success() { Exit::Left } else { Exit::Failed });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Job {
    file: Arc<MemoryFile>,
    ticket: Ticket,
    pub(super) controls: Controls,
    mpbs: MappedMpbs,
    heap: Mapping,
}

impl Job {
    /// Makes the memory of a job. Its pages cost nothing until they are used.
    pub fn new(geometry: Geometry) -> Result<Job, Error> {
        Job::with_heap(geometry, 0)
    }

    /// Like [`new`](Job::new), with a [`heap`](Job::heap) of at least `heap_bytes`.
    pub fn with_heap(geometry: Geometry, heap_bytes: usize) -> Result<Job, Error> {
        let bytes = Job::bytes(geometry, heap_bytes)?;
        let cpus = thread::available_parallelism().map_or(1, NonZero::get);
        let create = || {
            let file = MemoryFile::create(bytes)?;
            let (descriptor, inode) = file.address()?;
            Job::map(file, Ticket { descriptor, inode, geometry, heap_bytes, cpus })
        };
        create().map_err(|cause| Error::Memory { bytes, cause })
    }

    /// How much memory such a job takes once every page of it is in use.
    pub fn bytes(geometry: Geometry, heap_bytes: usize) -> Result<usize, Error> {
        geometry.check()?;
        Ok(Parts::of(geometry, heap_bytes).heap.end)
    }

    /// The job that this process was [enlisted](Job::enlist) in, if any, and its rank there.
    pub fn inherited() -> Result<Option<(Job, Rank)>, Error> {
        let Some((ticket, rank)) = Ticket::received()? else { return Ok(None) };
        let Ticket { descriptor, inode, geometry, heap_bytes, .. } = ticket;
        let bytes = Job::bytes(geometry, heap_bytes)?;
        let not_inherited = |cause| Error::NotInherited { descriptor, cause };
        let file = MemoryFile::inherit(descriptor, inode).map_err(not_inherited)?;
        // The file is now held by a new descriptor, which is the one that `enlist` would pass on.
        let (descriptor, _) = file.address().map_err(not_inherited)?;
        let job = Job::map(file, Ticket { descriptor, ..ticket });
        Ok(Some((job.map_err(|cause| Error::Memory { bytes, cause })?, rank)))
    }

    fn map(file: MemoryFile, ticket: Ticket) -> io::Result<Job> {
        let parts = Parts::of(ticket.geometry, ticket.heap_bytes);
        let whole = file.map(parts.heap.end)?;
        Ok(Job {
            file: Arc::new(file),
            ticket,
            controls: Controls::new(whole.part(parts.controls)),
            mpbs: MappedMpbs::supervised(whole.part(parts.mpbs), ticket.geometry),
            heap: whole.part(parts.heap),
        })
    }

    /// The geometry that the job was made with.
    pub fn geometry(&self) -> Geometry {
        self.ticket.geometry
    }

    /// Memory that all ranks share and mpb never touches. It starts on a page, as zeros.
    pub fn heap(&self) -> &[AtomicU32] {
        self.heap.words()
    }

    #[cfg(feature = "link")]
    pub(super) fn ringer(&self, rank: Rank) -> impl Fn() + Send + 'static {
        let controls = self.controls.clone();
        move || crate::Port::ring(&controls, rank)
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
        Futex::claim(self.controls.clone(), rank, self.ticket.cpus)
            .map_err(|process| Error::AlreadyAttached { rank, process })
    }

    /// Has the process of `command` become `rank` when it calls [`attach`](super::attach).
    /// For a rank that has been marked, that is a restart.
    ///
    /// The process is killed when the thread that spawned it ends.
    ///
    /// # Panics
    /// If the job has no such rank.
    pub fn enlist(&self, rank: Rank, command: &mut Command) {
        self.controls.of(rank).set_ended(false);
        Nodes::forget(command);
        self.ticket.give(command, rank);
        tie_to_launcher(command, self.file.clone());
    }

    /// Tells the other ranks that `rank` has ended, and wakes them.
    ///
    /// # Panics
    /// If the job has no such rank.
    pub fn mark(&self, rank: Rank, exit: Exit) {
        let control = self.controls.of(rank);
        crate::mark(&Direct::new(self.mpbs.clone()), self.geometry(), rank, &self.controls, exit);
        // Only now that the others have been rung may a deadlock be looked for without this rank.
        control.set_ended(true);
    }

    /// Starts to look out for a deadlock among the ranks that have not been marked.
    pub fn watch(&self) -> DeadlockWatch {
        DeadlockWatch::new(self.controls.clone())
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
