//! The log that xtask reads, and the report of a panic.
//!
//! Each core builds a line in a buffer of its own and writes it out whole. So no lock is held while a value is
//! formatted, and a core that panics inside a log call can still say so.

use core::panic::PanicInfo;

/// Logs a line, which xtask shows with its core.
#[macro_export]
macro_rules! info {
    ($($text:tt)*) => {
        $crate::print_line(format_args!("core {}: {}", $crate::rank(), format_args!($($text)*)))
    };
}

/// With the option `trace=on`, leaves the machine running for xtask to read its memory.
pub fn await_inspection() {
    if crate::option("trace").is_some() {
        crate::arch::park();
    }
}

/// The report may have several lines, so an empty one ends it.
#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let place = info.location().expect("every panic has one");
    info!("panicked at {place}: {}\n", info.message());
    await_inspection();
    crate::exit(false)
}
