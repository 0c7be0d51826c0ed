//! Linux: shared mappings, futexes, and the set-up of a rank's process.

mod child;
mod locks;
mod mapping;
#[cfg(feature = "link")]
pub(crate) mod offload;
mod syscalls;

pub(crate) use child::tie_to_launcher;
pub(crate) use locks::{Lock, Locks};
pub(crate) use mapping::{Mapping, MemoryFile};
pub(crate) use rustix::param::page_size;
pub(crate) use syscalls::{clear_and_wake, current_cpu, is_alive, now, wait_while};
