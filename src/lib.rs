//! Passes messages and calls between cores: `no_std`, with no heap and no compare-and-swap. There are three ways in. Each is
//! one declaration, and links none of the others' code. The first and the last of these programs need the feature `hosted`.
//!
//! # A closure on any core: [`smp`]
//!
//! For a kernel whose cores share an address space. It implements the three functions of [`smp::Kernel`]; here threads stand in.
//!
//! ```
//! use mpb::Rank;
//! use mpb::hosted::{ThreadKernel, run_smp};
//! use mpb::smp::{Kernel, Smp};
//!
//! static SMP: Smp<ThreadKernel, 4> = Smp::new();
//!
//! let ask_core_2 = |_| SMP.call_on(Rank(2), || ThreadKernel::core() * 10);
//! assert_eq!(run_smp(&SMP, 4, |_kicks| (), ask_core_2), [Some(Ok(20)); 4]);
//! ```
//!
//! # A queue between two cores: [`spsc`]
//!
//! For values of one type. [`spsc::duplex`] does the same between two programs that are built apart.
//!
//! ```
//! static QUEUE: mpb::spsc::Queue<u32, 16> = mpb::spsc::Queue::new();
//!
//! let (mut sender, mut receiver) = QUEUE.try_split().unwrap();
//! std::thread::spawn(move || sender.try_send(7).unwrap()).join().unwrap();
//! assert_eq!(receiver.try_recv(), Ok(7));
//! ```
//!
//! # Messages of any size: an [`Endpoint`]
//!
//! For ranks that may restart, or have no coherent caches. Each owns a message-passing buffer (MPB). A program that is generic
//! over its [`Platform`] runs in a kernel, as Linux processes or threads, and in a simulator.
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
//! # What else an endpoint does
//!
//! | To | Start at | Feature |
//! |---|---|---|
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
//! add their traits to errors and names. The manual is in the package's `docs` folder, which docs.rs shows under *Source*.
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
mod payload;
mod platform;
mod protocol;
mod rank_set;
mod ring;
mod sealed;
mod services;
#[cfg(feature = "sim")]
pub mod sim;
pub mod spsc;
pub mod trace;

pub use endpoint::sources::OnlyFrom;
pub use endpoint::view::Reborrowed;
pub use endpoint::{
    Bare, Borrowed, Buffer, Capacity, Completion, Endpoint, Mpbs, Request, Requests, Reservation,
    Timed, halves,
};
pub use error::{Error, ErrorKind, GeometryError, LayoutField, SendFailure};
pub use memory::geometry::Geometry;
pub use memory::shape::{FixedGeometry, Shape};
pub use names::{Envelope, Exit, Lane, OnLane, Rank, Service, Source, Tag};
pub use payload::{Receivable, Sendable};
pub use platform::{Instant, Interruptible, Port, Wait, ports};
#[cfg(any(feature = "hosted", feature = "sim"))]
pub use protocol::HeapChannels;
pub use protocol::{ChannelTable, Channels, LentChannels, Local, MatchesTags, Platform, mark};
pub use rank_set::{RankSet, RankSetIter};
pub use services::collectives::{
    AnyPlace, Arrived, BitAnd, BitOr, BitXor, Group, Max, Min, Place, Product, Reduction, Sum, Team,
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
