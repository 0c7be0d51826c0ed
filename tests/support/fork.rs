//! A child process that does not `exec`.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::process::{Pid, WaitOptions, waitpid};

const PATIENCE_SECONDS: u32 = 60;

/// Gives a forked child's copy of `value` to `body`, and returns the parent's once that has ended well.
pub fn in_child<T>(value: T, body: impl FnOnce(T)) -> T {
    // SAFETY: the child runs only `body`, and the C library keeps its allocator usable there.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork");
    let Some(child) = Pid::from_raw(child) else {
        // SAFETY: it takes no pointer. The signal ends a child that hangs.
        unsafe { libc::alarm(PATIENCE_SECONDS) };
        let has_failed = catch_unwind(AssertUnwindSafe(|| body(value))).is_err();
        // SAFETY: it takes no pointer, and runs none of the parent's exit handlers.
        unsafe { libc::_exit(has_failed.into()) }
    };
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "the child ended with {status:?}");
    value
}
