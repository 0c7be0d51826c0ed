//! Which line of the window each flag is.

use std::ffi::c_int;
use std::ptr;

use crate::chip::CORES;

/// Line 0 is no flag, so that a zeroed `RCCE_FLAG` is refused. It wakes those who wait for a lock.
pub const LOCK_BELL: usize = 0;
pub const FIRST_SENT: c_int = 1;
const FIRST_READY: c_int = FIRST_SENT + CORES as c_int;
pub const FIRST_FREE: c_int = FIRST_READY + CORES as c_int;

/// `RCCE_FLAG`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Flag {
    pub location: c_int,
    addresses: [*mut u8; 2],
}

impl Flag {
    pub const NONE: Flag = Flag::at(0);

    pub const fn at(location: c_int) -> Flag {
        Flag { location, addresses: [ptr::null_mut(); 2] }
    }

    pub fn sent(rank: usize) -> Flag {
        Flag::at(FIRST_SENT + rank as c_int)
    }

    pub fn ready(rank: usize) -> Flag {
        Flag::at(FIRST_READY + rank as c_int)
    }
}

#[unsafe(no_mangle)]
pub static mut RCCE_sent_flag: [Flag; CORES] = [Flag::NONE; CORES];
#[unsafe(no_mangle)]
pub static mut RCCE_ready_flag: [Flag; CORES] = [Flag::NONE; CORES];
