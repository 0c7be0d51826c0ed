//! What a program sees of a request.

use std::ffi::{c_char, c_int};
use std::ptr::{self, NonNull};

use crate::chip::CORES;
use crate::flag_table::{Flag, RCCE_ready_flag, RCCE_sent_flag};
use crate::operations::Serial;

/// `RCCE_REQUEST_FIELDS`, which says what each means.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fields {
    pub privbuf: *mut c_char,
    pub size: usize,
    pub peer: c_int,
    finished: c_int,
    pub status: c_int,
    pub serial: Serial,
    combuf: *mut u8,
    chunk: usize,
    ready: *mut Flag,
    sent: *mut Flag,
    wsize: usize,
    remainder: usize,
    nbytes: usize,
    bufptr: *mut c_char,
    label: c_int,
    pub next: Option<Request>,
    subchunks: [usize; 2],
    sync: c_int,
    flag_set_value: c_int,
    started: c_int,
}

impl Fields {
    pub fn new(
        (privbuf, size, peer): (*mut c_char, usize, c_int),
        serial: Serial,
        chunk: usize,
        status: c_int,
    ) -> Self {
        let fields = Fields {
            privbuf,
            size,
            peer,
            finished: 0,
            status,
            serial,
            combuf: ptr::null_mut(),
            chunk,
            ready: ptr::null_mut(),
            sent: ptr::null_mut(),
            wsize: 0,
            remainder: 0,
            nbytes: 0,
            bufptr: privbuf,
            label: 0,
            next: None,
            subchunks: [chunk; 2],
            sync: 1,
            flag_set_value: 1,
            started: 0,
        };
        fields.of_message(peer, size)
    }

    fn of_message(self, peer: c_int, size: usize) -> Self {
        let flag = |all: *mut [Flag; CORES]| match usize::try_from(peer) {
            Ok(rank @ ..CORES) => all.cast::<Flag>().wrapping_add(rank),
            _ => ptr::null_mut(),
        };
        let (ready, sent) = (flag(&raw mut RCCE_ready_flag), flag(&raw mut RCCE_sent_flag));
        Fields {
            peer,
            size,
            ready,
            sent,
            remainder: size % self.chunk,
            nbytes: size.min(self.chunk),
            ..self
        }
    }
}

/// A program's request, which stays in place for as long as it is pending or being asked about.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Request(NonNull<Fields>);

// SAFETY: it is only an address, which is used under the session's lock.
unsafe impl Send for Request {}

impl Request {
    pub fn get(self) -> Fields {
        // SAFETY: the program's promise.
        unsafe { self.0.read() }
    }

    pub fn set(self, fields: Fields) {
        // SAFETY: the program's promise.
        unsafe { self.0.write(fields) }
    }

    pub fn set_next(self, next: Option<Request>) {
        self.set(Fields { next, ..self.get() });
    }

    /// Notes that all `size` bytes have gone to or come from `peer`.
    pub fn note_moved(self, peer: c_int, size: usize) {
        let fields = self.get().of_message(peer, size);
        self.set(Fields {
            wsize: size,
            bufptr: fields.privbuf.wrapping_add(size),
            started: 1,
            ..fields
        });
    }

    pub fn finish(self, status: c_int) {
        self.set(Fields { finished: 1, status, next: None, ..self.get() });
    }
}
