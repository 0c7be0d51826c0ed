//! Futures on a simulated core.

use core::pin::pin;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};
use std::sync::Arc;
use std::task::Wake;

use super::Core;
use crate::{Port, Source, Wait};

struct IsWoken(AtomicBool);

impl Wake for IsWoken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Core {
    /// Runs `future` to its end. It is polled only when it has been woken, and the core sleeps in
    /// between, so a lost wake-up shows as a deadlock.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let is_woken = Arc::new(IsWoken(false.into()));
        let (waker, mut core, mut future) =
            (Waker::from(is_woken.clone()), self.clone(), pin!(future));
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            // Time passes, and the other ranks run, even beside a future that only yields.
            core.now();
            while !is_woken.0.swap(false, Relaxed) {
                core.sleep(&Wait::new("block_on", Source::Any));
            }
        }
    }
}
