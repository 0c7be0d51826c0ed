//! Kicks: interrupts that carry only a kind.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::cores::{KICKS, Presence, Smp};
use super::error::Error;
use super::kernel::Kernel;
use crate::Rank;

/// One of the eight kinds of kick, which mean what the kernel likes.
///
/// ```
/// const RESCHEDULE: mpb::smp::Kick = mpb::smp::Kick::new(0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Kick(u8);

impl Kick {
    /// The kind with `number`. Panics if that is over 7, which in a `const` is a compile error.
    #[inline]
    pub const fn new(number: u8) -> Kick {
        assert!((number as usize) < KICKS, "the kinds of kick are numbered from 0 to 7");
        Kick(number)
    }
}

/// The kinds of kick that have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Kicks(u8);

impl Kicks {
    /// No kick.
    pub const NONE: Kicks = Kicks(0);

    /// Whether one or more of this kind came.
    #[inline]
    pub const fn contains(self, Kick(number): Kick) -> bool {
        self.0 >> number & 1 != 0
    }

    /// The set as a number, with bit `n` for the kind with number `n`.
    pub const fn bits(self) -> u8 {
        self.0
    }
}

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    /// Has a later [`interrupt`](Self::interrupt) on `core` give `kick`, and see all that came before this call.
    /// Kicks of one kind coalesce. A kick to an offline core is kept until that core is online again.
    ///
    /// It never waits and runs no closure, so it is safe under any lock and in any handler. It fails only
    /// if `core` is out of range.
    #[inline]
    pub fn kick(&self, core: Rank, kick: Kick) -> Result<(), Error> {
        if core.index() >= self.count() {
            return Err(Error::NoSuchCore { core: core.index(), cores: self.count() });
        }
        let word = &self.core(core).requests.0.kicks[usize::from(kick.0) % KICKS];
        K::masked(|_| {
            // Partner: the fence in `take_kicks`. A core that clears this store unseen sees what it is about.
            K::fence(SeqCst);
            K::store(word, 1, Relaxed);
            let is_online = || self.is(core, Presence::Online);
            // Partner: the fence in `online`.
            if is_online() || (K::fence(SeqCst), is_online()).1 {
                self.notify(core);
            }
        });
        Ok(())
    }

    #[inline]
    pub(super) fn take_kicks(&self, me: Rank) -> Kicks {
        let words = &self.core(me).requests.0.kicks;
        if cfg!(for_speed) && words.iter().fold(0, |any, word| any | K::load(word, Relaxed)) == 0
            || !self.is(me, Presence::Online)
        {
            return Kicks::NONE;
        }
        core::hint::cold_path();
        let mut kicks = Kicks::NONE;
        for (number, word) in words.iter().enumerate().filter(|it| K::load(it.1, Relaxed) != 0) {
            K::store(word, 0, Relaxed);
            kicks.0 |= 1 << number;
        }
        // Partner: the first fence in `kick`.
        K::fence(SeqCst);
        kicks
    }
}
