//! The calls on requests: iRCCE's, and the same under RCCE's names and status codes.

use std::ffi::{c_char, c_int};

use crate::arguments::{Destination, bytes};
use crate::messages::{iRCCE_get_length, iRCCE_srecv, iRCCE_ssend};
use crate::pending::{Direction, ERROR, PENDING, RESERVED};
use crate::request_fields::Request;
use crate::session::within;
use crate::status::{RCCE_PENDING, RCCE_RESERVED, SUCCESS};

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_isend(
    data: *mut c_char,
    len: isize,
    id: c_int,
    request: Option<Request>,
) -> c_int {
    // SAFETY: the caller's promise.
    let Some(request) = request else { return unsafe { iRCCE_ssend(data, len, id) } };
    // SAFETY: the caller's promise.
    let message = unsafe { bytes(data, len as usize) };
    within("iRCCE_isend", |session| {
        session.post(request, (data, len, id), None, |session, serial| {
            Ok(session.mpb.post_send(serial, session.rank(id)?, message?))
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_irecv(
    buffer: *mut c_char,
    len: isize,
    id: c_int,
    request: Option<Request>,
) -> c_int {
    // SAFETY: the caller's promise.
    let Some(request) = request else { return unsafe { iRCCE_srecv(buffer, len, id) } };
    // SAFETY: the caller's promise.
    let into = unsafe { Destination::new(buffer, len) };
    within("iRCCE_irecv", |session| {
        session.post(request, (buffer, len, id), Some(into), |session, serial| {
            Ok(session.mpb.post_recv(serial, session.source(id)?, into.room()?))
        })
    })
}

/// The calls that each direction has. All transfers are pipelined, so those forms are no different.
macro_rules! direction {
    ($direction:expr, $post:ident: $pipelined:ident, $test:ident, $wait:ident, $push:ident, $cancel:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $pipelined(
            bytes: *mut c_char,
            len: isize,
            id: c_int,
            request: Option<Request>,
        ) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { $post(bytes, len, id, request) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $test(request: Option<Request>, done: Option<&mut c_int>) -> c_int {
            within(stringify!($test), |session| session.test($direction, request, done))
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $wait(request: Option<Request>) -> c_int {
            within(stringify!($wait), |session| session.wait($direction, request))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $push() -> c_int {
            within(stringify!($push), |session| session.test($direction, None, None))
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $cancel(
            request: Option<Request>,
            cancelled: Option<&mut c_int>,
        ) -> c_int {
            within(stringify!($cancel), |session| session.cancel($direction, request, cancelled))
        }
    };
}

direction!(Direction::Send, iRCCE_isend: iRCCE_issend, iRCCE_isend_test, iRCCE_isend_wait, iRCCE_isend_push, iRCCE_isend_cancel);
direction!(Direction::Recv, iRCCE_irecv: iRCCE_isrecv, iRCCE_irecv_test, iRCCE_irecv_wait, iRCCE_irecv_push, iRCCE_irecv_cancel);

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_get_dest(request: Option<Request>) -> c_int {
    request.map_or(ERROR, |request| request.get().peer)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_get_source(request: Option<Request>) -> c_int {
    request
        .map_or_else(|| within("iRCCE_get_source", |session| session.latest.0), |it| it.get().peer)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_get_size(send: Option<Request>, recv: Option<Request>) -> usize {
    send.or(recv).map_or_else(|| iRCCE_get_length(), |request| request.get().size)
}

fn in_rcce_terms(status: c_int) -> c_int {
    match status {
        PENDING => RCCE_PENDING,
        RESERVED => RCCE_RESERVED,
        _ => status,
    }
}

macro_rules! under_rcce {
    ($direction:expr, $original:ident: $post:ident, $test:ident, $wait:ident, $push:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $post(
            bytes: *mut c_char,
            len: usize,
            id: c_int,
            request: Option<Request>,
        ) -> c_int {
            // SAFETY: the caller's promise.
            in_rcce_terms(unsafe { $original(bytes, len as isize, id, request) })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $test(request: Option<Request>, done: Option<&mut c_int>) -> c_int {
            in_rcce_terms(within(stringify!($test), |session| {
                session.test($direction, request, done)
            }))
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $wait(request: Option<Request>) -> c_int {
            within(stringify!($wait), |session| session.wait($direction, request))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $push(id: c_int) -> c_int {
            within(stringify!($push), |session| {
                session.test($direction, None, None);
                if session.pending.has_any($direction, id) { RCCE_PENDING } else { SUCCESS }
            })
        }
    };
}

under_rcce!(Direction::Send, iRCCE_isend: RCCE_isend, RCCE_isend_test, RCCE_isend_wait, RCCE_isend_push);
under_rcce!(Direction::Recv, iRCCE_irecv: RCCE_irecv, RCCE_irecv_test, RCCE_irecv_wait, RCCE_irecv_push);
