//! The caller's side of a call. It lasts for one masked section, so a core makes one at a time.
#![expect(unsafe_code)]

use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::cores::{GROUPS, Presence, Smp, name};
use super::error::Error;
use super::kernel::Kernel;
use super::mailbox::Closure;
use crate::on_drop::OnDrop;
use crate::ports::doorbell_barrier;
use crate::rank_set::Targets;
use crate::ring::{Flag, Kind, Signals};
use crate::{Instant, Rank, RankSet};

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
        if result.is_ok() {
            const NONE: RankSet = RankSet::EMPTY;
            *result = Err(Error::Incomplete { late: NONE, offline: NONE, panicked: NONE });
        }
        if let Err(Error::Incomplete { late, offline, panicked }) = result {
            [late, offline, panicked][self as usize].insert(core);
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
    pub(super) fn check_outside_closures(&self, me: Rank) -> Result<(), Error> {
        let own = &self.core(me).own.0;
        let [default, anywhere] = &own.running;
        match K::load(&own.is_calling, Relaxed)
            | K::load(default, Relaxed)
            | K::load(anywhere, Relaxed)
        {
            0 => Ok(()),
            _ => Err(Error::InClosure),
        }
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
    pub unsafe fn run<R>(
        &self,
        targets: &Targets,
        closure: &Closure<'_>,
        result: &mut Result<(), Error>,
        own_part: impl FnOnce(&RankSet, &mut Result<(), Error>) -> R,
    ) -> R {
        let (smp, me, mut sent) = (self.smp, self.me, RankSet::EMPTY);
        let (among, is_named) = (targets.span(smp.count()), targets.is_named());
        let unwinding = OnDrop(|| self.abandon());
        if !matches!(targets, Targets::Rank(_)) {
            // Partner: the fence in `online`. A core that is passed over sees all that came before.
            K::fence(SeqCst);
        }
        for core in among.clone().filter(|&core| core != me && targets.includes(core, me)) {
            if smp.is(core, Presence::Online) {
                // SAFETY: the caller's promise. This waits below, and so does `abandon`.
                unsafe { smp.mailbox(core, me).send(self.kind, closure) };
                sent.insert(core);
            } else if is_named {
                Miss::Offline.note(core, result);
            }
        }
        let called = among.filter(|&core| sent.contains(core));
        if smp.count() > GROUPS {
            // Partner: the fence after a target has cleared the word that this sets.
            K::fence(SeqCst);
            called.clone().for_each(|core| smp.remind(core, me));
        }
        doorbell_barrier();
        match *targets {
            Targets::Rank(core) => _ = sent.contains(core).then(|| K::send_ipi(core)),
            _ => _ = (!sent.is_empty()).then(|| K::send_ipis(&sent)),
        }
        let output = own_part(&sent, result);
        for core in called {
            match self.wait_for(core) {
                Err(miss) if is_named || miss != Miss::Offline => miss.note(core, result),
                _ => {}
            }
        }
        core::mem::forget(unwinding);
        output
    }

    #[inline]
    fn wait_for(&self, core: Rank) -> Result<(), Miss> {
        let mailbox = self.smp.mailbox(core, self.me);
        loop {
            let answer = mailbox.answer();
            if mailbox.call_after(answer).is_none() {
                return outcome(answer);
            }
            if let Err(miss) = self.pause(core) {
                self.withdraw(core, answer, &|| _ = self.serve());
                return Some(mailbox.answer())
                    .filter(|it| *it != answer)
                    .map_or(Err(miss), outcome);
            }
        }
    }

    /// Comes between two looks at `core`, and fails if it is not to be waited for. It serves, so that calls
    /// which cross finish.
    #[inline(never)]
    pub fn pause(&self, core: Rank) -> Result<(), Miss> {
        self.smp.is(core, Presence::Online).then_some(()).ok_or(Miss::Offline)?;
        self.serve().then(K::relax).ok_or(Miss::Late)
    }

    /// Serves, and says if there is time left.
    pub fn serve(&self) -> bool {
        self.smp.serve(self.me, self.is_interruptible);
        self.deadline.is_none_or(|deadline| K::now().is_some_and(|now| now < deadline))
    }

    /// Takes back the call to `core` that follows `answer`, and waits if that core has begun it.
    #[cold]
    fn withdraw(&self, core: Rank, answer: Flag, serve: &dyn Fn()) {
        self.smp.mailbox(core, self.me).retract(answer);
        // Partner: the fence in the target's `run`.
        K::fence(SeqCst);
        let running = &self.smp.core(core).own.0.running[usize::from(self.kind.0) % 2];
        // Partner: the `Release` with which the target has ended the closure.
        while K::load(running, Acquire) == name(self.me) {
            serve();
            K::relax();
        }
    }

    /// A panic must not free a closure that another core may use.
    #[cold]
    fn abandon(&self) {
        let Call { smp, me, .. } = *self;
        for core in Rank::all(smp.count()).filter(|&core| core != me) {
            // A core must not halt halfway through unwinding, so it heeds no stop.
            self.withdraw(core, smp.mailbox(core, me).answer(), &|| smp.scan(me, false));
        }
    }
}

#[inline]
fn outcome(answer: Flag) -> Result<(), Miss> {
    if answer.has(Signals::REJECTING) { Err(Miss::Panicked) } else { Ok(()) }
}
