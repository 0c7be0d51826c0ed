//! The log, the command line and the exit status, by asking QEMU itself.

use semihosting::io::Write;

use crate::boot::CommandLine;

/// QEMU makes one write of it, so the frames of two cores never mix.
pub(crate) fn write_log(frame: &[u8]) {
    // There is nowhere to report a failure.
    let _ = semihosting::io::stdout().and_then(|mut stdout| stdout.write_all(frame));
}

pub(crate) fn exit(has_passed: bool) -> ! {
    semihosting::process::exit(if has_passed { 33 } else { 35 })
}

pub(super) fn command_line() -> CommandLine {
    let words = semihosting::experimental::env::args::<4096>().expect("QEMU has a command line");
    // The kernel's path comes first, and is no option.
    let options = (&words).flatten().filter(|word| word.contains('='));
    options.flat_map(|option| [option, " "]).collect()
}
