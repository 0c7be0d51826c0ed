//! Finding out that every rank of a job sleeps for good.

use core::fmt;
use std::collections::BTreeSet;
use std::vec::Vec;

use super::MappedMpbs;
use super::os::{Controls, Silence, Stuck};
#[cfg(all(target_os = "linux", not(mpb_portable)))]
use super::sleepers::endless_sleeps;
use crate::inspect::PostMortem;
use crate::inspect::deadlock::{Diagnosis, Waiter};
use crate::memory::Direct;
use crate::{Geometry, Rank, Source};

/// Looks at a job from outside. See [`Job::watch`](super::Job::watch).
#[derive(Debug)]
pub struct DeadlockWatch {
    controls: Controls,
    mpbs: MappedMpbs,
    geometry: Geometry,
    last_look: Option<Look>,
}

/// The sleep of each rank that is left.
#[derive(Debug, PartialEq, Eq)]
struct Look {
    /// A rank whose sleep another thread might end does not say that it is stuck.
    ranks: Vec<(Rank, Option<Stuck>)>,
    /// If there are such ranks: all doorbells, and the sleeps of the threads of those ranks' processes.
    doorbells: Vec<(u32, Silence)>,
    threads: Vec<(u32, u64)>,
}

/// Other systems do not say what a process's threads wait for.
#[cfg(not(all(target_os = "linux", not(mpb_portable))))]
fn endless_sleeps(_: u32, _: &Controls) -> Option<Vec<(u32, u64)>> {
    None
}

impl DeadlockWatch {
    pub(super) fn new(controls: Controls, mpbs: MappedMpbs, geometry: Geometry) -> Self {
        DeadlockWatch { controls, mpbs, geometry, last_look: None }
    }

    /// Reports a deadlock if, ever since the last call, every rank that is left has slept with no
    /// deadline and has not been rung. Only a rank that is awake rings, so none will ever wake.
    ///
    /// A rank that sleeps in a router, a half or an executor counts only on Linux, and only if every
    /// other thread of its process has slept as long, on a doorbell or a futex with no deadline.
    pub fn check(&mut self) -> Option<Deadlock> {
        let earlier = self.last_look.take();
        self.last_look = self.look();
        let look = earlier.filter(|earlier| Some(earlier) == self.last_look.as_ref())?;
        let waiters = look.ranks.into_iter().map(|(rank, stuck)| match stuck {
            Some(Stuck { call, peer, .. }) => Waiter { rank, call, peer },
            None => Waiter { rank, call: "tasks or threads".into(), peer: Source::Any },
        });
        let post_mortem = PostMortem::new(Direct::new(self.mpbs.clone()), self.geometry);
        let post_mortem = post_mortem.expect("the job was made with this geometry");
        Some(Deadlock(Diagnosis::new(waiters).with_unread(&post_mortem)))
    }

    /// One look proves nothing, since it reads the ranks one after another.
    fn look(&self) -> Option<Look> {
        let ranks = Vec::from_iter(self.live().map(|rank| (rank, self.controls.of(rank).stuck())));
        let unsure = ranks.iter().filter(|(_, stuck)| stuck.is_none());
        let processes = unsure.map(|&(rank, _)| self.sleeping_process(rank));
        let processes = processes.collect::<Option<BTreeSet<_>>>()?;
        let silences = || self.controls.all().iter().map(|it| it.silence()).collect::<Option<_>>();
        let (mut doorbells, mut threads) = (Vec::new(), Vec::new());
        if !processes.is_empty() {
            doorbells = silences()?;
            for process in processes {
                threads.extend(endless_sleeps(process, &self.controls)?);
            }
            silences().filter(|after| *after == doorbells)?;
        }
        (!ranks.is_empty()).then_some(Look { ranks, doorbells, threads })
    }

    /// Whether each rank that is left sleeps with no deadline, though another thread may yet wake it.
    pub(super) fn is_suspect(&self) -> bool {
        self.live().all(|rank| self.sleeping_process(rank).is_some())
    }

    fn live(&self) -> impl Iterator<Item = Rank> {
        Rank::all(self.geometry.ranks()).filter(|&rank| !self.controls.of(rank).has_ended())
    }

    /// The process of `rank`, if threads sleep on its doorbell, and none has a deadline.
    fn sleeping_process(&self, rank: Rank) -> Option<u32> {
        let (process, silence) = self.controls.of(rank).silence()?;
        silence.is_awaited().then_some(process)
    }
}

/// Who waits for whom, and in which call. It is displayed as a heading, the cycles, the likely causes,
/// and a line for each thing that ranks wait for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deadlock(Diagnosis);

impl fmt::Display for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl core::error::Error for Deadlock {}
