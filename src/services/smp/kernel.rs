//! What [`Smp`](super::Smp) asks of a kernel.
#![expect(unsafe_code)]

use core::sync::atomic::{self, AtomicU32, Ordering};

use crate::{Instant, Rank, RankSet};

/// What a kernel supplies. Only the first three functions are required. mpb calls all but `masked` with
/// interrupts masked, and none of them may call mpb.
///
/// # Safety
///
/// No two cores have one number. While a section of `masked` runs, its thread stays on its core, and
/// nothing else there calls the [`Smp`](super::Smp), but for an NMI's handler. So neither the section nor
/// a closure inside it unmasks interrupts or switches threads. The compiler moves no access out of a section.
pub unsafe trait Kernel {
    /// The number of the calling core, from 0 up.
    fn core() -> usize;

    /// Runs `section` with this core's interrupts masked, then puts the mask back as it was. `section` is
    /// told whether they were on. In an interrupt handler, they count as off.
    fn masked<R>(section: impl FnOnce(bool) -> R) -> R;

    /// Interrupts `core`, which may be this one. Its handler acknowledges the interrupt, issues the barrier that
    /// keeps later loads behind that, and then calls
    /// [`Smp::interrupt`](super::Smp::interrupt). mpb has issued the
    /// [barrier](crate::ports::doorbell_barrier) that keeps earlier stores ahead of the interrupt.
    fn send_ipi(core: Rank);

    /// As `send_ipi` for all of `cores` at once, of which there is at least one. Says whether it could. The default
    /// cannot, and mpb then sends each its own.
    #[inline]
    fn send_ipis(cores: &RankSet) -> bool {
        let _ = cores;
        false
    }

    /// Sends `core` an NMI, whose handler calls [`Smp::nmi`](super::Smp::nmi). The default sends an IPI,
    /// which a masked core does not take.
    fn send_nmi(core: Rank) {
        Self::send_ipi(core);
    }

    /// The time on a clock that advances while interrupts are masked. Only deadlines need one.
    #[inline]
    fn now() -> Option<Instant> {
        None
    }

    /// Comes between two polls of a wait.
    #[inline]
    fn relax() {
        core::hint::spin_loop();
    }

    /// Where a core ends that is [stopped for good](super::Smp::stop_others).
    fn halt() -> ! {
        loop {
            Self::relax();
        }
    }

    // The simulator and the model check take each access into their own hands.
    #[doc(hidden)]
    #[inline]
    fn load(word: &AtomicU32, order: Ordering) -> u32 {
        word.load(order)
    }

    #[doc(hidden)]
    #[inline]
    fn store(word: &AtomicU32, value: u32, order: Ordering) {
        word.store(value, order);
    }

    #[doc(hidden)]
    #[inline]
    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}
