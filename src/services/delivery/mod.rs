//! Delivery by interrupt: a lane's messages reach a handler while the rank is busy with other work.
//!
//! ```
//! use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
//!
//! use mpb::{Error, Geometry, Lane, Rank, Tag};
//!
//! let sums = mpb::hosted::threads(Geometry::new(3), |ep| -> Result<u32, Error> {
//!     ep.send(Rank(0).on(Lane(1)), Tag(0), &10u32)?;
//!     let sum = AtomicU32::new(0);
//!     if ep.rank() == Rank(0) {
//!         ep.take_inbox::<3>(Lane(1))?.serving(
//!             |message| _ = sum.fetch_add(message.unwrap().0, Relaxed),
//!             || while sum.load(Relaxed) < 30 {},
//!         );
//!     }
//!     ep.barrier().map(|()| sum.into_inner())
//! });
//! assert_eq!(sums, [Ok(30), Ok(0), Ok(0)]);
//! ```

pub(super) mod drain;
mod inbox;

pub use drain::Deliverable;
pub use inbox::Inbox;
