//! RCCE 1.1 and iRCCE 2.0 as a C library on mpb. The headers in `include` describe the calls.
//!
//! Every `unsafe` call here has the same contract: its pointers are null or valid for the sizes
//! given, and a request and its buffer stay in place until it is reported finished or cancelled.
#![allow(non_snake_case, non_upper_case_globals, reason = "the names are RCCE's")]

/// Exports other names for functions that have this signature.
macro_rules! aliases {
    (unsafe fn $parameters:tt -> $result:ty; $($alias:ident = $function:ident),*) => {
        $(aliases!($alias = $function $parameters -> $result);)*
    };
    ($alias:ident = $function:ident($($parameter:ident: $type:ty),*) -> $result:ty) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "some of the functions are safe")]
        unsafe extern "C" fn $alias($($parameter: $type),*) -> $result {
            // SAFETY: the caller's promise.
            unsafe { $function($($parameter),*) }
        }
    };
}

mod arguments;
mod backend;
mod barriers;
mod boards;
mod buffers;
mod chip;
mod collectives;
mod domain;
mod flag_table;
mod flags;
mod heap;
mod init;
mod messages;
mod operations;
mod orders;
mod pending;
mod power;
mod request_calls;
mod request_fields;
mod requests;
mod session;
mod status;
mod tagged;
mod turns;
mod wait_lists;
