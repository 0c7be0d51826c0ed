//! A port that tells of a wait that goes on too long.

use core::cell::Cell;
use core::num::NonZeroU64;
use core::task::Waker;
use core::time::Duration;

use mpb::ports::Polling;
use mpb::trace::{Event, Ring, Traced};
use mpb::{Instant, Interruptible, Port, Rank, Wait};

use crate::{arch, option};

/// The machine's port, which gives up on a test after `timeout=SECS` and logs what it waited for.
///
/// Attaching has its own timeout, so the watch begins with the first test.
/// With `doorbell=none` it rings nobody, and polls.
#[derive(Clone)]
pub struct Watched {
    halting: boot::Port,
    polling: Option<Polling<boot::Port>>,
    limit: Cell<Instant>,
    traced: Option<Traced<'static, boot::Port>>,
}

impl Watched {
    pub fn new(halting: boot::Port) -> Self {
        let polling = (option("doorbell") == Some("none")).then(|| Polling::new(halting.clone()));
        Watched { halting, polling, limit: Cell::new(Instant::from_nanos(u64::MAX)), traced: None }
    }

    /// Keeps this core's events in `ring`, if there is one.
    pub fn with_ring(self, ring: Option<Ring<'static>>) -> Self {
        Watched { traced: ring.map(|ring| Traced::new(self.halting.clone(), ring)), ..self }
    }

    /// How long one test may take.
    pub fn timeout() -> Duration {
        let secs = option("timeout").map(|secs| secs.parse().expect("the timeout is in seconds"));
        Duration::from_secs(secs.unwrap_or(60))
    }

    /// Allows the whole timeout again.
    pub fn start_test(&self) {
        self.give_up_in(Self::timeout());
    }

    pub fn give_up_in(&self, timeout: Duration) {
        self.limit.set(self.now() + timeout);
    }

    fn chosen(&mut self) -> &mut dyn Port {
        match (&mut self.polling, &mut self.traced) {
            (Some(polling), _) => polling,
            (None, Some(traced)) => traced,
            (None, None) => &mut self.halting,
        }
    }
}

// SAFETY: it stays on its core, where no interrupt handler touches the limit.
unsafe impl Sync for Watched {}

// SAFETY: all clones mask as the port inside does.
unsafe impl Interruptible for Watched {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        self.halting.masked(section)
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        self.halting.with_handler(handler, body)
    }

    fn address_space(&self) -> Option<NonZeroU64> {
        self.halting.address_space()
    }
}

impl Port for Watched {
    fn now(&self) -> Instant {
        self.halting.now()
    }

    fn ring(&self, rank: Rank) {
        if self.polling.is_none() {
            self.traced.as_ref().map_or(&self.halting as &dyn Port, |it| it).ring(rank);
        }
    }

    fn sleep(&mut self, wait: &Wait) {
        let (limit, mut bounded) = (self.limit.get(), *wait);
        bounded.deadline = Some(wait.deadline.map_or(limit, |deadline| deadline.min(limit)));
        self.chosen().sleep(&bounded);
        // It never polls again, or the alarm would cover up a lost wake-up.
        if self.now() >= limit {
            crate::info!("stuck in {}, waiting for {}", wait.call, wait.peer);
            arch::park();
        }
    }

    fn linger(&mut self, idle_polls: u32) -> bool {
        self.chosen().linger(idle_polls)
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        self.chosen().wake_on_ring(waker);
    }

    fn wake_at(&mut self, deadline: Instant) -> bool {
        self.chosen().wake_at(deadline)
    }

    fn is_home(&self) -> bool {
        self.halting.is_home()
    }

    fn trace(&self, event: Event<'_>) {
        if let Some(traced) = &self.traced {
            traced.trace(event);
        }
    }

    /// Always, so that a post-mortem is exact on every machine.
    fn is_traced(&self) -> bool {
        true
    }
}
