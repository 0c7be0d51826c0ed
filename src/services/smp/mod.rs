//! One static for a kernel: run a closure on any core, from any thread.
//!
//! It is for cores with one address space and coherent caches. The kernel implements [`Kernel`],
//! declares an [`Smp`], and calls [`online`](Smp::online) on each core and [`interrupt`](Smp::interrupt)
//! in the IPI's handler. Here threads stand in for the cores:
//!
//! ```
//! use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
//!
//! use mpb::smp::{Smp, Targets};
//!
//! static SMP: Smp<mpb::hosted::ThreadKernel, 4> = Smp::new();
//!
//! let counts = mpb::hosted::run_smp(&SMP, 4, |_kicks| (), |_core| {
//!     let count = AtomicU32::new(0);
//!     SMP.call(Targets::Others, || _ = count.fetch_add(1, Relaxed)).unwrap();
//!     count.into_inner()
//! });
//! assert_eq!(counts, [Some(3); 4]);
//! ```

mod call;
mod caller;
mod cores;
mod error;
mod hotplug;
mod kernel;
mod kick;
mod lock;
mod mailbox;
mod serve;
mod stop;

pub use caller::Caller;
pub use cores::Smp;
pub use error::Error;
pub use kernel::Kernel;
pub use kick::{Kick, Kicks};
pub use stop::Parked;

pub use crate::rank_set::Targets;
