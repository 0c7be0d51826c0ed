//! What runs after the conformance suite. To add a program, write a module and list it here.

mod port;
mod ring;
mod stencil;

use mpb::{Endpoint, Error};

use crate::Kernel;

/// Runs on every core, with that core's own memory. It panics on a wrong result.
type Program = fn(&mut Endpoint<Kernel>, &mut [u8]) -> Result<(), Error>;

pub const ALL: &[(&str, Program)] = &[
    // One line each, in the order in which they run.
    ("port::the_doorbell_interrupts", port::the_doorbell_interrupts),
    ("port::the_alarm_ends_a_sleep", port::the_alarm_ends_a_sleep),
    ("examples::ring", ring::run),
    ("examples::stencil", stencil::run),
];
