//! One endpoint for several threads, or for a task and its interrupt handlers.
//!
//! | Who | Uses |
//! |---|---|
//! | a thread or task | a [`Handle`], which lets go of the lock while it waits |
//! | an interrupt handler | [`Shared::try_lock`], then the `try_` calls |
//! | a panic or exit path | [`Shared::lock_within`] |
//!
//! ```
//! # use mpb::{Geometry, Tag};
//! # mpb::hosted::threads(Geometry::new(2), |ep| {
//! let other = ep.rank().next(2);
//! let shared = ep.share();
//! std::thread::scope(|scope| {
//!     scope.spawn(|| shared.handle().send(other, Tag(0), &[7u8; 100_000]).unwrap());
//!     let got = shared.handle().recv(other, &mut [0u8; 100_000]).unwrap();
//!     assert_eq!(got.len, 100_000);
//! });
//! # });
//! ```

mod claims;
mod handle;
mod lock;

pub use claims::Claims;
pub use handle::Handle;
pub use lock::{Sharable, Shared};
