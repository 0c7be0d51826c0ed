//! A deterministic simulator of cores whose caches are not coherent.
//!
//! It runs the same protocol code as a kernel does, on one thread, and switches between the ranks at
//! any access to an MPB. The seed decides everything, so a failure can be replayed.
//!
//! ```
//! use mpb::sim::{Caches, Sim};
//! use mpb::{Geometry, Source, Tag};
//!
//! for sim in Sim::new(Geometry::scc(3)).with_caches(Caches::WriteBack).seeds(100) {
//!     sim.run(|ep| {
//!         ep.send(ep.rank().next(3), Tag(0), b"hello").unwrap();
//!         let got = ep.recv(Source::Any, &mut [0u8; 5]).unwrap();
//!         assert_eq!(got.from, ep.rank().previous(3));
//!     });
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | replay a failure | the `MPB_SEED` that it prints, or [`Sim::with_seed`] |
//! | kill, restart or stall a rank, or damage memory | [`Sim::with_event`], [`Core::after`] |
//! | have the doorbell interrupt a rank at any access | [`Calls::serving`](crate::calls::Calls::serving), [`Interruptible`](crate::Interruptible) |
//! | run futures | [`Core::block_on`] |
//! | count line transfers and doorbells | [`Run::counts`], [`Core::counts`] |
//! | have ranks run in parallel, in modelled time | [`Sim::with_model`], [`Core::pause`] |
//! | see a timeline | [`Sim::with_trace`] |
//! | run threads that migrate, on [`smp`](crate::smp) | [`Sim::run_smp`] |
//! | attach by hand | [`Sim::boot`] |

mod caches;
mod cause;
mod confined;
mod cores;
mod event;
mod executor;
mod failure;
mod fiber;
mod job;
mod line;
mod machine;
mod model;
mod program;
mod recording;
mod smp;

pub use caches::{Caches, Counts};
pub use cause::Cause;
pub use cores::{Core, Simulated};
pub use event::Event;
pub use failure::Failure;
pub use job::{Run, Sim};
pub use machine::STEP;
pub use model::{Access, CostModel, Flat, SccMesh};
pub use recording::Recording;
pub use smp::SimKernel;
