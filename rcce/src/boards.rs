//! Which board a rank is on. There is one.

use std::ffi::c_int;

use crate::init::{RCCE_num_ues, RCCE_ue};

aliases!(RCCE_dev_ue = RCCE_ue() -> c_int);

#[unsafe(no_mangle)]
extern "C" fn RCCE_dev() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_num_dev() -> c_int {
    1
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_num_ues_dev(board: c_int) -> c_int {
    if board == 0 { RCCE_num_ues() } else { 0 }
}

/// -1 if there is no such rank.
#[unsafe(no_mangle)]
extern "C" fn RCCE_ue_to_dev(id: c_int) -> c_int {
    if (0..RCCE_num_ues()).contains(&id) { 0 } else { -1 }
}
