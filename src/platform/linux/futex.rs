//! The port of a rank that is a Linux process or thread.

use core::cell::Cell;
use core::task::Waker;
use std::boxed::Box;
use std::sync::Arc;
use std::{panic, thread};

use super::Controls;
use super::linger::Linger;
use super::watcher::Watcher;
use crate::{Instant, Port, Rank, Wait};

std::thread_local! {
    static OUTER_CALL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Runs `body`, and has a deadlock report say `call` for any wait within it.
///
/// A library on top of mpb uses this to speak of the call that its own user made.
#[inline]
pub fn in_call<T>(call: &'static str, body: impl FnOnce() -> T) -> T {
    struct Restore(Option<&'static str>);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            OUTER_CALL.set(self.0);
        }
    }
    let restore = Restore(OUTER_CALL.get());
    OUTER_CALL.set(restore.0.or(Some(call)));
    body()
}

/// The [`Port`] of a hosted rank, whose doorbell is a futex.
///
/// Clones share the doorbell, and each of them hears every ring.
#[derive(Debug)]
pub struct Futex {
    claim: Arc<Claim>,
    rings_seen: u32,
    linger: Linger,
    watcher: Option<Watcher>,
}

/// Keeps others from attaching as the same rank.
#[derive(Debug)]
struct Claim {
    controls: Controls,
    rank: Rank,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.controls.of(self.rank).release();
    }
}

impl Futex {
    /// The port of `rank` in a job that runs on `cpus`, or the id of the process that has it now.
    pub(crate) fn claim(controls: Controls, rank: Rank, cpus: usize) -> Result<Self, u32> {
        controls.of(rank).claim()?;
        Ok(Futex {
            rings_seen: controls.of(rank).doorbell.rings(),
            linger: Linger::new(cpus),
            watcher: None,
            claim: Arc::new(Claim { controls, rank }),
        })
    }
}

impl Clone for Futex {
    fn clone(&self) -> Self {
        let (claim, linger) = (self.claim.clone(), self.linger.clone());
        Futex { claim, rings_seen: self.rings_seen, linger, watcher: None }
    }
}

impl Port for Futex {
    #[inline]
    fn now(&self) -> Instant {
        super::now()
    }

    #[inline]
    fn ring(&self, rank: Rank) {
        self.claim.controls.ring(rank);
    }

    fn sleep(&mut self, wait: &Wait) {
        let control = self.claim.controls.of(self.claim.rank);
        if control.is_cancelled() && !thread::panicking() {
            panic::resume_unwind(Box::new("the job was cancelled"));
        }
        let deadline = wait.deadline.filter(|deadline| deadline.as_nanos() != u64::MAX);
        if deadline.is_none() && !wait.shared {
            control.set_stuck(OUTER_CALL.get().unwrap_or(wait.call), wait.peer, self.rings_seen);
            control.doorbell.wait(self.rings_seen, None);
            control.clear_stuck();
        } else {
            control.doorbell.wait(self.rings_seen, deadline);
        }
        self.rings_seen = control.doorbell.rings();
    }

    #[inline]
    fn linger(&mut self, idle_polls: u32) -> bool {
        self.linger.pause(idle_polls, &self.claim.controls)
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        if let Some(watcher) = &mut self.watcher {
            return watcher.wake_on_ring(waker);
        }
        // A ring may have come before the watcher began to listen, so the caller must poll again.
        self.watcher = Watcher::start(self.claim.controls.clone(), self.claim.rank).ok();
        waker.wake_by_ref();
    }
}

/// The launcher's port, which only rings.
impl Port for Controls {
    fn now(&self) -> Instant {
        super::now()
    }

    #[inline]
    fn ring(&self, rank: Rank) {
        if let Some(control) = self.all().get(rank.index()) {
            control.doorbell.ring();
        }
    }
}
