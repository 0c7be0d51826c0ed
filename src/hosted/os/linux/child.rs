//! What a rank's process does between `fork` and `exec`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

use super::MemoryFile;

/// Has the process of `command` inherit `memory`, and die with the thread that spawns it.
pub(crate) fn tie_to_launcher(command: &mut Command, memory: Arc<MemoryFile>) {
    let launcher = getpid();
    let prepare = move || -> io::Result<()> {
        fcntl_setfd(memory.as_fd(), FdFlags::empty())?;
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // No signal comes for a parent that has died already.
        if getppid() == Some(launcher) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    // SAFETY: `prepare` makes only system calls; it neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) };
}
