//! What a hosted rank does between finding nothing and going to sleep.

use core::hint::spin_loop;
use std::thread::yield_now;

use super::Controls;

/// With a CPU to itself, a rank spins for about as long as a sleep and a wake-up would cost.
const SPINS: u32 = 2_000;
/// An answer that comes at once comes within so many polls, and a pause would only delay it.
const EAGER_POLLS: u32 = 8;
/// Where ranks outnumber CPUs, one that spins looks this often whether another needs its CPU.
const SPINS_PER_LOOK: u32 = 32;
/// Yielding lets a peer on the same CPU run without the CPU going idle, which is dear to undo.
const YIELDS: u32 = 4;

#[derive(Clone, Debug)]
pub(super) struct Linger {
    cpus: usize,
    /// Whether, at the last look, there was a CPU for each rank that was awake.
    has_room: bool,
    yields: u32,
}

impl Linger {
    pub fn new(cpus: usize) -> Self {
        Linger { cpus, has_room: false, yields: 0 }
    }

    /// See [`Port::linger`](crate::Port::linger).
    #[inline]
    pub fn pause(&mut self, idle_polls: u32, job: &Controls) -> bool {
        if idle_polls == 0 {
            self.yields = 0;
        }
        if !self.has_room || idle_polls % SPINS_PER_LOOK == SPINS_PER_LOOK - 1 {
            return self.look_around(idle_polls, job);
        }
        // The first pause leaves the peer time to write the line that is being polled.
        if !(1..EAGER_POLLS).contains(&idle_polls) {
            spin_loop();
        }
        true
    }

    fn look_around(&mut self, idle_polls: u32, job: &Controls) -> bool {
        let is_crowded = job.all().len() > self.cpus;
        self.has_room = idle_polls < SPINS && (!is_crowded || job.awake().nth(self.cpus).is_none());
        self.yields += u32::from(!self.has_room);
        if self.yields > YIELDS {
            return false;
        }
        if is_crowded || !self.has_room {
            yield_now();
        }
        true
    }
}
