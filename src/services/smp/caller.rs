//! The forms of a call.
#![expect(unsafe_code)]

use core::cell::Cell;
use core::fmt;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::compiler_fence;
use core::time::Duration;

use super::call::Call;
use super::cores::Smp;
use super::error::Error;
use super::kernel::Kernel;
use super::mailbox::{ANYWHERE, DEFAULT};
use crate::rank_set::Targets;
use crate::ring::Kind;
use crate::{Instant, Rank};

/// An [`Smp`] whose calls have a [timeout](Smp::within), or may run [anywhere](Smp::anywhere).
#[must_use = "it applies only to the calls that are made through it"]
pub struct Caller<'s, K, const CORES: usize> {
    pub(super) smp: &'s Smp<K, CORES>,
    pub(super) kind: Kind,
    timeout_nanos: Option<u64>,
}

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    /// Runs `closure` on each of `targets`, with interrupts masked, and waits until all have returned from it.
    /// [`All`](Targets::All) is this core and each other that is online.
    ///
    /// The closure runs only where its core could take an interrupt, so it may take locks that mask. The caller
    /// must have interrupts on too. They are masked until the call ends, and meanwhile the caller runs the closures
    /// that other cores send it.
    #[inline]
    pub fn call(
        &self,
        targets: impl Into<Targets>,
        closure: impl Fn() + Sync,
    ) -> Result<(), Error> {
        self.caller().call(targets, closure)
    }

    /// As [`call`](Self::call), for a closure that may run [anywhere](Self::anywhere), such as a TLB shootdown's.
    #[inline]
    pub fn call_anywhere(
        &self,
        targets: impl Into<Targets>,
        closure: impl Fn() + Sync,
    ) -> Result<(), Error> {
        self.anywhere().call(targets, closure)
    }

    /// As [`call`](Self::call), on one core, and gives what `closure` returns there.
    #[inline]
    pub fn call_on<R: Send>(
        &self,
        core: Rank,
        closure: impl FnOnce() -> R + Send,
    ) -> Result<R, Error> {
        self.caller().call_on(core, closure)
    }

    /// As [`call`](Self::call), and runs `own_part` here between sending and waiting, with interrupts masked.
    #[inline]
    pub fn call_while<R>(
        &self,
        targets: impl Into<Targets>,
        closure: impl Fn() + Sync,
        own_part: impl FnOnce() -> R,
    ) -> Result<R, Error> {
        self.caller().call_while(targets, closure, own_part)
    }

    /// As [`call`](Self::call), and leaves each core's result at its place in `results`, even if others fail.
    /// A core that has not run the closure gets `None`.
    #[inline]
    pub fn collect<R: Send>(
        &self,
        targets: impl Into<Targets>,
        results: &mut [Option<R>; CORES],
        closure: impl Fn() -> R + Sync,
    ) -> Result<(), Error> {
        self.caller().collect(targets, results, closure)
    }

    /// Lets the closures of the calls through the result also run in masked code: in a [`poll`](Self::poll),
    /// and on a core that waits in a call of its own. So they must take no lock. In return, such a call may be
    /// made with interrupts masked, under any lock.
    #[inline]
    pub fn anywhere(&self) -> Caller<'_, K, CORES> {
        self.caller().anywhere()
    }

    /// Has each call through the result give up `timeout` after it begins. It is then withdrawn: a core that
    /// has not begun the closure never runs it, and one that has is waited for.
    #[inline]
    pub fn within(&self, timeout: Duration) -> Caller<'_, K, CORES> {
        self.caller().within(timeout)
    }

    #[doc(hidden)]
    #[inline]
    pub fn caller(&self) -> Caller<'_, K, CORES> {
        Caller { smp: self, kind: DEFAULT, timeout_nanos: None }
    }
}

