//! What to run, and the memory to run it in.

use std::ffi::OsString;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use mpb::hosted::Job;
use mpb::trace::Ring;
use mpb::{Geometry, Rank};

use crate::{Recording, memory};

/// A job to run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The number of ranks and the layout of their memory.
    pub geometry: Geometry,
    /// What each rank runs. A bare name is looked up in `PATH`.
    pub program: OsString,
    /// What it is given.
    pub arguments: Vec<OsString>,
    /// The variables that it gets besides the launcher's own.
    pub environment: Vec<(OsString, OsString)>,
    /// What the launcher calls its first rank, in a job that is one node of several.
    pub first_rank: Rank,
    /// When to end a job that is still running.
    pub timeout: Option<Duration>,
    /// Whether the other ranks go on when one fails.
    pub keep_going: bool,
    /// How many times each rank is started again after failing.
    pub restarts: u32,
    /// Whether each line of output begins with its rank.
    pub prefix: bool,
    /// Whether the ranks' bytes are passed on in the order written, rather than in whole lines. They
    /// then have no prefix.
    pub in_order: bool,
    /// Whether each rank gets a CPU of its own, if there are enough.
    pub pin: bool,
    /// The size of the job's [heap](Job::heap).
    pub heap_bytes: usize,
    /// The least stack limit that the ranks get, as far as the hard limit allows.
    pub stack_bytes: u64,
    /// Its timeline and statistics.
    pub recording: Recording,
    /// What carries the ranks' messages in place of the job's own MPBs.
    pub simulator: Option<Arc<dyn Simulator>>,
}

/// Runs beside the ranks, and makes their calls for them.
pub trait Simulator: Debug + Send + Sync + RefUnwindSafe {
    /// Tells the process of `command` how to reach it as `rank`.
    fn enlist(&self, rank: Rank, command: &mut Command);

    /// Why it has stopped, if the ranks cannot go on.
    fn failure(&self) -> Option<String>;

    /// Comes when all ranks have ended. Gives `report` what they recorded.
    fn finish(&self, report: &mut dyn FnMut(&[Ring<'_>]));
}

impl Launch {
    /// Runs `program` as `mpbrun` does when it is given no flags.
    pub fn new(geometry: Geometry, program: impl Into<OsString>) -> Self {
        Launch {
            geometry,
            program: program.into(),
            arguments: Vec::new(),
            environment: Vec::new(),
            first_rank: Rank(0),
            timeout: None,
            keep_going: false,
            restarts: 0,
            prefix: false,
            in_order: false,
            pin: true,
            heap_bytes: 0,
            stack_bytes: 0,
            recording: Recording::default(),
            simulator: None,
        }
    }

    /// The number by which the user knows one of this node's ranks.
    pub(crate) fn in_job(&self, rank: Rank) -> Rank {
        Rank(self.first_rank.0 + rank.0)
    }

    /// Refuses a job that would run out of memory if it came to use all of its pages.
    pub(crate) fn create_job(&self) -> anyhow::Result<Job> {
        let (geometry, heap) = (self.geometry, self.heap_bytes);
        let events = self.recording.events(geometry.ranks()).filter(|_| self.simulator.is_none());
        let bytes = events
            .map_or(Job::bytes(geometry, heap), |it| Job::traced_bytes(geometry, heap, it))?;
        let available = memory::available();
        ensure!(
            bytes as u64 <= available,
            "cannot get the {bytes} bytes of shared memory that the job needs: {available} are available"
        );
        Ok(events
            .map_or_else(|| Job::with_heap(geometry, heap), |it| Job::traced(geometry, heap, it))?)
    }
}
