//! Messages with a few bytes beside them, and a look at a message that leaves it.
//!
//! As on the chip, those bytes lie in the line of the sender's flag. Their number is the message's
//! own tag. A send waits for its receiver, who reads them first, so the next cannot overwrite them.

use std::ffi::{c_char, c_int};
use std::ptr;

use mpb::Tag;

use crate::arguments::{Destination, bytes, bytes_mut};
use crate::flag_table::Flag;
use crate::flags::{MAX_TAG, tag_len};
use crate::operations::{Answer, Operation};
use crate::session::{Session, call};
use crate::status::{Status, give};

impl Session {
    /// Fills as much of `tag` as the sender gave for the message that has been `found`.
    fn read_tag(&mut self, found: Answer, tag: &mut [u8]) -> Status {
        let len = tag.len().min(found.tag.0.min(MAX_TAG as u16).into());
        self.read_flag(Flag::sent(found.from.index()), self.me.0.into(), &mut tag[..len]).map(drop)
    }

    /// A copy that lasts until the next; null if the message is too long to have arrived whole.
    fn peek(&mut self, Answer { from, len, .. }: Answer) -> *mut u8 {
        // No record is longer than the deepest lane.
        self.peeked.resize(len.min(128 << 10), 0);
        let copied = self.mpb.perform(Operation::Peek(from), &[], &mut self.peeked);
        if copied.is_ok() && self.peeked.len() == len {
            self.peeked.as_mut_ptr()
        } else {
            ptr::null_mut()
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_send_tagged(
    data: *const c_char,
    len: usize,
    id: c_int,
    tag: *const c_char,
    tag_bytes: c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let (data, tag) = unsafe { (bytes(data, len), bytes(tag, tag_len(tag, tag_bytes))) };
    call("RCCE_send_tagged", |session| {
        let (to, data, tag) = (session.rank(id)?, data?, tag?);
        session.write_flag(Some(&Flag::sent(session.me.index())), 0, id, tag)?;
        let sent = session.mpb.perform(Operation::Send(to, Tag(tag.len() as u16)), data, &mut []);
        session.must(sent);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_recv_tagged(
    buffer: *mut c_char,
    len: usize,
    id: c_int,
    tag: *mut c_char,
    tag_bytes: c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let (into, tag) = unsafe {
        (Destination::new(buffer, len as isize), bytes_mut(tag, tag_len(tag, tag_bytes)))
    };
    call("RCCE_recv_tagged", |session| {
        let from = session.rank(id)?.into();
        let found = session.mpb.ask(Operation::Probe(from, None));
        session.read_tag(session.must(found), tag?)?;
        session.recv(into, from)
    })
}

fn probe(
    name: &'static str,
    id: c_int,
    is_there: Option<&mut c_int>,
    message: Option<&mut *mut u8>,
    tag: Status<&mut [u8]>,
) -> c_int {
    call(name, |session| {
        let found = session.try_probe(session.rank(id)?.0.into())?;
        give(is_there, found.is_some().into());
        if let Some(message) = message {
            *message = found.map_or(ptr::null_mut(), |found| session.peek(found));
        }
        found.map_or(Ok(()), |found| session.read_tag(found, tag?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_recv_probe(
    id: c_int,
    is_there: Option<&mut c_int>,
    message: Option<&mut *mut u8>,
) -> c_int {
    probe("RCCE_recv_probe", id, is_there, message, Ok(&mut []))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_recv_probe_tagged(
    id: c_int,
    is_there: Option<&mut c_int>,
    message: Option<&mut *mut u8>,
    tag: *mut c_char,
    tag_bytes: c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    probe("RCCE_recv_probe_tagged", id, is_there, message, unsafe {
        bytes_mut(tag, tag_len(tag, tag_bytes))
    })
}
