//! A tick: a function that a core's timer interrupt calls.
//!
//! While it runs it has the timer to itself, and serves as the port's alarm too. On Cortex-M it is the
//! clock's own tick, which comes every millisecond.

use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use core::time::Duration;
use core::{mem, ptr};

use mpb::ports::Clock;
use mpb::{Instant, Rank};

use crate::arch::clock;
use crate::cores::{doorbell, rank};
use crate::description::MAX_CORES;

/// From the end of one tick to the next, so that a slow core still gets to its main code.
const PAUSE: Duration = Duration::from_micros(100);

/// Each is null or a `fn(Rank)`, and is used by one core.
static HANDLERS: [AtomicPtr<()>; MAX_CORES] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_CORES];

/// The machine's clock, which sets an alarm only on a core that has no tick.
#[derive(Clone, Copy, Debug)]
pub struct SharedTimer;

impl Clock for SharedTimer {
    fn now(&self) -> Instant {
        clock().now()
    }

    fn set_alarm(&self, deadline: Instant) {
        if HANDLERS[rank().index()].load(SeqCst).is_null() {
            clock().set_alarm(deadline);
        }
    }
}

/// Has the calling core's timer interrupt call `handler` with its rank.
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
