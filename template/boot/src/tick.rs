//! A tick: a function that a core's timer interrupt calls.
//!
//! It shares the timer with the port's alarm, so it stops when the core sleeps, as in a tickless
//! kernel. On Cortex-M it is the clock's own tick, which comes every millisecond and never stops.

use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use core::time::Duration;
use core::{mem, ptr};

use mpb::Rank;
use mpb::ports::Clock;

use crate::arch::{MAX_CORES, clock};
use crate::cores::{doorbell, rank};

/// From the end of one tick to the next, so that a slow core still gets to its main code.
const PAUSE: Duration = Duration::from_micros(100);

/// Each is null or a `fn(Rank)`, and is used by one core.
static HANDLERS: [AtomicPtr<()>; MAX_CORES] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_CORES];

/// Has the calling core's timer interrupt call `handler` with its rank. Call it again after a sleep.
pub fn start(handler: fn(Rank)) {
    HANDLERS[rank().index()].store(handler as *mut (), SeqCst);
    set_alarm();
}

/// Once this returns, the calling core's handler is not called again.
pub fn stop() {
    HANDLERS[rank().index()].store(ptr::null_mut(), SeqCst);
}

/// Takes a timer interrupt that has been acknowledged.
///
/// # Safety
///
/// Handlers do not nest.
pub(crate) unsafe fn handle() {
    // SAFETY: the caller's promise.
    unsafe { doorbell().answer_alarm(&clock()) };
    let rank = rank();
    let handler = HANDLERS[rank.index()].load(SeqCst);
    // SAFETY: it is null, which is `None`, or what `start` was given.
    if let Some(handler) = unsafe { mem::transmute::<*mut (), Option<fn(Rank)>>(handler) } {
        handler(rank);
        set_alarm();
    }
}

fn set_alarm() {
    let clock = clock();
    clock.set_alarm(clock.now() + PAUSE);
}