impl<K: Kernel, const CORES: usize> Caller<'_, K, CORES> {
    /// As [`Smp::anywhere`].
    #[inline]
    pub fn anywhere(self) -> Self {
        Caller { kind: ANYWHERE, ..self }
    }

    /// As [`Smp::within`].
    #[inline]
    pub fn within(self, timeout: Duration) -> Self {
        Caller { timeout_nanos: Some((Instant::from_nanos(0) + timeout).as_nanos()), ..self }
    }

    /// As [`Smp::call`].
    #[inline]
    pub fn call(
        &self,
        targets: impl Into<Targets>,
        closure: impl Fn() + Sync,
    ) -> Result<(), Error> {
        // SAFETY: the closure is `Sync`.
        unsafe { self.run(&targets.into(), move |_| closure(), || ()) }
    }

    /// As [`Smp::call_on`].
    #[inline]
    pub fn call_on<R: Send>(
        &self,
        core: Rank,
        closure: impl FnOnce() -> R + Send,
    ) -> Result<R, Error> {
        let (closure, result) = (Cell::new(Some(closure)), Cell::new(None));
        // SAFETY: one core runs it once, while this one leaves the cells alone, and their values are `Send`.
        unsafe { self.run(&core.into(), |_| result.set(closure.take().map(|it| it())), || ()) }
            .map(|()| result.take().expect("the closure has run"))
    }

    /// As [`Smp::call_while`].
    #[inline]
    pub fn call_while<R>(
        &self,
        targets: impl Into<Targets>,
        closure: impl Fn() + Sync,
        own_part: impl FnOnce() -> R,
    ) -> Result<R, Error> {
        let mut output = None;
        // SAFETY: the closure is `Sync`.
        unsafe { self.run(&targets.into(), move |_| closure(), || output = Some(own_part())) }
            .map(|()| output.unwrap_or_else(|| unreachable!()))
    }

    /// As [`Smp::collect`].
    #[inline]
    pub fn collect<R: Send>(
        &self,
        targets: impl Into<Targets>,
        results: &mut [Option<R>; CORES],
        closure: impl Fn() -> R + Sync,
    ) -> Result<(), Error> {
        results.fill_with(|| None);
        let results = Cell::from_mut(&mut results[..]).as_slice_of_cells();
        // SAFETY: the closure is `Sync`, and each core sets only its own cell, to a value that is `Send`.
        unsafe {
            self.run(&targets.into(), |core| results[core.index()].set(Some(closure())), || ())
        }
    }

    /// # Safety
    ///
    /// As for [`Call::run`].
    #[inline]
    unsafe fn run(
        &self,
        targets: &Targets,
        closure: impl Fn(Rank),
        own_part: impl FnOnce(),
    ) -> Result<(), Error> {
        let mut result = Ok(());
        K::masked(|were_on| {
            let Some(call) = &self.begin(targets, were_on, &mut result) else { return };
            let closure = match *targets {
                // SAFETY: the call has just begun, and this is the closure's only use.
                Targets::Rank(core) if cfg!(for_speed) && core != call.me => unsafe {
                    self.smp.mailbox(core, call.me).hold(&closure)
                },
                _ => &closure,
            };
            let own_part = |_: &_, _: &mut _| {
                targets.includes(call.me, call.me).then(|| closure(call.me));
                own_part();
            };
            // SAFETY: the caller's promise.
            unsafe { call.run(targets, closure, &mut result, own_part) }
        });
        result
    }

    /// Begins a call on this core, which is masked, or else leaves the reason in `result`. An error is too
    /// large to be passed up through each frame.
    #[inline]
    pub(super) fn begin(
        &self,
        targets: &Targets,
        is_interruptible: bool,
        result: &mut Result<(), Error>,
    ) -> Option<Call<'_, K, CORES>> {
        let (Caller { smp, kind, timeout_nanos }, core, cores) =
            (*self, K::core(), self.smp.count());
        let (me, stray) = (Rank(core as u8), (core >= cores).then_some(core));
        let deadline = timeout_nanos.and_then(|nanos| {
            K::now().map(|now| Instant::from_nanos(now.as_nanos().saturating_add(nanos)))
        });
        *result = Err(match stray.or_else(|| targets.first_beyond(cores)) {
            Some(core) => Error::NoSuchCore { core, cores },
            None if smp.is_in_closure(me) => Error::InClosure,
            None if kind == DEFAULT && !is_interruptible => Error::Masked,
            None if timeout_nanos.is_some() && deadline.is_none() => Error::NoClock,
            None => {
                K::store(&smp.core(me).own.0.is_calling, 1, Relaxed);
                // An NMI's handler must not begin a call over what this one writes.
                compiler_fence(AcqRel);
                return Some(Call { smp, me, kind, is_interruptible, deadline });
            }
        });
        None
    }
}

impl<K, const CORES: usize> Copy for Caller<'_, K, CORES> {}

impl<K, const CORES: usize> Clone for Caller<'_, K, CORES> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, const CORES: usize> fmt::Debug for Caller<'_, K, CORES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let timeout = self.timeout_nanos.map(Duration::from_nanos);
        let is_anywhere = self.kind == ANYWHERE;
        f.debug_struct("Caller").field("anywhere", &is_anywhere).field("timeout", &timeout).finish()
    }
}
