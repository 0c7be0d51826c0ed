//! Lamport's bakery, which gives the cores their turns in order with loads and stores alone.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::cores::{Presence, Smp};
use super::kernel::Kernel;
use crate::Rank;
use crate::on_drop::OnDrop;

#[derive(Clone, Copy)]
pub(super) enum Lock {
    /// Held to stop the world.
    World,
    /// Held to come online, and while the world is stopped, so that no core arrives then.
    Arrival,
    /// Held for good. A core that panics cannot wait for `World`, whose holder waits for it to park.
    Panic,
}

/// The ticket of a core that is still choosing its own. It is ahead of all that are chosen.
const CHOOSING: u32 = 1;

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    /// Waits for `lock` for as long as `goes_on`, which pauses, says, and holds it until the result is dropped. The error is
    /// the core that was still ahead.
    pub(super) fn lock(
        &self,
        me: Rank,
        lock: Lock,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<impl Drop + use<'_, K, CORES>, Rank> {
        let ticket = move |core: Rank| &self.core(core).own.0.tickets[lock as usize];
        let turn = OnDrop(move || K::store(ticket(me), 0, Release));
        loop {
            K::store(ticket(me), CHOOSING, Relaxed);
            // Partner: the fence below, on a core that has chosen.
            K::fence(SeqCst);
            let tickets = Rank::all(self.count()).map(|core| K::load(ticket(core), Relaxed));
            // Tickets run out only if the queue never empties. A core then takes 0, until it has.
            let ours = tickets.fold(CHOOSING, u32::max).wrapping_add(1);
            K::store(ticket(me), ours, Relaxed);
            K::fence(SeqCst);
            for core in Rank::all(self.count()) {
                while let theirs @ 1.. = K::load(ticket(core), Relaxed)
                    && (ours == 0 || (theirs, core) < (ours, me))
                    // A core that is stopped never gives its ticket up.
                    && !self.is(core, Presence::Stopped)
                {
                    goes_on().then_some(()).ok_or(core)?;
                }
            }
            if ours != 0 {
                // Partner: the `Release` that ends a turn, or the fence before that core's next ticket.
                K::fence(Acquire);
                return Ok(turn);
            }
        }
    }
}
