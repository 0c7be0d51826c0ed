//! Finding out that every rank of a job sleeps for good.

use core::fmt;
use std::vec::Vec;

use super::MappedMpbs;
use crate::inspect::PostMortem;
use crate::inspect::deadlock::{Diagnosis, Waiter};
use crate::memory::Direct;
use crate::platform::os::{Controls, Stuck};
use crate::{Geometry, Rank};

/// Looks at a job from outside. See [`Job::watch`](super::Job::watch).
#[derive(Debug)]
pub struct DeadlockWatch {
    controls: Controls,
    mpbs: MappedMpbs,
    geometry: Geometry,
    last_look: Option<Vec<(Rank, Stuck)>>,
}

impl DeadlockWatch {
    pub(super) fn new(controls: Controls, mpbs: MappedMpbs, geometry: Geometry) -> Self {
        DeadlockWatch { controls, mpbs, geometry, last_look: None }
    }

    /// Reports a deadlock if, ever since the last call, every rank that is left has slept with no
    /// deadline and has not been rung. Only a rank that is awake rings, so none will ever wake.
    pub fn check(&mut self) -> Option<Deadlock> {
        let earlier = self.last_look.take();
        self.last_look = self.look();
        let waits = earlier.filter(|earlier| Some(earlier) == self.last_look.as_ref())?;
        let waiters =
            waits.into_iter().map(|(rank, Stuck { call, peer, .. })| Waiter { rank, call, peer });
        let post_mortem = PostMortem::new(Direct::new(self.mpbs.clone()), self.geometry);
        let post_mortem = post_mortem.expect("the job was made with this geometry");
        Some(Deadlock(Diagnosis::new(waiters).with_unread(&post_mortem)))
    }

    /// One look proves nothing, since it reads the ranks one after another.
    fn look(&self) -> Option<Vec<(Rank, Stuck)>> {
        let controls = self.controls.all();
        let live =
            Rank::all(controls.len()).zip(controls).filter(|(_, control)| !control.has_ended());
        let waits = live.map(|(rank, control)| Some((rank, control.stuck()?)));
        waits.collect::<Option<Vec<_>>>().filter(|waits| !waits.is_empty())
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
