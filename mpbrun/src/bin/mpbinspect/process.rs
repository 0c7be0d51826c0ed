//! Finding the memory of a running job.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// How /proc shows the file of a `Job`.
const MEMORY: &str = "/memfd:mpb (deleted)";

/// A path to the job's memory that `pid` has open, or else one of its children: the process that a
/// user starts as `mpbrun` leaves the job to its child.
pub fn memory_of(pid: u32) -> Result<PathBuf> {
    let process = Path::new("/proc").join(pid.to_string());
    let own = memory_in(&process).with_context(|| format!("cannot look at process {pid}"))?;
    let others = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    let parent = format!("\nPPid:\t{pid}\n");
    let mut children = others
        .filter(|it| fs::read_to_string(it.join("status")).is_ok_and(|it| it.contains(&parent)));
    own.or_else(|| children.find_map(|child| memory_in(&child).ok()?))
        .with_context(|| format!("process {pid} is neither a rank nor a launcher"))
}

fn memory_in(process: &Path) -> std::io::Result<Option<PathBuf>> {
    let mut files = fs::read_dir(process.join("fd"))?.flatten().map(|entry| entry.path());
    Ok(files.find(|file| fs::read_link(file).is_ok_and(|it| it == Path::new(MEMORY))))
}
