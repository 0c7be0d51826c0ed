//! Stopping the other cores: for a while, or for good.
//!
//! To stop the world is a call whose closure waits in two phases. In the first, a core still serves what may
//! run anywhere, since a masked core that has yet to arrive may be waiting for just that. Once all have
//! arrived, each parks.

use core::fmt;
use core::marker::PhantomData;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::time::Duration;

use super::call::{Call, Miss};
use super::caller::Caller;
use super::cores::{Presence, Smp, name};
use super::error::Error;
use super::kernel::Kernel;
use super::lock::Lock;
use super::mailbox::DEFAULT;
use crate::on_drop::OnDrop;
use crate::ports::doorbell_barrier;
use crate::rank_set::Targets;
use crate::{Rank, RankSet};

/// The leader's phases, which are also how far each other core has followed it.
const RUNNING: u32 = 0;
const GATHERED: u32 = 1;
const PARKED: u32 = 2;

/// How often a kernel with no clock looks whether the other cores have stopped.
const LOOKS: u32 = 1 << 24;

/// A core's hold on a stop of the world. See [`Smp::stop_the_world_in`].
pub struct Parked<'p, K> {
    phase: &'p AtomicU32,
    progress: &'p AtomicU32,
    stays_on_its_core: PhantomData<*const K>,
}

impl<K: Kernel> Parked<'_, K> {
    /// Says that this core is parked, and spins until the world goes on. In an optimised build it calls nothing
    /// but [`Kernel::relax`], so it runs from wherever its caller lies.
    #[inline(always)]
    pub fn wait(&self) {
        // Partner: the `Acquire` fence in `lead`.
        K::store(self.progress, PARKED, Release);
        // Partner: the `Release` with which the leader ends the stop.
        while K::load(self.phase, Acquire) != RUNNING {
            K::relax();
        }
    }
}

