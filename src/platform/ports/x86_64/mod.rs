//! x86_64 in ring 0: an IPI, `hlt`, the time-stamp counter and the local APIC's timer.

mod apic;
mod clock;

pub use apic::{Ipi, LocalApic};
pub use clock::TscClock;
