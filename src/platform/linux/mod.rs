//! Linux as a platform: shared mappings, a futex doorbell, and the set-up of a rank's process.

mod child;
mod control;
mod doorbell;
mod futex;
mod linger;
mod locks;
mod mapping;
mod mask;
mod napping;
#[cfg(feature = "link")]
pub(crate) mod offload;
#[cfg(test)]
mod tests;
mod watcher;

pub(crate) use child::tie_to_launcher;
pub(crate) use control::{Controls, Stuck};
pub use futex::{Futex, in_call};
pub(crate) use locks::{Lock, Locks};
pub(crate) use mapping::{Mapping, MemoryFile};
pub use napping::Napping;

use rustix::time::{ClockId, clock_gettime};

use crate::Instant;

/// The monotonic clock, which is also the one that a futex's deadline is read on.
#[inline]
pub(crate) fn now() -> Instant {
    let time = clock_gettime(ClockId::Monotonic);
    Instant::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
