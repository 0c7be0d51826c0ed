//! The console, the command line and the exit status, by asking QEMU itself.

use semihosting::io::Write;

use crate::description::CommandLine;

/// QEMU makes one write of it, so the output of two cores never mixes.
pub fn write(bytes: &[u8]) {
    // There is nowhere to report a failure.
    let _ = semihosting::io::stdout().and_then(|mut stdout| stdout.write_all(bytes));
}

pub fn exit(has_passed: bool) -> ! {
    semihosting::process::exit(if has_passed { 33 } else { 35 })
}

pub(crate) fn command_line() -> CommandLine {
    let words = semihosting::experimental::env::args::<4096>().expect("QEMU has a command line");
    // The kernel's path comes first, and is no option.
    let options = (&words).flatten().filter(|word| word.contains('='));
    options.flat_map(|option| [option, " "]).collect()
}
