//! Finding out that every rank of a job sleeps for good.

use core::fmt;
use std::vec::Vec;

use crate::Rank;
use crate::platform::os::{Controls, Stuck};

/// Looks at a job from outside. See [`Job::watch`](super::Job::watch).
#[derive(Debug)]
pub struct DeadlockWatch {
    controls: Controls,
    last_look: Option<Deadlock>,
}

impl DeadlockWatch {
    pub(super) fn new(controls: Controls) -> Self {
        DeadlockWatch { controls, last_look: None }
    }

    /// Reports a deadlock if, ever since the last call, every rank that is left has slept with no
    /// deadline and has not been rung. Only a rank that is awake rings, so none will ever wake.
    pub fn check(&mut self) -> Option<Deadlock> {
        let earlier = self.last_look.take();
        self.last_look = self.look();
        earlier.filter(|earlier| Some(earlier) == self.last_look.as_ref())
    }

    /// One look proves nothing, since it reads the ranks one after another.
    fn look(&self) -> Option<Deadlock> {
        let controls = self.controls.all();
        let live =
            Rank::all(controls.len()).zip(controls).filter(|(_, control)| !control.has_ended());
        let waits = live.map(|(rank, control)| Some((rank, control.stuck()?)));
        waits.collect::<Option<Vec<_>>>().filter(|waits| !waits.is_empty()).map(Deadlock)
    }
}

/// Who waits for whom, and in which call. It is displayed as a heading and a line for each rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deadlock(Vec<(Rank, Stuck)>);

impl fmt::Display for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("deadlock: every rank that is left waits, and none can go on")?;
        self.0.iter().try_for_each(|(rank, Stuck { call, peer, .. })| {
            write!(f, "\n  rank {rank} waits in {call} for {peer}")
        })
    }
}

impl core::error::Error for Deadlock {}
