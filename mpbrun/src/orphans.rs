//! Ending every process that a job has started, however far down and in whatever session.

use std::io;

use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpid, kill_process, set_child_subreaper,
    waitid, waitpid,
};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// While this lives, a descendant whose parent dies becomes a child of this process. Dropping it
/// kills the children, then theirs, until none is left.
pub struct Orphans {
    /// Children from before the job. A shell leaves one behind for `mpbrun ... > >(tee log)`.
    spared: Vec<Pid>,
}

impl Orphans {
    pub fn adopt() -> io::Result<Self> {
        set_child_subreaper(Some(getpid()))?;
        Ok(Orphans { spared: children() })
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        loop {
            // The id of a child stays its own until it is waited for, so no stranger can be hit.
            let mut killed = children();
            killed.retain(|&pid| {
                !self.spared.contains(&pid) && kill_process(pid, Signal::KILL).is_ok()
            });
            if killed.is_empty() {
                return;
            }
            for pid in killed {
                let _ = retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
            }
        }
    }
}

fn children() -> Vec<Pid> {
    // Mostly there are none, and that can be told without reading all of /proc.
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if waitid(WaitId::All, peek).is_err() {
        return Vec::new();
    }
    let mut system = System::new();
    let no_details = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, no_details);
    let this = sysinfo::Pid::from_u32(std::process::id());
    let children = system.processes().values().filter(|process| process.parent() == Some(this));
    children.filter_map(|child| Pid::from_raw(child.pid().as_u32() as i32)).collect()
}
