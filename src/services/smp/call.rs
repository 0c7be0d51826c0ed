//! The caller's side of a call. It lasts for one masked section, so a core makes one at a time.
#![expect(unsafe_code)]

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use super::cores::{GROUPS, Own, Presence, Smp, name};
use super::error::Error;
use super::kernel::Kernel;
use super::mailbox::Closure;
use crate::on_drop::OnDrop;
use crate::ports::doorbell_barrier;
use crate::rank_set::Targets;
use crate::ring::{Flag, Kind, Signals};
use crate::{Instant, Rank, RankSet};

/// The polls for which a caller looks at nothing but its answer, as the shortest loop is the first to see it.
const QUICK_POLLS: u32 = 8;

/// Why a target has not finished the closure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Miss {
    Late,
    Offline,
    Panicked,
}

impl Miss {
    /// Adds `core` to the error of a call.
    #[cold]
    pub fn note(self, core: Rank, result: &mut Result<(), Error>) {
        const NONE: RankSet = RankSet::EMPTY;
        match (self, &*result) {
            (_, Err(Error::Panicked(_))) => {}
            (Miss::Panicked, _) => *result = Err(Error::Panicked(NONE)),
            (_, Ok(())) => *result = Err(Error::Incomplete { late: NONE, offline: NONE }),
            _ => {}
        }
        if let (Miss::Panicked, Err(Error::Panicked(cores)))
        | (Miss::Late, Err(Error::Incomplete { late: cores, .. }))
        | (Miss::Offline, Err(Error::Incomplete { offline: cores, .. })) = (self, result)
        {
            cores.insert(core);
        }
    }
}

pub(super) struct Call<'s, K: Kernel, const CORES: usize> {
    pub smp: &'s Smp<K, CORES>,
    pub me: Rank,
    pub kind: Kind,
    /// Whether the caller had interrupts on, and so serves both kinds while it waits.
    pub is_interruptible: bool,
    pub deadline: Option<Instant>,
}

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    #[inline]
    pub(super) fn is_in_closure(&self, me: Rank) -> bool {
        let Own { is_calling, running: [default, anywhere], .. } = &self.core(me).own.0;
        K::load(is_calling, Relaxed) | K::load(default, Relaxed) | K::load(anywhere, Relaxed) != 0
    }
}

impl<K: Kernel, const CORES: usize> Call<'_, K, CORES> {
    /// Sends `closure` to each of the other `targets` that is online, and runs `own_part` with those. Then
    /// waits until each has finished it or never will. Any that has not is added to `result`.
    ///
    /// # Safety
    ///
    /// `closure` may run once on each target, and on all at the same time.
    #[inline]
    pub unsafe fn run(
        &self,
        targets: &Targets,
        closure: &Closure<'_>,
        result: &mut Result<(), Error>,
        own_part: impl FnOnce(&RankSet, &mut Result<(), Error>),
    ) {
        let (unwinding, mut called) = (OnDrop(|| self.abandon()), RankSet::EMPTY);
        // SAFETY: the caller's promise. This waits below, and so does `abandon`.
        unsafe { self.send(targets, closure, &mut called, result) };
        own_part(&called, result);
        for core in targets.span(self.smp.count()) {
            if called.contains(core)
                && let Err(miss) = self.wait_for(core)
                && (miss != Miss::Offline || targets.is_named())
            {
                miss.note(core, result);
            }
        }
        core::mem::forget(unwinding);
    }

    /// # Safety
    ///
    /// As for [`Mailbox::send`](super::mailbox::Mailbox::send), with each core that this adds to `called`.
    #[inline]
    unsafe fn send(
        &self,
        targets: &Targets,
        closure: &Closure<'_>,
        called: &mut RankSet,
        result: &mut Result<(), Error>,
    ) {
        let (smp, me, is_single) = (self.smp, self.me, matches!(targets, Targets::Rank(_)));
        if !is_single {
            // Partner: the fence in `online`. A core that is passed over sees all that came before.
            K::fence(SeqCst);
        }
        for core in
            targets.span(smp.count()).filter(|&core| core != me && targets.includes(core, me))
        {
            if smp.is(core, Presence::Online) {
                // SAFETY: the caller's promise.
                unsafe { smp.mailbox(core, me).send(self.kind, closure) };
                called.insert(core);
            } else {
                // Partner: the `Release` in `set_presence`. All that the core did while online is over.
                K::fence(Acquire);
                targets.is_named().then(|| Miss::Offline.note(core, result));
            }
        }
        let cores = targets.span(smp.count()).filter(|&core| called.contains(core));
        if smp.count() > GROUPS {
            // Partner: the fence after a target has cleared the word that this sets.
            K::fence(SeqCst);
            cores.clone().for_each(|core| smp.remind(core, me));
        }
        doorbell_barrier();
        if is_single || cores.clone().next().is_none() || !K::send_ipis(called) {
            cores.for_each(K::send_ipi);
        }
    }

    #[inline]
    fn wait_for(&self, core: Rank) -> Result<(), Miss> {
        let mailbox = self.smp.mailbox(core, self.me);
        for _ in 0..QUICK_POLLS {
            if !cfg!(for_speed) || mailbox.is_idle() {
                break;
            }
            K::relax();
        }
        let (answer, miss) = loop {
            match mailbox.answer() {
                answer if mailbox.call_after(answer).is_none() => return outcome(answer),
                answer if !self.smp.is(core, Presence::Online) => break (answer, Miss::Offline),
                answer if self.is_late() => break (answer, Miss::Late),
                _ => self.pause(),
            }
        };
        self.retract(core, answer);
        while self.has_begun(core) {
            self.pause();
        }
        match mailbox.answer() {
            latest if latest == answer => Err(miss),
            latest => outcome(latest),
        }
    }

    #[inline]
    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| K::now().is_none_or(|now| now >= deadline))
    }

    /// Comes between two polls. It serves, so that calls which cross finish.
    #[inline(never)]
    pub fn pause(&self) {
        self.smp.heed_stop(self.me);
        self.smp.scan(self.me, self.is_interruptible);
        K::relax();
    }

    /// Takes back the call to `core` that follows `answer`. That core may [have begun](Self::has_begun) it.
    #[cold]
    fn retract(&self, core: Rank, answer: Flag) {
        self.smp.mailbox(core, self.me).retract(answer);
        // Partner: the fence in the target's `run`.
        K::fence(SeqCst);
    }

    #[cold]
    fn has_begun(&self, core: Rank) -> bool {
        let running = &self.smp.core(core).own.0.running[usize::from(self.kind.0) % 2];
        // Partner: the `Release` with which the target has ended the closure.
        K::load(running, Acquire) == name(self.me)
    }

    /// A panic must not free a closure that another core may use.
    #[cold]
    fn abandon(&self) {
        let (smp, me) = (self.smp, self.me);
        for core in Rank::all(smp.count()).filter(|&core| core != me) {
            self.retract(core, smp.mailbox(core, me).answer());
            // A core must not halt halfway through unwinding, so it heeds no stop.
            while self.has_begun(core) {
                smp.scan(me, false);
                K::relax();
            }
        }
    }
}

impl<K: Kernel, const CORES: usize> Drop for Call<'_, K, CORES> {
    #[inline]
    fn drop(&mut self) {
        compiler_fence(AcqRel);
        K::store(&self.smp.core(self.me).own.0.is_calling, 0, Relaxed);
    }
}

#[inline]
fn outcome(answer: Flag) -> Result<(), Miss> {
    if answer.has(Signals::REJECTING) { Err(Miss::Panicked) } else { Ok(()) }
}
