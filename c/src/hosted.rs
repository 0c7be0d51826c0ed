//! A rank as a Linux process.

use core::ffi::c_void;

use mpb::hosted::Error;

use crate::endpoint::{CEndpoint, Endpoint};
use crate::status::*;

/// Only in the hosted library. Joins the job that `mpbrun` started this process in, and waits for the
/// other ranks. The storage has `MPB_ENDPOINT_SIZE(1)` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_hosted_attach(
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CEndpoint,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { start(storage, size, out, mpb::hosted::attach) }
}

/// As `mpb_hosted_attach`, but waits for nobody.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_hosted_join(
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CEndpoint,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { start(storage, size, out, mpb::hosted::join) }
}

unsafe fn start(
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CEndpoint,
    attach: fn() -> Result<Endpoint, Error>,
) -> Status {
    let explain = |error| match error {
        Error::Attach(error) => Failure::from(error),
        other => {
            eprintln!("mpb: {other}");
            MPB_FAILED.into()
        }
    };
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::create(storage, size, out).map_or_else(
            |failure| failure.0,
            |(ep, _)| {
                CEndpoint::with_state(ep, |state| {
                    attach().map(|it| state.endpoint = Some(it)).map_err(explain)
                })
            },
        )
    }
}
