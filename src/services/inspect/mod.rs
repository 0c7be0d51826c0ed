//! A post-mortem from the MPBs alone: who is attached, asleep or marked, and what lies unread.
//!
//! It needs no help from the ranks and changes nothing. Any bytes give a report or a refusal.
//!
//! | Where | How |
//! |---|---|
//! | a kernel's panic handler | [`Mpbs::post_mortem`](crate::Mpbs::post_mortem), [`PostMortem::new`] |
//! | a dump, an ivshmem file or a running job | `mpbinspect` |
//!
//! A rank publishes how far it has read before it sleeps or leaves. One that is awake, has crashed
//! or has [halves](crate::halves) out may have read up to half a lane more than it has said.

#[cfg(any(feature = "hosted", feature = "sim"))]
pub(crate) mod deadlock;
mod dump;
mod post_mortem;
mod report;
mod unread;
pub(crate) mod words;

pub use post_mortem::PostMortem;
#[doc(hidden)]
pub use {
    dump::{Dump, DumpError},
    post_mortem::State,
    unread::Unread,
};
