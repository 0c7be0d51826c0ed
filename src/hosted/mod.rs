//! Ranks as processes or threads.
//!
//! | To | Use |
//! |---|---|
//! | be a rank under `mpbrun` | [`attach`], or [`join`] to wait for nobody |
//! | run a whole job inside a test | [`threads`](threads()) |
//! | test what a kernel does through [`smp`](crate::smp) | [`run_smp`] |
//! | share a file with guests or unrelated processes | [`attach_file`] |
//! | start the threads yourself | [`Job`] |
//!
//! Threads need only `std`. The rest needs Linux.

mod deadlock;
mod error;
mod job;
mod mpbs;
mod os;
mod smp;
mod threads;
#[cfg(feature = "trace")]
mod tracing;

#[doc(hidden)]
pub use deadlock::{Deadlock, DeadlockWatch};
pub use error::Error;
pub use job::Job;
pub use mpbs::{Hosted, MappedMpbs};
pub use smp::{ThreadKernel, run_smp};
pub use threads::{threads, threads_within};

#[doc(hidden)]
pub use os::in_call;
pub use os::{Futex, Napping};

#[cfg(all(target_os = "linux", not(mpb_portable)))]
mod claim;
#[cfg(all(target_os = "linux", not(mpb_portable)))]
mod file;
#[cfg(not(all(target_os = "linux", not(mpb_portable))))]
mod heap;
#[cfg(all(target_os = "linux", not(mpb_portable)))]
mod launch;
#[cfg(feature = "link")]
mod linking;
#[cfg(all(target_os = "linux", not(mpb_portable)))]
mod nodes;
#[cfg(all(target_os = "linux", not(mpb_portable)))]
mod sleepers;
#[cfg(all(target_os = "linux", not(mpb_portable)))]
mod ticket;
#[cfg(feature = "link")]
mod udp;

#[cfg(not(all(target_os = "linux", not(mpb_portable))))]
use self::heap::Backing;
#[cfg(all(target_os = "linux", not(mpb_portable)))]
use self::ticket::Backing;
#[cfg(all(target_os = "linux", not(mpb_portable)))]
pub use self::{
    file::attach_file,
    launch::{attach, join},
};
#[cfg(all(target_os = "linux", not(mpb_portable)))]
#[doc(hidden)]
pub use nodes::Nodes;
#[cfg(feature = "link")]
pub use udp::Udp;

#[cfg(all(feature = "link", not(all(target_os = "linux", not(mpb_portable)))))]
compile_error!("the features `hosted` and `link` go together only on Linux");
