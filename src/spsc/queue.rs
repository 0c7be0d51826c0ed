//! A queue, and how it is split into its ends.
#![expect(unsafe_code)]

use core::fmt;
use core::sync::atomic::AtomicU8;

use super::doorbell::{Doorbell, Polling};
use super::receiver::Receiver;
use super::sender::Sender;
use super::typed::{Storage, Typed};

const SENDER: u8 = 1 << 0;
const RECEIVER: u8 = 1 << 1;

/// Room for exactly `N` items, from 1 to 2²⁴. A new one is all zeros, so it takes no space in an image.
///
/// Its cores must share one address space, with coherent caches or none.
pub struct Queue<T, const N: usize> {
    storage: Storage<T, N>,
    /// The ends that have been given out, and above those bits, whether they notify.
    taken: AtomicU8,
}

/// The two ends of a [`Queue`].
pub type Ends<'q, T, const N: usize, D = Polling> = (Sender<'q, T, N, D>, Receiver<'q, T, N, D>);

impl<T, const N: usize> Queue<T, N> {
    /// An empty queue.
    pub const fn new() -> Self {
        const { assert!(N >= 1 && N <= 1 << 24, "a queue holds from 1 to 16,777,216 items") };
        Queue { storage: Storage::new(), taken: AtomicU8::new(0) }
    }

    /// Gives the two ends, with the queue empty.
    pub fn split(&mut self) -> Ends<'_, T, N> {
        self.split_with(Polling, Polling)
    }

    /// As [`split`](Self::split), with a doorbell for each end.
    pub fn split_with<D: Doorbell>(&mut self, sender: D, receiver: D) -> Ends<'_, T, N, D> {
        if core::mem::replace(self.taken.get_mut(), SENDER | RECEIVER) != 0 {
            self.storage.clear();
        }
        // SAFETY: the borrow shows that no other ends exist, and the ring is all zeros.
        unsafe { (Sender::new(self.ring(sender)), Receiver::new(self.ring(receiver))) }
    }

    fn ring<D>(&self, doorbell: D) -> Typed<'_, T, N, D> {
        Typed { storage: &self.storage, doorbell }
    }
}

/// The ends can be taken from the `static` itself where the target has atomic read-modify-write.
#[cfg(target_has_atomic = "8")]
impl<T, const N: usize> Queue<T, N> {
    /// Gives the two ends, unless one has ever been given out.
    pub fn try_split(&self) -> Option<Ends<'_, T, N>> {
        // SAFETY: nobody else has had an end.
        self.take::<Polling>(SENDER | RECEIVER).then(|| unsafe {
            (Sender::new(self.ring(Polling)), Receiver::new(self.ring(Polling)))
        })
    }

    /// Gives the sender alone, so that each core can take its own end, in any order. `None` if it has
    /// ever been given out, or if only one of the two ends would be [`Polling`].
    pub fn try_sender<D: Doorbell>(&self, doorbell: D) -> Option<Sender<'_, T, N, D>> {
        // SAFETY: nobody else has had this end.
        self.take::<D>(SENDER).then(|| unsafe { Sender::new(self.ring(doorbell)) })
    }

    /// As [`try_sender`](Self::try_sender), for the receiver.
    pub fn try_receiver<D: Doorbell>(&self, doorbell: D) -> Option<Receiver<'_, T, N, D>> {
        // SAFETY: as in `try_sender`.
        self.take::<D>(RECEIVER).then(|| unsafe { Receiver::new(self.ring(doorbell)) })
    }

    /// An end that sleeps would never be woken by one that polls, so the second must match the first.
    fn take<D: Doorbell>(&self, ends: u8) -> bool {
        use core::sync::atomic::Ordering::Relaxed;
        let kind = u8::from(D::SLEEPS) << 2;
        let is_free = |taken| taken == 0 || taken == (SENDER | RECEIVER) & !ends | kind;
        self.taken
            .try_update(Relaxed, Relaxed, |it| is_free(it).then_some(it | ends | kind))
            .is_ok()
    }
}

impl<T, const N: usize> Default for Queue<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for Queue<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("capacity", &N).finish_non_exhaustive()
    }
}
