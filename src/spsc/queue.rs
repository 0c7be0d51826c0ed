//! A queue, and how it is split into its ends.
#![expect(unsafe_code)]

use core::fmt;
use core::sync::atomic::AtomicBool;

use super::doorbell::{Doorbell, Notifying, Polling};
use super::receiver::Receiver;
use super::sender::Sender;
use super::typed::{Storage, Typed};
use crate::{Port, Rank};

/// Room for exactly `N` items, from 1 to 2²⁴. A new one is all zeros, so it takes no space in an image.
///
/// Its cores must share one address space, with coherent caches or none.
pub struct Queue<T, const N: usize> {
    storage: Storage<T, N>,
    is_split: AtomicBool,
}

/// The two ends of a [`Queue`].
pub type Ends<'q, T, const N: usize, D = Polling> = (Sender<'q, T, N, D>, Receiver<'q, T, N, D>);

impl<T, const N: usize> Queue<T, N> {
    /// An empty queue.
    pub const fn new() -> Self {
        const { assert!(N >= 1 && N <= 1 << 24, "a queue holds from 1 to 16,777,216 items") };
        Queue { storage: Storage::new(), is_split: AtomicBool::new(false) }
    }

    /// Gives the two ends, with the queue empty.
    pub fn split(&mut self) -> Ends<'_, T, N> {
        self.clear();
        // SAFETY: the borrow shows that no other ends exist.
        unsafe { self.ends(Polling, Polling) }
    }

    /// As [`split`](Self::split), for ends that can also wait. Each gets the rank of the core that it
    /// will run on, and a port for that core.
    pub fn split_with<P: Port>(
        &mut self,
        sender: (Rank, P),
        receiver: (Rank, P),
    ) -> Ends<'_, T, N, Notifying<P>> {
        self.clear();
        let (sender, receiver) = doorbells(sender, receiver);
        // SAFETY: as in `split`.
        unsafe { self.ends(sender, receiver) }
    }

    /// As [`split`](Self::split), from the `static` itself. Only the first call succeeds.
    #[cfg(target_has_atomic = "8")]
    pub fn try_split(&self) -> Option<Ends<'_, T, N>> {
        // SAFETY: the queue has never been split.
        (!self.is_split.swap(true, core::sync::atomic::Ordering::Relaxed))
            .then(|| unsafe { self.ends(Polling, Polling) })
    }

    /// As [`split_with`](Self::split_with), from the `static` itself. Only the first call succeeds.
    #[cfg(target_has_atomic = "8")]
    pub fn try_split_with<P: Port>(
        &self,
        sender: (Rank, P),
        receiver: (Rank, P),
    ) -> Option<Ends<'_, T, N, Notifying<P>>> {
        let (sender, receiver) = doorbells(sender, receiver);
        // SAFETY: as in `try_split`.
        (!self.is_split.swap(true, core::sync::atomic::Ordering::Relaxed))
            .then(|| unsafe { self.ends(sender, receiver) })
    }

    fn clear(&mut self) {
        if core::mem::replace(self.is_split.get_mut(), true) {
            self.storage.clear();
        }
    }

    /// # Safety
    ///
    /// The queue has no other ends, and is new or cleared.
    unsafe fn ends<D: Doorbell>(&self, sender: D, receiver: D) -> Ends<'_, T, N, D> {
        let start = self.storage.open();
        let end = |doorbell| Typed { storage: &self.storage, doorbell };
        // SAFETY: the caller's promise.
        unsafe { (Sender::new(end(sender), start), Receiver::new(end(receiver), start)) }
    }
}

fn doorbells<P>(sender: (Rank, P), receiver: (Rank, P)) -> (Notifying<P>, Notifying<P>) {
    (Notifying { port: sender.1, peer: receiver.0 }, Notifying { port: receiver.1, peer: sender.0 })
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
