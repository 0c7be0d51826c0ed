//! The second image answers each command with a reading.
#![no_std]
#![no_main]

use mpb::memory::Uncached;
use semihosting as _;
use two_images::{QUEUES, RESTART, Reading, board};

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: neither image uses the region for anything else.
    let (mut readings, mut commands) =
        unsafe { QUEUES.second(Uncached, board::doorbell()) }.unwrap();
    for number in 0.. {
        match commands.recv().unwrap() {
            RESTART => break,
            command => readings.send(Reading { number, value: command as f32 / 2.0 }).unwrap(),
        }
    }
    // SAFETY: it is this image's own vector table. Its start-up code clears its RAM.
    unsafe { cortex_m::asm::bootload(board::SECOND_IMAGE as *const u32) }
}
