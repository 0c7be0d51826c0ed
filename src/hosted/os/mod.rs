//! An operating system as a platform. Linux has processes and threads, and any other system threads.
//!
//! `--cfg mpb_portable` makes Linux do without its own calls, so that the other path is tested.

mod control;
mod doorbell;
mod futex;
mod linger;
#[cfg(all(target_os = "linux", not(mpb_portable)))]
pub(crate) mod linux;
mod mask;
mod napping;
#[cfg(not(all(target_os = "linux", not(mpb_portable))))]
pub(crate) mod portable;
#[cfg(all(test, target_os = "linux", not(mpb_portable)))]
mod tests;
#[cfg(feature = "trace")]
pub(crate) mod tracks;
mod watcher;
mod yielding;

pub(crate) use control::{Controls, Stuck};
pub(crate) use doorbell::Silence;
pub use futex::{Futex, in_call};
pub use napping::Napping;

#[cfg(all(target_os = "linux", not(mpb_portable)))]
pub(crate) use self::linux as system;
#[cfg(not(all(target_os = "linux", not(mpb_portable))))]
pub(crate) use self::portable as system;
