//! The lowest floor: how lines are read and written, and how a core sleeps, wakes and tells time.

mod access;
mod cache;
mod copy;
mod direct;
pub(crate) mod event;
pub(crate) mod handlers;
mod interruptible;
mod map;
mod port;
pub mod ports;

pub use access::{Address, Intent, Location, Memory};
pub use cache::{Cache, CacheLine, Coherent, Uncached};
pub use direct::{Direct, RawLocation};
pub use interruptible::Interruptible;
pub(crate) use interruptible::{Held, Masked, WrongCore};
pub use map::{Adjacent, Map};
pub use port::{Instant, Port, Wait};
