//! Cores that come and go.

use core::sync::atomic::Ordering::{Release, SeqCst};

use super::cores::{Presence, Smp};
use super::error::Error;
use super::kernel::Kernel;
use super::lock::Lock;
use crate::{Rank, RankSet};

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    /// Has calls and kicks reach this core from now on. It waits while the world is stopped, and then sends
    /// this core an IPI, for whatever has waited for it. So install the handler first.
    ///
    /// This core then sees all that was written before any call that passed it over. Flush its TLB afterwards.
    pub fn online(&self) -> Result<(), Error> {
        self.pinned(|me, result| {
            if self.is(me, Presence::Online) {
                return;
            } else if self.is_in_closure(me) {
                return *result = Err(Error::InClosure);
            }
            let _turn =
                self.lock(me, Lock::Arrival, &mut || (self.heed_stop(me), K::relax(), true).2);
            self.set_presence(me, Presence::Online);
            // Partner: the fence of a core that has found this one offline.
            K::fence(SeqCst);
            self.heed_stop(me);
            self.notify(me);
        })
    }

    /// Keeps other cores' closures from starting on the calling core until it is [online](Self::online) again. It
    /// never waits: each caller withdraws its own call. An IPI that was on its way may still come.
    pub fn offline(&self) -> Result<(), Error> {
        self.pinned(|me, _| self.set_presence(me, Presence::Offline))
    }

    /// The cores that are online.
    pub fn online_cores(&self) -> RankSet {
        Rank::all(self.count()).filter(|&core| self.is(core, Presence::Online)).collect()
    }

    pub(super) fn set_presence(&self, me: Rank, presence: Presence) {
        // Partner: the `Acquire` fence of a core that passes this one over, or has stopped it.
        K::store(&self.core(me).presence.0, presence as u32, Release);
    }
}
