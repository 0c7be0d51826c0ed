//! The target's side of a call.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::cores::{Core, GROUPS, Presence, Smp, name};
use super::kernel::Kernel;
use super::kick::Kicks;
use super::mailbox::{Apart, DEFAULT, Mailbox, Slot};
use crate::Rank;
use crate::on_drop::OnDrop;
use crate::ports::doorbell_barrier;
use crate::ring::Kind;

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    /// The call for the IPI's handler, once that has acknowledged the interrupt. It runs at most one
    /// closure of each other core, with interrupts masked, and gives the kicks that have come.
    #[inline]
    pub fn interrupt(&self) -> Kicks {
        K::masked(|_| {
            let Some(me) = self.me() else { return Kicks::NONE };
            self.serve(me, true);
            self.take_kicks(me)
        })
    }

    /// The call for a loop that spins with interrupts masked, as on a lock. It runs the closures that may
    /// run [anywhere](Self::anywhere), so that a core which holds the lock can finish its call.
    #[inline]
    pub fn poll(&self) {
        K::masked(|_| _ = self.me().map(|me| self.serve(me, false)));
    }

    #[inline]
    pub(super) fn serve(&self, me: Rank, is_interruptible: bool) {
        self.heed_stop(me);
        self.scan(me, is_interruptible);
    }

    /// Runs the closures that wait for `me`: the default ones only if it `is_interruptible`.
    #[inline]
    pub(super) fn scan(&self, me: Rank, is_interruptible: bool) {
        let (core, slots) = (self.core(me), self.slots(me));
        if slots.len() <= GROUPS {
            return self.scan_from(0, slots, me, is_interruptible);
        }
        let (mut groups, size) = (Self::groups_to_scan(core, is_interruptible), self.group_size());
        while groups != 0 {
            // The last bit changes nothing, and tells the compiler the range.
            let group = (groups | 1 << (GROUPS - 1)).trailing_zeros() as usize;
            groups &= groups - 1;
            K::store(&core.requests.0.groups[group], 0, Relaxed);
            // Partner: the fence between a caller's stamps and its stores to these words.
            K::fence(SeqCst);
            self.scan_from(group * size, Self::group(slots, group, size), me, is_interruptible);
        }
    }

    /// `slots` are those of the callers from `first` on.
    #[inline]
    fn scan_from(&self, first: usize, slots: &[Apart<Slot>], me: Rank, is_interruptible: bool) {
        for (index, mailbox) in slots.iter().map(Mailbox::of).enumerate() {
            if !mailbox.is_idle() {
                self.run(
                    self.core(me),
                    mailbox,
                    (me, Rank((first + index) as u8)),
                    is_interruptible,
                );
            }
        }
    }

    #[inline]
    fn group(slots: &[Apart<Slot>], group: usize, size: usize) -> &[Apart<Slot>] {
        slots.chunks(size).nth(group).unwrap_or_default()
    }

    /// A bit for each group that may have a call out.
    #[inline]
    fn groups_to_scan(core: &Core, is_interruptible: bool) -> u32 {
        // A scan that this one is nested in has cleared its group's word.
        if !is_interruptible && K::load(&core.own.0.running[0], Relaxed) != 0 {
            return (1 << GROUPS) - 1;
        }
        core.requests.0.groups.iter().rfold(0, |bits, word| 2 * bits + K::load(word, Relaxed))
    }

    /// Runs the closure that `caller` has sent, unless that must wait or has been retracted.
    #[inline(never)]
    #[expect(unsafe_code)]
    fn run(
        &self,
        core: &Core,
        mailbox: Mailbox<'_, K>,
        (me, caller): (Rank, Rank),
        is_interruptible: bool,
    ) {
        let answer = mailbox.answer();
        let Some(kind) = mailbox.call_after(answer) else { return };
        let Some(running) = Self::admit(core, kind, is_interruptible) else {
            // Its IPI is still pending, or `online` will send another.
            self.remind(me, caller);
            return;
        };
        // A caller may see this value and no earlier 0, so it must release what that one did.
        K::store(running, name(caller), Release);
        let _end = OnDrop(|| K::store(running, 0, Release));
        // Partner: the fence in `retract`. Either the caller waits, or this sees that the call is gone.
        K::fence(SeqCst);
        // An NMI's handler may have polled, and answered it meanwhile.
        if mailbox.answer() == answer && mailbox.call_after(answer) == Some(kind) {
            let unwinding = OnDrop(|| self.unwind(me, caller));
            // SAFETY: the call is out, and its caller waits while `running` names it.
            (unsafe { mailbox.closure() })(me);
            core::mem::forget(unwinding);
            mailbox.finish(answer, false);
        }
    }

    /// The word that says whose closure of `kind` is running on `core`, if one may begin there now.
    #[inline]
    fn admit(core: &Core, kind: Kind, is_interruptible: bool) -> Option<&AtomicU32> {
        let [default, anywhere] = &core.own.0.running;
        let running = if kind == DEFAULT { default } else { anywhere };
        let may_begin = (is_interruptible || kind != DEFAULT)
            && K::load(running, Relaxed) | K::load(anywhere, Relaxed) == 0
            && K::load(&core.presence.0, Relaxed) == Presence::Online as u32;
        may_begin.then_some(running)
    }

    /// Answers a closure that has panicked, and has another scan make up for the rest of this one.
    #[cold]
    fn unwind(&self, me: Rank, caller: Rank) {
        let mailbox = self.mailbox(me, caller);
        mailbox.finish(mailbox.answer(), true);
        self.remind(me, caller);
        self.notify(me);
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
