//! iRCCE's requests. The program owns a description of each; mpb holds the request itself.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{c_char, c_int};
use std::ptr::NonNull;

use mpb::{Completion, Tag};

use crate::messages::{Destination, iRCCE_get_length, iRCCE_srecv, iRCCE_ssend};
use crate::session::{ANY, Session, bytes, within};
use crate::status::{SUCCESS, Status, code, give};

pub const ERROR: c_int = -1;
pub const PENDING: c_int = -2;
const RESERVED: c_int = -3;
const NOT_ENQUEUED: c_int = -4;

/// `iRCCE_SEND_REQUEST` and `iRCCE_RECV_REQUEST`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Description {
    privbuf: *mut c_char,
    size: usize,
    peer: c_int,
    finished: c_int,
    status: c_int,
    serial: usize,
}

/// A program's description, which stays in place for as long as it is pending or being asked about.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Request(pub NonNull<Description>);

// SAFETY: it is only an address, which is used under the session's lock.
unsafe impl Send for Request {}

impl Request {
    fn get(self) -> Description {
        // SAFETY: the program's promise.
        unsafe { self.0.read() }
    }

    fn set(self, description: Description) {
        // SAFETY: the program's promise.
        unsafe { self.0.write(description) }
    }

    fn finish(self, status: c_int) {
        self.set(Description { finished: 1, status, ..self.get() });
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Send,
    Recv,
}

/// Orders the requests by queue, and within a queue as they were posted.
type Key = (Direction, c_int, usize);

struct Entry {
    request: Request,
    /// The error instead, for a receive from ranks that have all ended. Programs may go on testing it.
    posted: Result<mpb::Request, mpb::Error>,
    into: Option<Destination>,
}

#[derive(Default)]
pub struct Pending {
    entries: BTreeMap<Key, Entry>,
    keys: HashMap<mpb::Request, Key>,
    last_serial: usize,
}

impl Pending {
    /// The pending request that `request` describes; with none, any that goes in `direction`.
    fn find(&self, direction: Direction, request: Option<Request>) -> Option<(Key, &Entry)> {
        let keys = match request.map(Request::get) {
            Some(Description { peer, serial, .. }) => {
                (direction, peer, serial)..=(direction, peer, serial)
            }
            None => (direction, ANY, 0)..=(direction, c_int::MAX, 0),
        };
        self.entries.range(keys).next().map(|(key, entry)| (*key, entry))
    }

    /// What `test` says of a request.
    pub fn status(&self, direction: Direction, request: Option<Request>) -> c_int {
        match (self.find(direction, request), request) {
            (None, None) => SUCCESS,
            (Some(_), None) => PENDING,
            (None, Some(request)) => request.get().status,
            (Some((key @ (_, peer, _), _)), Some(_)) => {
                let is_first = self.entries.range((direction, peer, 0)..key).next().is_none();
                if is_first && peer != ANY { PENDING } else { RESERVED }
            }
        }
    }

    /// What a poll of a request finds: that it has finished, may yet finish, or never will.
    pub fn outlook(
        &self,
        direction: Direction,
        request: Option<Request>,
    ) -> Result<(), mpb::Error> {
        self.find(direction, request)
            .map_or(Ok(()), |(_, entry)| entry.posted.and(Err(mpb::Error::WouldBlock)))
    }
}

impl Session {
    fn post(
        &mut self,
        request: Request,
        (privbuf, size, peer): (*mut c_char, isize, c_int),
        into: Option<Destination>,
        post: impl FnOnce(&mut Session) -> Status<Result<mpb::Request, mpb::Error>>,
    ) -> c_int {
        self.pending.last_serial += 1;
        let serial = self.pending.last_serial;
        request.set(Description {
            privbuf,
            size: size as usize,
            peer,
            finished: 0,
            status: PENDING,
            serial,
        });
        let direction = if into.is_some() { Direction::Recv } else { Direction::Send };
        match post(self) {
            Ok(posted) => {
                let (posted, key) = (self.must(posted), (direction, peer, serial));
                self.pending.keys.insert(posted, key);
                self.pending.entries.insert(key, Entry { request, posted: Ok(posted), into });
                self.push();
            }
            Err(error) => request.finish(error.report()),
        }
        self.pending.status(direction, Some(request))
    }

    /// Moves all requests as far as they go without waiting.
    pub fn push(&mut self) {
        while self.ep.progress() {}
        while let Some(completion) = self.ep.test_any() {
            self.complete(completion);
        }
    }

    /// Waits until one more request has finished.
    pub fn await_one(&mut self) {
        let completion = self.ep.wait_any();
        self.must(completion).into_iter().for_each(|completion| self.complete(completion));
    }

    fn complete(
        &mut self,
        Completion { request: posted, result, buffer, .. }: Completion<'static>,
    ) {
        let key = self.pending.keys.remove(&posted).expect("every posted request has a key");
        let entry = self.pending.entries.remove(&key).expect("every key has an entry");
        let Entry { request, into, .. } = entry;
        let status = match (result, into) {
            (Ok(_), None) => Ok(()),
            (Ok(got), Some(into)) => {
                let room = buffer.into_mut::<[u8]>().expect("a receive is lent its buffer");
                let mut filled = Ok(());
                if !room.is_empty() && room.as_ptr() != request.get().privbuf.cast() {
                    // SAFETY: a buffer that is not the program's was leaked for this receive alone.
                    filled = into.fill(&unsafe { Box::from_raw(room) });
                }
                request.set(Description {
                    peer: got.from.0.into(),
                    size: got.len,
                    ..request.get()
                });
                filled.and(self.note_arrival(into, got))
            }
            (Err(gone @ mpb::Error::Gone(_)), Some(_)) => {
                self.pending.entries.insert(key, Entry { posted: Err(gone), ..entry });
                return;
            }
            (Err(error), _) => self.die(error),
        };
        request.finish(code(status));
    }

    fn test(
        &mut self,
        direction: Direction,
        request: Option<Request>,
        done: Option<&mut c_int>,
    ) -> c_int {
        self.push();
        give(done, self.polled(self.pending.outlook(direction, request)).is_some().into());
        self.pending.status(direction, request)
    }

    pub fn wait(&mut self, direction: Direction, request: Option<Request>) -> c_int {
        loop {
            match self.pending.outlook(direction, request) {
                Ok(()) => return self.pending.status(direction, request),
                Err(mpb::Error::WouldBlock) => self.await_one(),
                Err(error) => self.die(error),
            }
        }
    }

    fn cancel(
        &mut self,
        direction: Direction,
        request: Option<Request>,
        cancelled: Option<&mut c_int>,
    ) -> c_int {
        let found = request.and_then(|_| self.pending.find(direction, request));
        let status = match found.map(|(key, entry)| (key, entry.request, entry.posted)) {
            None => NOT_ENQUEUED,
            Some((_, _, Ok(posted))) if !matches!(self.ep.cancel(posted), Ok(Some(_))) => PENDING,
            Some((key, request, posted)) => {
                posted.iter().for_each(|posted| _ = self.pending.keys.remove(posted));
                self.pending.entries.remove(&key);
                request.finish(NOT_ENQUEUED);
                SUCCESS
            }
        };
        give(cancelled, (status == SUCCESS).into());
        status
    }
}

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
        session.post(request, (data, len, id), None, |session| {
            Ok(session.ep.post_send_sync(session.rank(id)?, Tag(0), message?))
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
        session.post(request, (buffer, len, id), Some(into), |session| {
            Ok(session.ep.post_recv(session.source(id)?, into.room()?))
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
