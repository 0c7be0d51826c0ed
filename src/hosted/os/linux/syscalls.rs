//! What a hosted port asks of Linux.

use core::num::NonZeroU32;
use core::sync::atomic::AtomicU32;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use rustix::thread::futex::{self, Flags, Timespec, WakeOp, WakeOpCmp};
use rustix::thread::sched_getcpu;
use rustix::time::{ClockId, clock_gettime};

use crate::Instant;

/// The monotonic clock, which is also the one that a futex's deadline is read on.
#[inline]
pub(crate) fn now() -> Instant {
    let time = clock_gettime(ClockId::Monotonic);
    Instant::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The kernel clears the bit and wakes in one step. Were these two, a ringer that is stopped or
/// killed between them would leave a sleeper whom no other ringer wakes.
pub(crate) fn clear_and_wake(word: &AtomicU32, bit: u32) {
    let (all, bit) = (i32::MAX as u32, bit as u16);
    // This fails only for an address that is not mapped.
    let _ = futex::wake_op(word, Flags::empty(), all, 0, word, WakeOp::AndN, WakeOpCmp::Eq, bit, 0);
}

/// Sleeps if `word` has `value`, and may wake for no reason. `false` once `deadline` has passed.
pub(crate) fn wait_while(word: &AtomicU32, value: u32, deadline: Option<Instant>) -> bool {
    let deadline = deadline.map(Instant::as_nanos).map(|nanos| Timespec {
        tv_sec: (nanos / 1_000_000_000) as _,
        tv_nsec: (nanos % 1_000_000_000) as _,
    });
    let woken = futex::wait_bitset(word, Flags::empty(), value, deadline.as_ref(), NonZeroU32::MAX);
    matches!(woken, Ok(()) | Err(Errno::AGAIN | Errno::INTR))
}

pub(crate) fn current_cpu() -> Option<u32> {
    u32::try_from(sched_getcpu()).ok()
}

pub(crate) fn is_alive(process: u32) -> bool {
    let pid = i32::try_from(process).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}
