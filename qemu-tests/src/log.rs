//! The defmt logger, and the report of a panic.
//!
//! Each core builds a frame in a buffer of its own and writes it out whole. So no lock is held while
//! a value is formatted, and a core that panics inside a log call can still say so.

use core::fmt::Write;
use core::panic::PanicInfo;

use defmt::Encoder;
use heapless::{String, Vec};

use crate::arch::{self, MAX_CORES};
use crate::rank;

const LONGEST_FRAME: usize = 2048;

struct Frame {
    encoder: Encoder,
    bytes: Vec<u8, LONGEST_FRAME>,
}

impl Frame {
    const fn new() -> Self {
        Frame { encoder: Encoder::new(), bytes: Vec::new() }
    }
}

static mut FRAMES: [Frame; MAX_CORES] = [const { Frame::new() }; MAX_CORES];

fn with_own_frame(action: impl FnOnce(&mut Frame)) {
    // SAFETY: only this core uses it. Handlers log only if they never return.
    action(unsafe { &mut FRAMES[rank().index()] });
}

fn append_to(bytes: &mut Vec<u8, LONGEST_FRAME>) -> impl FnMut(&[u8]) {
    |more| bytes.extend_from_slice(more).expect("a log message is too long")
}

defmt::timestamp!("{=u8}", rank().0);

#[defmt::global_logger]
struct Logger;

// SAFETY: cores share nothing here, and a frame is reentered only by code that abandons the first.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        with_own_frame(|frame| {
            *frame = Frame::new();
            frame.encoder.start_frame(append_to(&mut frame.bytes));
        });
    }

    unsafe fn write(bytes: &[u8]) {
        with_own_frame(|frame| frame.encoder.write(bytes, append_to(&mut frame.bytes)));
    }

    unsafe fn release() {
        with_own_frame(|frame| {
            frame.encoder.end_frame(append_to(&mut frame.bytes));
            arch::write(&frame.bytes);
        });
    }

    unsafe fn flush() {}
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let mut text = String::<{ LONGEST_FRAME / 2 }>::new();
    // What does not fit is left out.
    let _ = info.location().map(|location| write!(text, "{location}: {}", info.message()));
    defmt::error!("panicked at {=str}", text);
    arch::exit(false)
}

#[defmt::panic_handler]
fn defmt_panic() -> ! {
    arch::exit(false)
}
