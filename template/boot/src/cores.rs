//! The cores' ranks and doorbells, and starting them.

use core::sync::atomic::{AtomicU32, Ordering, fence};

use mpb::Rank;
use mpb::ports::Doorbell;

use crate::description::{MAX_CORES, hardware_ids};
use crate::{arch, hooks};

pub(crate) static DOORBELLS: [Doorbell; MAX_CORES] = [const { Doorbell::new() }; MAX_CORES];
static DOORBELL_COUNTS: [AtomicU32; MAX_CORES] = [const { AtomicU32::new(0) }; MAX_CORES];

/// The rank of the calling core.
pub fn rank() -> Rank {
    if hardware_ids().is_empty() {
        // It is early in boot, when the first core may not be able to tell its id.
        return Rank(0);
    }
    let own = arch::hardware_id();
    Rank(hardware_ids().iter().position(|&id| id == own).expect("the core is listed") as u8)
}

/// The calling core's doorbell.
pub(crate) fn doorbell() -> &'static Doorbell {
    &DOORBELLS[rank().index()]
}

/// Takes a doorbell interrupt.
///
/// # Safety
///
/// As for [`Doorbell::answer`].
pub(crate) unsafe fn answer_doorbell() {
    DOORBELL_COUNTS[rank().index()].store(doorbell_count().wrapping_add(1), Ordering::Relaxed);
    // SAFETY: the caller's promise.
    unsafe { doorbell().answer() };
    hooks::IPI.run();
}

/// How many doorbell interrupts the calling core has taken.
pub fn doorbell_count() -> u32 {
    DOORBELL_COUNTS[rank().index()].load(Ordering::Relaxed)
}

/// Has the core of `rank` run the kernel's main function too. Call it once for each, on core 0.
pub fn start_core(rank: Rank) {
    // The new core reads what this one has set up. Starting it is the partner.
    fence(Ordering::SeqCst);
    arch::start_core(hardware_ids()[rank.index()]);
}

/// `cause` is the architecture's own number for the exception.
pub(crate) fn report_exception(cause: usize, pc: usize) -> ! {
    panic!("exception {cause:#x} at pc {pc:#x}")
}
