//! RCCE 1.1 and iRCCE 2.0 as a C library on mpb. The headers in `include` describe the calls.
//!
//! Every `unsafe` call here has the same contract: its pointers are null or valid for the sizes
//! given, and a request and its buffer stay in place until it is reported finished or cancelled.
#![allow(non_snake_case, non_upper_case_globals, reason = "the names are RCCE's")]

mod buffers;
mod chip;
mod collectives;
mod flags;
mod heap;
mod init;
mod messages;
mod power;
mod requests;
mod session;
mod status;
mod wait_lists;
