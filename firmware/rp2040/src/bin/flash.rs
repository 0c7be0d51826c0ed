//! Runs a closure on the other core, and then parks that core in RAM, as a write to flash needs.
#![no_std]
#![no_main]

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use embassy_rp::interrupt;
use mpb::Rank;
use mpb::smp::{Kernel, Parked, Smp};
use rp2040::doorbell::{self, Pico};
use rp2040::say;

static SMP: Smp<Pico, 2> = Smp::new();
/// What core 1 has done so far, running from flash.
static STEPS: AtomicU32 = AtomicU32::new(0);

#[interrupt]
fn TIMER_IRQ_3() {
    SMP.interrupt();
}

#[unsafe(link_section = ".data.park")]
#[unsafe(no_mangle)]
#[inline(never)]
fn park(parked: &Parked<Pico>) {
    parked.wait();
}

/// Stands in for the ROM's functions that erase and program. The emulator fails if either core fetches from flash
/// while this runs.
#[unsafe(link_section = ".data.write_flash")]
#[unsafe(no_mangle)]
#[inline(never)]
fn write_flash() {
    for _ in 0..1000 {
        cortex_m::asm::nop();
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    rp2040::start_core1(rp2040::init(), || {
        doorbell::enable();
        SMP.online().unwrap();
        loop {
            STEPS.store(STEPS.load(Relaxed) + 1, Relaxed);
        }
    });
    doorbell::enable();
    SMP.online().unwrap();
    while SMP.online_cores().len() < 2 {}

    assert_eq!(SMP.call_on(Rank(1), Pico::core), Ok(1));
    for _ in 0..10 {
        SMP.stop_the_world_in(park, write_flash).unwrap();
        let steps = STEPS.load(Relaxed);
        while STEPS.load(Relaxed) == steps {}
    }
    say(format_args!("passed"));
    rp2040::sleep()
}
