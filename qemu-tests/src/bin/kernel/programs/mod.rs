//! What runs after the conformance suite. To add a program, write a module and list it here.

mod clocks;
#[cfg(all(feature = "full", target_has_atomic = "ptr"))]
mod embassy;
mod executor;
mod hotplug;
mod interrupts;
mod logging;
mod masked;
mod port;
#[cfg(not(target_arch = "arm"))]
pub mod preemptive;
#[cfg(feature = "full")]
mod rpc;
pub mod shootdown;
#[cfg(target_has_atomic = "8")]
mod spsc;
mod traps;

use mpb::{Endpoint, Error};
use mpb_conformance::Verdict;
use qemu_tests::examples;

use crate::Kernel;

/// Runs on every core, with that core's own memory. It panics on a wrong result.
type Program = fn(&mut Endpoint<Kernel>, &mut [u8]) -> Result<(), Error>;

pub const ALL: &[(&str, Program)] = &[
    ("port::the_doorbell_interrupts", port::the_doorbell_interrupts),
    ("port::the_alarm_ends_a_sleep", port::the_alarm_ends_a_sleep),
    ("clocks::a_tick_goes_on_during_a_long_wait", clocks::a_tick_goes_on_during_a_long_wait),
    #[cfg(target_arch = "arm")]
    ("clocks::a_tick_is_counted_once", clocks::a_tick_is_counted_once),
    #[cfg(target_arch = "arm")]
    ("masked::a_priority_mask_counts_as_a_mask", masked::a_priority_mask_counts_as_a_mask),
    ("executor::the_doorbell_wakes_a_future", executor::the_doorbell_wakes_a_future),
    ("logging::timer_interrupts_log_through_halves", logging::timer_interrupts_log_through_halves),
    #[cfg(target_has_atomic = "8")]
    ("spsc::a_stream_wakes_both_ends", spsc::a_stream_wakes_both_ends),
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
    (
        "traps::a_call_leaves_a_floating_point_sum_alone",
        traps::a_call_leaves_a_floating_point_sum_alone,
    ),
    ("traps::an_interrupt_preserves_every_register", traps::an_interrupt_preserves_every_register),
    ("masked::a_masked_wait_lets_no_interrupt_in", masked::a_masked_wait_lets_no_interrupt_in),
    (
        "masked::a_masked_call_to_a_silent_core_times_out",
        masked::a_masked_call_to_a_silent_core_times_out,
    ),
    ("masked::a_wait_in_a_handler_times_out", masked::a_wait_in_a_handler_times_out),
    ("examples::shootdown", shootdown::no_core_uses_a_stale_translation),
    #[cfg(feature = "full")]
    ("examples::rpc", rpc::tasks_keep_a_store),
    #[cfg(all(feature = "full", target_has_atomic = "ptr"))]
    ("embassy::rpc_and_pages", embassy::tasks_call_and_sleep),
    ("examples::hotplug", hotplug::cores_start_late_leave_and_return),
    #[cfg(not(target_arch = "arm"))]
    (
        "preemptive::threads_migrate_while_all_happens",
        preemptive::threads_migrate_while_all_happens,
    ),
    #[cfg(not(target_arch = "arm"))]
    ("preemptive::a_panic_stops_the_others", preemptive::a_panic_stops_the_others),
];
