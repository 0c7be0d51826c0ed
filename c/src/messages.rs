//! Sending and receiving through an endpoint.

use core::ffi::c_void;

use mpb::{Envelope, Error, ErrorKind, OnLane, Source, Tag};

use crate::endpoint::CEndpoint;
use crate::status::*;
use crate::storage::{self, array, array_mut, report, route};

/// As a source, any rank. In an envelope, none in particular.
pub const MPB_ANY: u32 = 0xffff_ffff;

/// Describes a message. After a failure, it has the rank at fault and any length that is known.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CEnvelope {
    /// The sender.
    pub from: u32,
    /// What the sender gave.
    pub tag: u16,
    /// The bytes in the message.
    pub len: usize,
}

impl From<Result<Envelope, Error>> for CEnvelope {
    fn from(result: Result<Envelope, Error>) -> Self {
        let (from, tag, len) = match result {
            Ok(Envelope { from, tag, len, .. }) => (Some(from), tag.0, len),
            Err(
                Error::BufferTooSmall { from, needed: len, .. }
                | Error::Discarded { from, len, .. },
            ) => (Some(from), 0, len),
            Err(error) => {
                (if let ErrorKind::Peer(rank) = error.kind() { Some(rank) } else { None }, 0, 0)
            }
        };
        CEnvelope { from: from.map_or(MPB_ANY, |rank| rank.0.into()), tag, len }
    }
}

/// Gives C the outcome of a receive.
pub(crate) unsafe fn received(
    result: Result<Envelope, Error>,
    envelope: *mut CEnvelope,
) -> Outcome {
    // SAFETY: the header's contract.
    unsafe { report(envelope, result.into()) };
    Ok(result.map(drop)?)
}

fn source(from: u32, lane: u32) -> Outcome<OnLane<Source>> {
    let source = if from == MPB_ANY { Source::Any } else { storage::rank(from)?.into() };
    Ok(source.on(storage::lane(lane)?))
}

/// Sends `len` bytes to rank `to`. It returns once `data` may be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_send(
    ep: *mut CEndpoint,
    to: u32,
    lane: u32,
    tag: u16,
    data: *const c_void,
    len: usize,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { mpb_send_within(ep, to, lane, tag, data, len, u64::MAX) }
}

/// As `mpb_send`, for at most `timeout_ns`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_send_within(
    ep: *mut CEndpoint,
    to: u32,
    lane: u32,
    tag: u16,
    data: *const c_void,
    len: usize,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with(ep, timeout_ns, |ep| {
            Ok(ep.send(route(to, lane)?, Tag(tag), array(data.cast::<u8>(), len)?)?)
        })
    }
}

/// As `mpb_send`, but never waits, and carries only a message that fits half a lane: at least 24 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_try_send(
    ep: *mut CEndpoint,
    to: u32,
    lane: u32,
    tag: u16,
    data: *const c_void,
    len: usize,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with(ep, u64::MAX, |ep| {
            Ok(ep.try_send(route(to, lane)?, Tag(tag), array(data.cast::<u8>(), len)?)?)
        })
    }
}

/// Receives the next message from rank `from`, or from `MPB_ANY`. `envelope` may be left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_recv(
    ep: *mut CEndpoint,
    from: u32,
    lane: u32,
    buffer: *mut c_void,
    size: usize,
    envelope: *mut CEnvelope,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { mpb_recv_within(ep, from, lane, buffer, size, envelope, u64::MAX) }
}

/// As `mpb_recv`, for at most `timeout_ns`. A timeout loses nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_recv_within(
    ep: *mut CEndpoint,
    from: u32,
    lane: u32,
    buffer: *mut c_void,
    size: usize,
    envelope: *mut CEnvelope,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with(ep, timeout_ns, |ep| {
            received(ep.recv(source(from, lane)?, array_mut(buffer.cast::<u8>(), size)?), envelope)
        })
    }
}

/// As `mpb_recv`, but never waits, and takes only what `mpb_try_send` carries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_try_recv(
    ep: *mut CEndpoint,
    from: u32,
    lane: u32,
    buffer: *mut c_void,
    size: usize,
    envelope: *mut CEnvelope,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with(ep, u64::MAX, |ep| {
            received(
                ep.try_recv(source(from, lane)?, array_mut(buffer.cast::<u8>(), size)?),
                envelope,
            )
        })
    }
}
