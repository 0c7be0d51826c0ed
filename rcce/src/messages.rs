//! Blocking sends and receives, and probes.

use std::ffi::{c_char, c_int, c_void};

use mpb::{Source, Tag};

use crate::arguments::{ANY, Destination, bytes};
use crate::operations::{Answer, Operation};
use crate::session::{Session, call, within};
use crate::status::{Error, Status, give};

#[unsafe(no_mangle)]
static iRCCE_ANY_SOURCE: c_int = ANY;
#[unsafe(no_mangle)]
static iRCCE_ANY_LENGTH: c_int = ANY;

impl Session {
    #[inline]
    pub fn send(&mut self, data: &[u8], id: c_int) -> Status {
        let sent = self.mpb.perform(Operation::Send(self.rank(id)?, Tag(0)), data, &mut []);
        self.must(sent);
        Ok(())
    }

    #[inline]
    pub fn recv(&mut self, into: Destination, from: Source) -> Status {
        let got = match self.mpb.perform(Operation::Recv(from), &[], into.room()?) {
            Err(mpb::Error::BufferTooSmall { from, needed, .. }) => {
                self.recv_aside(into, from.into(), needed)?
            }
            got => self.must(got),
        };
        self.note_arrival(into, got)
    }

    /// Takes a message that is too long all the same, so that its sender and the next are not stuck.
    #[cold]
    fn recv_aside(&mut self, into: Destination, from: Source, len: usize) -> Status<Answer> {
        let mut aside = Vec::new();
        let mut room = into.room_for(len)?;
        if room.len() < len {
            aside.resize(len, 0);
            room = &mut aside;
        }
        let got = self.mpb.perform(Operation::Recv(from), &[], room);
        into.fill(&aside).map(|()| self.must(got))
    }

    #[inline]
    pub fn note_arrival(&mut self, into: Destination, Answer { from, len, .. }: Answer) -> Status {
        self.latest = (from.0.into(), len);
        match into.len {
            Some(expected) if expected != len => {
                self.complain(format_args!(
                    "rank {from} sent {len} bytes, but {expected} were expected"
                ));
                Err(Error::MessageLength)
            }
            _ => Ok(()),
        }
    }

    pub fn try_probe(&mut self, id: c_int) -> Status<Option<Answer>> {
        let found = self.mpb.ask(Operation::TryProbe(self.source(id)?));
        Ok(self.polled(found))
    }

    fn recv_test(&mut self, into: Destination, id: c_int, received: Option<&mut c_int>) -> Status {
        let found = self.try_probe(id)?;
        give(received, found.is_some().into());
        found.map_or(Ok(()), |found| self.recv(into, found.from.into()))
    }
}

/// RCCE's own calls know no wildcard, and do nothing at all with no bytes.
#[inline]
fn plain(
    name: &'static str,
    len: usize,
    id: c_int,
    body: impl FnOnce(&mut Session) -> Status,
) -> c_int {
    call(name, |session| match (session.rank(id)?, len) {
        (_, 0) => Ok(()),
        (_, usize::MAX) => Err(Error::MessageLength),
        _ => body(session),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_send(data: *const c_char, len: usize, id: c_int) -> c_int {
    // SAFETY: the caller's promise.
    plain("RCCE_send", len, id, |session| session.send(unsafe { bytes(data, len) }?, id))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_recv(buffer: *mut c_char, len: usize, id: c_int) -> c_int {
    // SAFETY: the caller's promise.
    let into = unsafe { Destination::new(buffer, len as isize) };
    plain("RCCE_recv", len, id, |session| session.recv(into, session.source(id)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_recv_test(
    buffer: *mut c_char,
    len: usize,
    id: c_int,
    mut received: Option<&mut c_int>,
) -> c_int {
    // SAFETY: the caller's promise.
    let into = unsafe { Destination::new(buffer, len as isize) };
    give(received.as_deref_mut(), (len == 0).into());
    plain("RCCE_recv_test", len, id, |session| session.recv_test(into, id, received))
}

/// Every transfer is pipelined.
#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_send_pipe(data: *const c_char, len: usize, id: c_int) -> c_int {
    // SAFETY: the caller's promise.
    plain("RCCE_send_pipe", len, id, |session| session.send(unsafe { bytes(data, len) }?, id))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_recv_pipe(buffer: *mut c_char, len: usize, id: c_int) -> c_int {
    // SAFETY: the caller's promise.
    let into = unsafe { Destination::new(buffer, len as isize) };
    plain("RCCE_recv_pipe", len, id, |session| session.recv(into, session.source(id)?))
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_recv_cancel(len: usize, id: c_int) -> c_int {
    plain("RCCE_recv_cancel", len, id, |session| {
        let mut discarded = vec![0; u32::try_from(len).map_err(|_| Error::MessageLength)? as usize];
        // SAFETY: it has that room, and outlives the receive.
        let into = unsafe { Destination::new(discarded.as_mut_ptr(), len as isize) };
        session.recv(into, session.source(id)?)
    })
}

/// The `GORY` forms, whose block and flags are not needed.
macro_rules! gory {
    ($($name:ident = $plain:ident($($more:ident: $type:ty)?);)*) => {
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            buffer: *mut c_char,
            _block: *mut c_void,
            _block_size: usize,
            _ready: *mut c_void,
            _sent: *mut c_void,
            len: usize,
            id: c_int,
            $($more: $type)?
        ) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { $plain(buffer, len, id, $($more)?) }
        })*
    };
}

gory! {
    RCCE_gory_send = RCCE_send();
    RCCE_gory_recv = RCCE_recv();
    RCCE_gory_recv_test = RCCE_recv_test(received: Option<&mut c_int>);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn iRCCE_ssend(data: *const c_char, len: isize, id: c_int) -> c_int {
    // SAFETY: the caller's promise.
    call("iRCCE_send", |session| session.send(unsafe { bytes(data, len as usize) }?, id))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn iRCCE_srecv(buffer: *mut c_char, len: isize, id: c_int) -> c_int {
    // SAFETY: the caller's promise.
    let into = unsafe { Destination::new(buffer, len) };
    call("iRCCE_recv", |session| session.recv(into, session.source(id)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_srecv_test(
    buffer: *mut c_char,
    len: isize,
    id: c_int,
    received: Option<&mut c_int>,
) -> c_int {
    // SAFETY: the caller's promise.
    let into = unsafe { Destination::new(buffer, len) };
    call("iRCCE_recv_test", |session| session.recv_test(into, id, received))
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_probe(id: c_int, rank: Option<&mut c_int>) -> c_int {
    call("iRCCE_probe", |session| {
        let found = session.mpb.ask(Operation::Probe(session.source(id)?, None));
        let found = session.must(found);
        session.latest = (found.from.0.into(), found.len);
        give(rank, session.latest.0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_iprobe(
    id: c_int,
    rank: Option<&mut c_int>,
    is_there: Option<&mut c_int>,
) -> c_int {
    call("iRCCE_iprobe", |session| {
        let found = session.try_probe(id)?;
        give(is_there, found.is_some().into());
        if let Some(found) = found {
            session.latest = (found.from.0.into(), found.len);
            give(rank, session.latest.0);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn iRCCE_get_length() -> usize {
    within("iRCCE_get_length", |session| session.latest.1)
}
