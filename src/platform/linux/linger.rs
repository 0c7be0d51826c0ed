//! What a hosted rank does between finding nothing and going to sleep.

use core::hint::spin_loop;
use std::thread::yield_now;

/// With a CPU to itself, a rank spins for about as long as a sleep and a wake-up would cost.
const SPINS: u32 = 2_000;
/// Yielding lets a peer on the same CPU run without the CPU going idle, which is dear to undo.
const YIELDS: u32 = 4;

#[derive(Clone, Debug)]
pub(super) struct Linger {
    spins: u32,
}

impl Linger {
    pub fn new(ranks: usize, cpus: usize) -> Self {
        Linger { spins: if ranks <= cpus { SPINS } else { 0 } }
    }

    /// See [`Port::linger`](crate::Port::linger).
    #[inline]
    pub fn pause(&mut self, idle_polls: u32) -> bool {
        if idle_polls < self.spins {
            spin_loop();
        } else if idle_polls < self.spins + YIELDS {
            yield_now();
        } else {
            return false;
        }
        true
    }
}
