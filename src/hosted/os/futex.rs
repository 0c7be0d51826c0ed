//! The port of a rank that is a process or a thread.

use core::cell::Cell;
use core::hash::BuildHasher;
use core::num::NonZeroU64;
use core::sync::atomic::{AtomicBool, Ordering, compiler_fence};
use core::task::Waker;
use core::time::Duration;
use std::boxed::Box;
use std::hash::RandomState;
use std::sync::{Arc, LazyLock};
use std::{panic, process, thread};

use super::doorbell::{Doorbell, Listener};
use super::linger::Linger;
use super::mask::Mask;
use super::watcher::Watcher;
use super::yielding::System;
use super::{Controls, system};
use crate::trace::Event;
use crate::{Instant, Interruptible, Port, Rank, Wait};

/// How often a rank that sleeps beside a half looks whether that has been dropped.
const RECOUNT_CLONES: Duration = Duration::from_secs(1);

std::thread_local! {
    static OUTER_CALL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Runs `body`, and has a deadlock report and a timeline say `call` for any call within it.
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
    listener: Listener,
    linger: Linger,
    watcher: Option<Watcher>,
    #[cfg(feature = "trace")]
    pub(crate) tracks: Option<Arc<super::tracks::Tracks>>,
}

/// Keeps others from attaching as the same rank.
#[derive(Debug)]
struct Claim {
    controls: Controls,
    rank: Rank,
    mask: Mask,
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
            listener: Listener::new(&controls.of(rank).doorbell),
            linger: Linger::new(rank, controls.all().len(), cpus),
            watcher: None,
            #[cfg(feature = "trace")]
            tracks: None,
            claim: Arc::new(Claim { controls, rank, mask: Mask::default() }),
        })
    }
}

impl Clone for Futex {
    fn clone(&self) -> Self {
        let (claim, linger) = (self.claim.clone(), self.linger.clone());
        Futex {
            claim,
            linger,
            watcher: None,
            #[cfg(feature = "trace")]
            tracks: self.tracks.clone(),
            ..*self
        }
    }
}

impl Port for Futex {
    #[inline]
    fn now(&self) -> Instant {
        system::now()
    }

    #[inline]
    fn ring(&self, rank: Rank) {
        self.trace(Event::Doorbell(rank));
        self.claim.controls.ring(rank);
    }

    fn sleep(&mut self, wait: &Wait) {
        let control = self.claim.controls.of(self.claim.rank);
        if control.is_cancelled() && !thread::panicking() {
            panic::resume_unwind(Box::new("the job was cancelled"));
        }
        self.trace(Event::Sleep);
        self.trace(Event::Wait(wait.peer));
        let deadline = wait.deadline.filter(|deadline| deadline.as_nanos() != u64::MAX);
        let (listener, doorbell) = (&mut self.listener, &control.doorbell);
        // Every half, handle and handler holds a clone, so the last port is shared with nobody.
        if wait.shared && Arc::strong_count(&self.claim) > 1 {
            listener.nap(doorbell, deadline, Some(system::now() + RECOUNT_CLONES));
        } else if deadline.is_none() && !listener.may_miss_record(doorbell) {
            control.set_stuck(
                OUTER_CALL.get().unwrap_or(wait.call),
                wait.peer,
                listener.rings_seen,
            );
            listener.sleep(doorbell, None);
            control.clear_stuck();
        } else {
            listener.sleep(doorbell, deadline);
        }
        self.trace(Event::End);
    }

    #[inline]
    fn linger(&mut self, idle_polls: u32) -> bool {
        self.linger.pause(idle_polls, &self.claim.controls, &System)
    }

    #[inline]
    fn light_fence(&self) -> bool {
        compiler_fence(Ordering::SeqCst);
        true
    }

    /// Linux's `membarrier` would fence the senders, but it can fail, or succeed and do nothing.
    fn heavy_fence(&self) {
        self.claim.controls.of(self.claim.rank).doorbell.expect_late_record();
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        if let Some(watcher) = &mut self.watcher {
            return watcher.wake_on_ring(waker);
        }
        // A ring may have come before the watcher began to listen, so the caller must poll again.
        self.watcher = Watcher::start(self.claim.controls.clone(), self.claim.rank).ok();
        waker.wake_by_ref();
    }

    fn wake_at(&mut self, deadline: Instant) -> bool {
        self.watcher.as_mut().map(|watcher| watcher.wake_at(deadline)).is_some()
    }

    #[cfg(feature = "trace")]
    #[cfg_attr(for_speed, inline(always))]
    fn trace(&self, event: Event<'_>) {
        if let Some(tracks) = &self.tracks {
            tracks.record(self.claim.rank, event.within(|| OUTER_CALL.get()));
        }
    }

    #[cfg(feature = "trace")]
    #[inline]
    fn is_traced(&self) -> bool {
        self.tracks.is_some()
    }
}

/// A thread stands in for the interrupt, and a lock for the mask. The thread runs beside the code
/// that it stands in for interrupting, unless that code is masked.
#[expect(unsafe_code)]
// SAFETY: all clones share the one lock, and each process has a name of its own.
unsafe impl Interruptible for Futex {
    #[inline]
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        self.claim.mask.masked(section)
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        struct Stop<'s>(&'s AtomicBool, &'s Doorbell);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                // The ring orders it.
                self.0.store(true, Ordering::Relaxed);
                self.1.ring();
            }
        }
        let doorbell = &self.claim.controls.of(self.claim.rank).doorbell;
        let (is_over, mut listener) = (&AtomicBool::new(false), Listener::new(doorbell));
        let interrupts = move || {
            while !is_over.load(Ordering::Relaxed) {
                listener.sleep(doorbell, None);
                if !is_over.load(Ordering::Relaxed) {
                    self.masked(handler);
                }
            }
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().name("mpb interrupt".into());
            let thread = thread.spawn_scoped(scope, interrupts).expect("no thread for interrupts");
            let stop = Stop(is_over, doorbell);
            let result = body();
            drop(stop);
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
            result
        })
    }

    #[inline]
    fn may_sleep(&self) -> bool {
        true
    }

    /// A fork changes the id, and the random key tells equal ids in two namespaces apart.
    fn address_space(&self) -> Option<NonZeroU64> {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        NonZeroU64::new(KEY.hash_one(process::id()))
    }
}

/// The launcher's port, which only rings.
impl Port for Controls {
    fn now(&self) -> Instant {
        system::now()
    }

    #[inline]
    fn ring(&self, rank: Rank) {
        if let Some(control) = self.all().get(rank.index()) {
            control.doorbell.ring();
        }
    }
}
