//! Message passing between cores through per-core message-passing buffers (MPBs): `no_std`, with no
//! heap, no compare-and-swap and no need for coherent caches.
//!
//! Each rank of a job has an [`Endpoint`]. A program that is generic over its [`Platform`] runs in a
//! kernel, as Linux processes or threads, and in a simulator.
//!
//! ```
//! use mpb::{Endpoint, Error, Geometry, Platform, Source, Sum, Tag};
//!
//! fn talk<P: Platform>(ep: &mut Endpoint<P>) -> Result<u32, Error> {
//!     ep.send(ep.rank().next(ep.ranks()), Tag(7), &10u32)?;
//!     let (number, _) = ep.recv_value::<u32>(Source::Any)?;
//!     ep.allreduce_value(number, Sum)
//! }
//!
//! assert_eq!(mpb::hosted::threads(Geometry::new(4), talk), [Ok(40); 4]);
//! ```
//!
//! | To | Start at | Feature |
//! |---|---|---|
//! | run a closure on any core of a kernel, kick a core, stop the world | [`smp`] | |
//! | pass values between two cores, with no endpoint | [`spsc`] | |
//! | the same, between two programs that are built apart | [`spsc::duplex`] | |
//! | attach in a kernel | [`Mpbs`], [`Port`], [`ports`]; [`memory`] for other MPBs than a static | |
//! | attach as a process or thread | `hosted` | `hosted` |
//! | send and receive | [`Endpoint::send`], [`Endpoint::recv`], [`Endpoint::within`] | |
//! | receive by tag | [`Endpoint::matching`] | |
//! | not wait | [`Endpoint::try_recv`], [`Endpoint::requests`], [`Endpoint::recv_async`] | |
//! | have many tasks send enums, and call services | `tasks` | `tasks`, `postcard` |
//! | send or receive in an interrupt handler | [`halves`] | |
//! | bring cores up one at a time, or take one down | [`hotplug`] | |
//! | run a function on ranks that share no address space | [`calls`] | |
//! | have messages interrupt a busy core | [`delivery`] | |
//! | act together | [`Endpoint::barrier`], [`Team`] | |
//! | run a handler on another rank | [`active_messages`] | |
//! | write or read in the MPB itself | [`Endpoint::reserve`], [`Endpoint::put`] | |
//! | use one endpoint from several threads | `shared` | `shared` |
//! | reach ranks that share no memory | `link` | `link` |
//! | see where the time goes, or why a job is stuck | [`trace`], [`inspect`] | `trace` for processes |
//! | test against stale caches and failures | `sim` | `sim` |
//!
//! The features `x86_64`, `riscv`, `aarch64` and `cortex-m` add those [`ports`], and `defmt` and `serde`
//! add their traits to errors and names. The manual is in the `docs` folder.
#![no_std]

#[cfg(all(feature = "alloc", feature = "tasks"))]
extern crate alloc;
#[cfg(any(test, feature = "hosted", feature = "sim"))]
extern crate std;

mod endpoint;
mod error;
mod fingerprint;
#[cfg(feature = "hosted")]
pub mod hosted;
#[cfg(feature = "link")]
pub mod link;
pub mod memory;
mod names;
mod on_drop;
mod parts;
mod platform;
mod protocol;
mod rank_set;
mod ring;
mod services;
#[cfg(feature = "sim")]
pub mod sim;
pub mod spsc;
pub mod trace;

#[cfg(feature = "hosted")]
pub use endpoint::GrowingRequests;
pub use endpoint::{
    Bare, Borrowed, Buffer, Completion, Completions, Endpoint, Mpbs, OnlyFrom, Request, Requests,
    Reservation, Synchronous, Timed, halves,
};
pub use error::{Error, ErrorKind, GeometryError, LayoutField, SendFailure};
pub use memory::geometry::Geometry;
pub use memory::shape::{FixedGeometry, Shape};
pub use names::{Envelope, Exit, Lane, OnLane, Rank, Service, Source, Tag};
pub use platform::{Instant, Interruptible, Port, Wait, ports};
pub use protocol::{Channels, LentChannels, Local, MatchesTags, Platform, mark};
pub use rank_set::{RankSet, RankSetIter};
pub use services::collectives::{
    AnyPlace, Arrived, BitAnd, BitOr, BitXor, Element, Group, Max, Min, Place, Product, Reduction,
    Sum, Team,
};
pub use services::matching::{Matching, Unexpected};
pub use services::one_sided::{Allocator, Block, Flag};
#[cfg(feature = "shared")]
pub use services::shared;
#[cfg(feature = "tasks")]
pub use services::tasks;
pub use services::{active_messages, calls, delivery, hotplug, inspect, smp};
pub use zerocopy;

/// Runs the programs in the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/active-messages.md")]
#[doc = include_str!("../docs/async.md")]
#[doc = include_str!("../docs/calls.md")]
#[doc = include_str!("../docs/collectives.md")]
#[doc = include_str!("../docs/firmware.md")]
#[doc = include_str!("../docs/halves.md")]
#[doc = include_str!("../docs/hosted.md")]
#[doc = include_str!("../docs/messages.md")]
#[doc = include_str!("../docs/mpi.md")]
#[doc = include_str!("../docs/one-sided.md")]
#[doc = include_str!("../docs/porting.md")]
#[doc = include_str!("../docs/seeing.md")]
#[doc = include_str!("../docs/sharing.md")]
#[doc = include_str!("../docs/simulator.md")]
#[doc = include_str!("../docs/smp.md")]
#[doc = include_str!("../docs/spsc.md")]
#[doc = include_str!("../docs/zero-copy.md")]
struct Manual;
