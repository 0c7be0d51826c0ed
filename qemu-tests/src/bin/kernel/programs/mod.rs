//! What runs after the conformance suite. To add a program, write a module and list it here.

mod executor;
mod logging;
mod port;

use mpb::{Endpoint, Error};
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
