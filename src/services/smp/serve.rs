//! The target's side of a call.

use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::cores::{GROUPS, Presence, Smp, name};
use super::kernel::Kernel;
use super::kick::Kicks;
use super::mailbox::{ANYWHERE, DEFAULT};
use crate::Rank;
use crate::on_drop::OnDrop;
use crate::ports::doorbell_barrier;
use crate::ring::{Flag, Kind};

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    /// The call for the IPI's handler, once that has acknowledged the interrupt. It runs at most one
    /// closure of each other core, with interrupts masked, and gives the kicks that have come.
    #[inline]
    pub fn interrupt(&self) -> Kicks {
        K::masked(|_| {
            let Ok(me) = self.check(K::core()) else { return Kicks::NONE };
            self.serve(me, true);
            self.take_kicks(me)
        })
    }

    /// The call for a loop that spins with interrupts masked, as on a lock. It runs the closures that may
    /// run [anywhere](Self::anywhere), so that a core which holds the lock can finish its call.
    #[inline]
    pub fn poll(&self) {
        K::masked(|_| _ = self.check(K::core()).map(|me| self.serve(me, false)));
    }

    #[inline]
    pub(super) fn serve(&self, me: Rank, is_interruptible: bool) {
        self.heed_stop(me);
        self.scan(me, is_interruptible);
    }

    /// Runs the closures that wait for `me`: the default ones only if it `is_interruptible`.
    #[inline]
    pub(super) fn scan(&self, me: Rank, is_interruptible: bool) {
        let (core, size) = (self.core(me), self.group_size());
        // The scan that this one is nested in has cleared its group's word.
        let is_nested = !is_interruptible && K::load(&core.own.0.running[0], Relaxed) != 0;
        for (group, word) in core.requests.0.groups.iter().enumerate() {
            if self.count() > GROUPS {
                if K::load(word, Relaxed) == 0 && !is_nested {
                    continue;
                }
                K::store(word, 0, Relaxed);
                // Partner: the fence between a caller's stamps and its stores to these words.
                K::fence(SeqCst);
            }
            for caller in
                (group * size..self.count().min((group + 1) * size)).map(|it| Rank(it as u8))
            {
                let mailbox = self.mailbox(me, caller);
                let answer = mailbox.answer();
                if let Some(kind) = mailbox.call_after(answer) {
                    self.run(me, caller, answer, kind, is_interruptible);
                }
            }
        }
    }

    /// Runs the closure that `caller` has sent after `answer`, unless it must wait or has been retracted.
    #[inline(never)]
    #[expect(unsafe_code)]
    fn run(&self, me: Rank, caller: Rank, answer: Flag, kind: Kind, is_interruptible: bool) {
        let (mailbox, [default, anywhere]) =
            (self.mailbox(me, caller), &self.core(me).own.0.running);
        let running = if kind == DEFAULT { default } else { anywhere };
        let may_run = (is_interruptible || kind == ANYWHERE)
            && K::load(running, Relaxed) | K::load(anywhere, Relaxed) == 0
            && self.is(me, Presence::Online);
        if !may_run {
            // Its IPI is still pending, or `online` will send another.
            return self.remind(me, caller);
        }
        // A caller may see this value and no earlier 0, so it must release what that one did.
        K::store(running, name(caller), Release);
        let _end = OnDrop(|| K::store(running, 0, Release));
        // Partner: the fence in `withdraw`. Either the caller waits, or this sees that the call is gone.
        K::fence(SeqCst);
        if mailbox.call_after(answer) == Some(kind) {
            let unwinding = OnDrop(|| {
                mailbox.finish(answer, true);
                // The rest of the scan is skipped.
                self.remind(me, caller);
                self.notify(me);
            });
            // SAFETY: the call is out, and its caller waits while `running` names it.
            (unsafe { mailbox.closure() })(me);
            core::mem::forget(unwinding);
            mailbox.finish(answer, false);
        }
    }

    /// Has the next scan of `target` look at the ring from `caller`.
    #[inline]
    pub(super) fn remind(&self, target: Rank, caller: Rank) {
        if self.count() > GROUPS {
            let group = caller.index() / self.group_size();
            K::store(&self.core(target).requests.0.groups[group % GROUPS], 1, Relaxed);
        }
    }

    #[inline]
    pub(super) fn notify(&self, core: Rank) {
        doorbell_barrier();
        K::send_ipi(core);
    }
}
