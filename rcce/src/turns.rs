//! What comes before each access to anything that the ranks share.
//!
//! Another rank can learn from such an access that this one has got further, so this one's text
//! must be out by then. And a program can poll with any of them, so they must let other ranks run.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

/// A rank gives way once in so many accesses, as nothing tells whether they are polls or work.
const ACCESSES_PER_TURN: u32 = 64;
/// Ranks that poll leave a process that computes so many times their own share of its CPU.
const COURTESY: u32 = 4;

/// How many ranks take turns on a CPU. It orders nothing.
static SHARERS: AtomicU32 = AtomicU32::new(1);

thread_local! {
    /// The accesses since this rank last gave way, or made a call that waits for others.
    static ACCESSES: Cell<u32> = const { Cell::new(0) };
    static TURN_END: Cell<Option<Instant>> = const { Cell::new(None) };
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// Sets this up for a job of `ranks` on `cpus`. It comes before the ranks first meet.
pub fn begin(ranks: usize, cpus: usize) {
    SHARERS.store(ranks.div_ceil(cpus) as u32, Relaxed);
    // Output is a pipe here, but programs expect their lines to appear as they print them.
    // SAFETY: the C library's `stdout` is always a stream.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
    flush_text();
}

/// Comes before an operation that waits for other ranks, and so lets them run by itself.
#[inline]
pub fn before_wait() {
    flush_text();
    ACCESSES.set(0);
}

/// Comes before an access that never waits.
#[inline]
pub fn before_access() {
    flush_text();
    ACCESSES.set(ACCESSES.get() + 1);
    if ACCESSES.get() == ACCESSES_PER_TURN {
        give_way();
    }
}

#[inline]
fn flush_text() {
    // SAFETY: the C library's `stdout` is always a stream.
    unsafe {
        if __fpending(stdout) > 0 {
            libc::fflush(stdout);
        }
    }
}

/// A yield to a process that computes costs a whole time slice. So that a rank that works still
/// gets on beside one, its next turn lasts for a part of the time that it has given away.
#[cold]
fn give_way() {
    ACCESSES.set(0);
    let sharers = SHARERS.load(Relaxed);
    if sharers == 1 {
        return;
    }
    let before = Instant::now();
    if TURN_END.get().is_none_or(|end| end <= before) {
        thread::yield_now();
        let after = Instant::now();
        TURN_END.set(Some(after + (after - before) / (COURTESY * sharers)));
    }
}
