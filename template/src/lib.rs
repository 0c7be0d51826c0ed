//! What the cores do together. This is the part to edit.
//!
//! It is generic over the kernel, so the tests on this machine run the same code.
#![no_std]

extern crate alloc;

use alloc::format;
use core::fmt;
use core::time::Duration;

use mpb::Rank;
use mpb::smp::{Error, Kernel, Smp, Targets};

pub const MAX_CORES: usize = 16;

/// Prints a line.
pub type Print = fn(fmt::Arguments);

/// Runs on core 0, once all cores are online.
pub fn run<K: Kernel>(smp: &Smp<K, MAX_CORES>, print: Print) -> Result<(), Error> {
    // The closure borrows from this stack, and interrupts each core to run there.
    let cores = smp.online_cores();
    smp.call(Targets::All, || {
        print(format_args!("hello from core {} of {}", K::core(), cores.len()))
    })?;

    let soon = smp.within(Duration::from_secs(30));
    for core in cores.iter().filter(|&core| core != Rank(0)) {
        let answer = soon.call_on(core, || format!("{}", 10 * K::core()))?;
        assert_eq!(answer.parse(), Ok(10 * core.index()));
        print(format_args!("core {core} answered with {answer}"));
    }
    Ok(())
}
