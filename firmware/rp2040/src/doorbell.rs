//! The SIO's FIFO as mpb's doorbell, beside embassy-rp's own use of it.
//!
//! embassy-rp has the FIFO's handler on core 1. It makes any interrupt pending that a word asks for, so the doorbell
//! is `TIMER_IRQ_3` on both cores, and a program supplies that handler. Any that is spare will do, but the emulator
//! lacks those that are only for software.

use embassy_rp::interrupt::{self, InterruptExt};
use embassy_rp::multicore::current_core;
use embassy_rp::pac::SIO;
use mpb::ports::Interrupts;
use mpb::ports::cortex_m::Mailbox;
use mpb::smp::Kernel;
use mpb::{Instant, Rank};

const PEND_DOORBELL: u32 = 0xcafe_0000 | interrupt::TIMER_IRQ_3 as u32;

pub fn this_core() -> Rank {
    Rank(current_core() as u8)
}

pub fn mailbox() -> Mailbox {
    let (is_full, push) =
        (|| !SIO.fifo().st().read().rdy(), || SIO.fifo().wr().write_value(PEND_DOORBELL));
    Mailbox::fifo(this_core(), interrupt::TIMER_IRQ_3, is_full, push)
}

/// Lets the doorbell interrupt the calling core. Core 0 calls it only after it has started core 1, which takes the FIFO.
pub fn enable() {
    // SAFETY: no critical section relies on these being off.
    unsafe {
        interrupt::TIMER_IRQ_3.enable();
        (this_core() == Rank(0)).then(|| interrupt::SIO_IRQ_PROC0.enable());
    }
}

#[embassy_rp::interrupt]
fn SIO_IRQ_PROC0() {
    // The flags of overflow and underflow raise this interrupt too, and a write of 1 clears them.
    SIO.fifo().st().write_value(SIO.fifo().st().read());
    while SIO.fifo().st().read().vld() {
        SIO.fifo().rd().read();
    }
    interrupt::TIMER_IRQ_3.pend();
}

pub struct Pico;

// SAFETY: nothing switches threads.
unsafe impl Kernel for Pico {
    fn core() -> usize {
        this_core().index()
    }

    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        let were_on = !mailbox().is_masked();
        mailbox().masked(|| section(were_on))
    }

    fn send_ipi(core: Rank) {
        mailbox().raise(core);
    }

    fn now() -> Option<Instant> {
        Some(Instant::from_nanos(1000 * embassy_time::Instant::now().as_micros()))
    }
}
