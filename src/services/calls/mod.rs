//! Calls on other cores: run this function there now, and tell me when all have.
//!
//! ```
//! use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
//!
//! use mpb::calls::{CallError, Function, Functions, Targets};
//! use mpb::{Geometry, Lane};
//!
//! let totals = mpb::hosted::threads(Geometry::new(4), |ep| -> Result<u64, CallError> {
//!     let total = AtomicU64::new(0);
//!     let add = Function::new(|_, amount: u64| _ = total.fetch_add(amount, Relaxed));
//!     let functions: &Functions = &[&add];
//!     let calls = ep.take_calls::<4>(Lane(1), functions)?;
//!     calls.serving(|| {
//!         calls.call(Targets::Others, &add, 10)?;
//!         ep.barrier()?;
//!         Ok(total.load(Relaxed))
//!     })
//! });
//! assert_eq!(totals, [Ok(30); 4]);
//! ```

mod error;
mod exchange;
mod function;
mod handle;
mod server;
mod waiting;

pub use error::CallError;
pub use function::{Function, Functions, MAX_BYTES, Registered};
pub use handle::{Calls, Timed};

pub use crate::rank_set::Targets;
