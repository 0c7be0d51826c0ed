//! The seam through which a core tells time, sleeps and is woken.

use core::ops::Add;
use core::task::Waker;
use core::time::Duration;

use super::event::Event;
use crate::{Rank, Source};

/// What a kernel supplies: a clock and, if it can, a doorbell.
///
/// Only [`now`](Port::now) is required; the defaults make a port that spins.
///
/// ```
/// # fn cycles() -> u64 { 0 }
/// struct Spinning;
///
/// impl mpb::Port for Spinning {
///     fn now(&self) -> mpb::Instant {
///         mpb::Instant::from_nanos(cycles() / 2)
///     }
/// }
/// ```
pub trait Port {
    /// The time on a clock that never goes back, and that advances while interrupts are masked. It is
    /// read only for deadlines.
    fn now(&self) -> Instant;

    /// Rings the doorbell of `rank`, which may be this one.
    ///
    /// The woken core must see every store that came before this call.
    fn ring(&self, rank: Rank) {
        let _ = rank;
    }

    /// Sleeps until this rank's doorbell rings or `wait.deadline` passes.
    ///
    /// The doorbell must latch: if it rang since the last call returned, this one returns at once.
    /// Each clone of a port has a latch of its own. Returning early for no reason is always allowed.
    ///
    /// It must not unmask interrupts that its caller has masked. A port that cannot sleep with them
    /// masked returns at once, and the wait then spins.
    fn sleep(&mut self, wait: &Wait) {
        let _ = wait;
        core::hint::spin_loop();
    }

    /// Called after the `idle_polls`th poll in a row that found nothing, counting from 0.
    /// Pauses for a moment and returns `true` to poll again, or returns `false` to sleep.
    fn linger(&mut self, idle_polls: u32) -> bool {
        core::hint::spin_loop();
        idle_polls < 64
    }

    /// Has `waker` woken when this rank's doorbell next rings, in place of any earlier waker.
    /// It must not displace the waker of a clone, unless it wakes that.
    ///
    /// The default wakes it at once, which makes futures poll.
    fn wake_on_ring(&mut self, waker: &Waker) {
        waker.wake_by_ref();
    }

    /// Comes after [`wake_on_ring`](Port::wake_on_ring), and has that waker woken at `deadline` if no
    /// ring comes first. Says whether it will be. The default cannot, so a future with a deadline polls.
    fn wake_at(&mut self, deadline: Instant) -> bool {
        let _ = deadline;
        false
    }

    /// Whether the caller is on this port's own core. The default cannot tell, and takes that on trust.
    ///
    /// On any other, [calls](crate::calls), inboxes and routers give [`Error::WrongCore`](crate::Error::WrongCore).
    #[inline]
    fn is_home(&self) -> bool {
        true
    }

    /// The cheap half of an asymmetric fence. Says whether this port has one; the answer never changes.
    ///
    /// If it has, a rank that streams to a busy peer calls this after each message, in place of a
    /// full fence. It must keep the compiler from moving accesses across it.
    #[inline]
    fn light_fence(&self) -> bool {
        false
    }

    /// The other half. A rank that was busy calls it once before it sleeps, as a peer's last record
    /// may not be visible yet, and will bring no ring.
    ///
    /// It either acts as a full fence on every rank whose port has a
    /// [`light_fence`](Port::light_fence), or has this rank's doorbell ring by a timer once that
    /// record is visible. A port whose sleeps all end by themselves need do nothing.
    fn heavy_fence(&self) {}

    /// Hears what this rank does, also from interrupt handlers. The default leaves no code behind.
    /// [`Traced`](crate::trace::Traced) is a port that keeps the events.
    #[inline]
    fn trace(&self, event: Event<'_>) {
        let _ = event;
    }

    /// Whether [`trace`](Port::trace) does anything. If so, even a build for size spends the code to
    /// publish how far it has read, for a [post-mortem](crate::inspect).
    #[inline]
    fn is_traced(&self) -> bool {
        false
    }
}

/// Why a rank goes to sleep, and for how long at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Wait {
    /// The call that waits, such as `"recv"`.
    pub call: &'static str,
    /// Whom it waits for.
    pub peer: Source,
    /// When it gives up.
    pub deadline: Option<Instant>,
    /// Whether another thread or an interrupt handler may use the endpoint meanwhile, so that this
    /// sleep does not mean that the rank is stuck.
    pub shared: bool,
    /// Whether the sleeper polls nothing until a waker is woken, as an executor does. If the mask keeps
    /// the doorbell's handler from waking the port's wakers, the sleep wakes them itself.
    pub needs_waker: bool,
}

impl Wait {
    /// A wait with no deadline, for one who calls [`Port::sleep`] itself, as an executor does.
    pub const fn new(call: &'static str, peer: Source) -> Self {
        Wait { call, peer, deadline: None, shared: false, needs_waker: true }
    }

    /// This wait, over by `end` at the latest.
    pub(crate) fn ending_by(self, end: Instant) -> Self {
        Wait { deadline: Some(self.deadline.map_or(end, |deadline| deadline.min(end))), ..self }
    }
}

/// A reading of a [`Port`]'s clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The instant `nanos` after the clock's zero.
    pub const fn from_nanos(nanos: u64) -> Self {
        Instant(nanos)
    }

    /// Nanoseconds since the clock's zero.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this instant, or zero if `earlier` is the later one.
    pub const fn since(self, earlier: Instant) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// Saturates, so that `Duration::MAX` means never.
impl Add<Duration> for Instant {
    type Output = Instant;

    #[inline]
    fn add(self, duration: Duration) -> Instant {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Instant(self.0.saturating_add(nanos))
    }
}
