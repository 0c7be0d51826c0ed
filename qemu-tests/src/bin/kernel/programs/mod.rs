//! What runs after the conformance suite. To add a program, write a module and list it here.

#[cfg(all(feature = "full", target_has_atomic = "ptr"))]
mod embassy;
mod executor;
mod hotplug;
mod interrupts;
mod logging;
mod port;
mod rpc;
pub mod shootdown;

use mpb::{Endpoint, Error};
use mpb_conformance::Verdict;
use qemu_tests::examples;

use crate::Kernel;

/// Runs on every core, with that core's own memory. It panics on a wrong result.
type Program = fn(&mut Endpoint<Kernel>, &mut [u8]) -> Result<(), Error>;

pub const ALL: &[(&str, Program)] = &[
    ("port::the_doorbell_interrupts", port::the_doorbell_interrupts),
    ("port::the_alarm_ends_a_sleep", port::the_alarm_ends_a_sleep),
    ("executor::the_doorbell_wakes_a_future", executor::the_doorbell_wakes_a_future),
    ("logging::timer_interrupts_log_through_halves", logging::timer_interrupts_log_through_halves),
    ("examples::ring", examples::ring),
    ("examples::stencil", examples::stencil),
    ("examples::shards", examples::shards),
    ("examples::sort", examples::sort),
];

/// As a [`Program`], for one that needs the doorbell to interrupt.
type Interrupted = fn(&mut Endpoint<Kernel>) -> Result<Verdict, Error>;

pub const WITH_DOORBELL: &[(&str, Interrupted)] = &[
    ("interrupts::delivery_reaches_a_busy_core", interrupts::delivery_reaches_a_busy_core),
    (
        "interrupts::calls_cross_with_interrupts_masked",
        interrupts::calls_cross_with_interrupts_masked,
    ),
    ("examples::shootdown", shootdown::no_core_uses_a_stale_translation),
    ("examples::rpc", rpc::tasks_keep_a_store),
    #[cfg(all(feature = "full", target_has_atomic = "ptr"))]
    ("embassy::rpc_and_pages", embassy::tasks_call_and_sleep),
    ("examples::hotplug", hotplug::cores_start_late_leave_and_return),
];
