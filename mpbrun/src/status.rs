//! The launcher's own exit statuses. Apart from the first, they are those of a shell and `timeout`.

pub const FAILURE: u8 = 1;
pub const USAGE: u8 = 2;
pub const TIMED_OUT: u8 = 124;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

pub fn of_signal(signal: i32) -> u8 {
    128 + signal as u8
}

pub fn of_process(status: rustix::process::WaitStatus) -> u8 {
    status.terminating_signal().map_or(status.exit_status().unwrap_or(0) as u8, of_signal)
}