impl<K> fmt::Debug for Parked<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Parked")
    }
}

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    /// Runs `closure` here while each other core that is online is parked, all with interrupts masked.
    ///
    /// It works as [`call`](Self::call) does, so a core parks only where it could take an interrupt. Cores that try
    /// this at once take turns. After an error, `closure` has not run, unless a core has
    /// [panicked](Error::Panicked) as it went on.
    pub fn stop_the_world<R>(&self, closure: impl FnOnce() -> R) -> Result<R, Error> {
        self.caller().stop_the_world(closure)
    }

    /// As [`stop_the_world`](Self::stop_the_world), with each other core in `park`, which calls
    /// [`Parked::wait`]. So that function may lie in RAM, or end with an instruction barrier.
    pub fn stop_the_world_in<R>(
        &self,
        park: impl Fn(&Parked<'_, K>) + Sync,
        closure: impl FnOnce() -> R,
    ) -> Result<R, Error> {
        self.caller().stop_the_world_in(park, closure)
    }

    /// The call for a panic handler. Stops each other core for good, by [NMI](Kernel::send_nmi) if the kernel has
    /// one. Those that have not stopped after `timeout` are the error's `late`. A kernel with no clock looks 16
    /// million times instead. It leaves offline cores alone. A core in a [`park`](Self::stop_the_world_in) function
    /// counts as stopped, and stops when that function returns.
    ///
    /// It may be called anywhere, and runs no closure. If several cores call it at once, it returns on only one. Do
    /// not go back to a call that it interrupted: that call would wait for ever for any closure that a stopped core
    /// had begun.
    pub fn stop_others(&self, timeout: Duration) -> Result<(), Error> {
        self.pinned(|me, result| {
            let (deadline, mut looks) = (K::now().map(|now| now + timeout), 0..LOOKS);
            let mut goes_on = || {
                self.heed_stop(me);
                K::relax();
                deadline.map_or_else(|| looks.next().is_some(), |end| K::now() < Some(end))
            };
            let others = Rank::all(self.count()).filter(|&core| core != me);
            let others = others.filter(|&core| self.is(core, Presence::Online));
            if K::load(&self.stopper, Relaxed) != name(me) {
                // Two cores with short timeouts must not both give up.
                let mut looks = 0..LOOKS;
                let mut waits = || (self.heed_stop(me), K::relax(), looks.next().is_some()).2;
                let Ok(turn) = self.lock(me, Lock::Panic, &mut waits) else {
                    return others.for_each(|core| Miss::Late.note(core, result));
                };
                core::mem::forget(turn);
                K::store(&self.stopper, name(me), Relaxed);
            }
            // Partner: the fences of a core that comes online, and of one that leaves its parking.
            K::fence(SeqCst);
            doorbell_barrier();
            others.clone().for_each(K::send_nmi);
            let is_parked = |core| K::load(&self.core(core).own.0.progress, Relaxed) == PARKED;
            let running = others.filter(|&core| !is_parked(core));
            while running.clone().next().is_some() && goes_on() {}
            running.for_each(|core| Miss::Late.note(core, result));
            // Partner: the `Release` in `set_presence`.
            K::fence(Acquire);
        })
    }

    /// The call for the NMI's handler. It returns unless another core is [stopping](Self::stop_others) this one.
    pub fn nmi(&self) {
        K::masked(|_| _ = self.me().map(|me| self.heed_stop(me)));
    }

    #[inline]
    pub(super) fn heed_stop(&self, me: Rank) {
        if let stopper @ 1.. = K::load(&self.stopper, Relaxed) {
            self.stop_for(stopper, me);
        }
    }

    #[cold]
    fn stop_for(&self, stopper: u32, me: Rank) {
        if stopper != name(me) {
            self.set_presence(me, Presence::Stopped);
            K::halt();
        }
    }

    /// What `me` does while the core whose `phase` this is stops the world.
    fn follow(&self, me: Rank, phase: &AtomicU32, park: &dyn Fn(&Parked<'_, K>)) {
        let progress = &self.core(me).own.0.progress;
        K::store(progress, GATHERED, Relaxed);
        let leaving = OnDrop(|| K::store(progress, RUNNING, Relaxed));
        while K::load(phase, Relaxed) == GATHERED {
            self.serve(me, false);
            K::relax();
        }
        if K::load(phase, Relaxed) == PARKED {
            let parked = Parked { phase, progress, stays_on_its_core: PhantomData };
            // The leader counts on the wait, even if `park` leaves it out.
            (park(&parked), parked.wait()).1
        }
        drop(leaving);
        // Partner: the fence in `stop_others`, which takes a parked core for stopped.
        K::fence(SeqCst);
        self.heed_stop(me);
    }
}

impl<K: Kernel, const CORES: usize> Caller<'_, K, CORES> {
    /// As [`Smp::stop_the_world`], even through [`anywhere`](Self::anywhere).
    pub fn stop_the_world<R>(&self, closure: impl FnOnce() -> R) -> Result<R, Error> {
        self.stop_the_world_in(|parked| parked.wait(), closure)
    }

    /// As [`Smp::stop_the_world_in`], even through [`anywhere`](Self::anywhere).
    pub fn stop_the_world_in<R>(
        &self,
        park: impl Fn(&Parked<'_, K>) + Sync,
        closure: impl FnOnce() -> R,
    ) -> Result<R, Error> {
        let (mut closure, mut output, mut caller) = (Some(closure), None, *self);
        caller.kind = DEFAULT;
        let closure = &mut || output = closure.take().map(|it| it());
        let mut result = Ok(());
        K::masked(|were_on| {
            let call = caller.begin(&Targets::Others, were_on, &mut result);
            call.inspect(|call| call.stop_the_world(&park, closure, &mut result));
        });
        result.map(|()| output.unwrap_or_else(|| unreachable!()))
    }
}

impl<K: Kernel, const CORES: usize> Call<'_, K, CORES> {
    #[expect(unsafe_code)]
    fn stop_the_world(
        &self,
        park: &(dyn Fn(&Parked<'_, K>) + Sync),
        closure: &mut dyn FnMut(),
        result: &mut Result<(), Error>,
    ) {
        let Call { smp, me, .. } = *self;
        let _turn = match smp.lock(me, Lock::World, &mut || (self.pause(), !self.is_late()).1) {
            Ok(turn) => turn,
            Err(ahead) => return Miss::Late.note(ahead, result),
        };
        let (phase, mut has_run) = (&smp.core(me).own.0.phase, false);
        while !has_run && result.is_ok() {
            K::store(phase, GATHERED, Relaxed);
            let lead =
                |called: &RankSet, result: &mut _| has_run = self.lead(called, closure, result);
            // SAFETY: `park` is `Sync`.
            unsafe {
                self.run(&Targets::Others, &|core| smp.follow(core, phase, park), result, lead)
            }
        }
    }

    /// Says whether it has run `closure`. If not, `result` has an error, or else a core has come online too late
    /// to be gathered. Keeping that one out from the start would hold up whoever waits for a lock of its.
    fn lead(
        &self,
        called: &RankSet,
        closure: &mut dyn FnMut(),
        result: &mut Result<(), Error>,
    ) -> bool {
        let Call { smp, me, .. } = *self;
        let own = |core| &smp.core(core).own.0;
        let _end = OnDrop(|| K::store(&own(me).phase, RUNNING, Release));
        let mut reach = |step| {
            K::store(&own(me).phase, step, Relaxed);
            for core in Rank::all(smp.count()).filter(|&core| called.contains(core)) {
                _ = self.await_progress(core, step).map_err(|miss| miss.note(core, result));
            }
            result.is_ok()
        };
        if !reach(GATHERED) {
            return false;
        }
        let _arrivals = smp.lock(me, Lock::Arrival, &mut || (self.pause(), true).1);
        let is_at_large = |core| {
            core != me
                && smp.is(core, Presence::Online)
                && K::load(&own(core).progress, Relaxed) == RUNNING
        };
        let is_stopped = !Rank::all(smp.count()).any(is_at_large) && reach(PARKED);
        // Partner: the `Release` in `Parked::wait`, or that of a core which has gone offline.
        K::fence(Acquire);
        is_stopped.then(closure).is_some()
    }

    /// Waits until `core` has followed as far as `step`, or has gone offline without following at all.
    fn await_progress(&self, core: Rank, step: u32) -> Result<(), Miss> {
        let (mailbox, own) = (self.smp.mailbox(core, self.me), &self.smp.core(core).own.0);
        loop {
            let is_offline = self.smp.is(core, Presence::Offline);
            match K::load(&own.progress, Relaxed) {
                progress if progress >= step => return Ok(()),
                _ if mailbox.call_after(mailbox.answer()).is_none() => return Err(Miss::Panicked),
                RUNNING if is_offline => return Ok(()),
                // A core that has gathered is about to park, and so is never late.
                _ if step == GATHERED && self.is_late() => return Err(Miss::Late),
                _ => self.pause(),
            }
        }
    }
}
