//! The two ends of a lane, for an interrupt handler or another thread.

use core::ffi::c_void;

use mpb::Tag;
use mpb::halves::{Half, Receiver, Sender};

use crate::endpoint::{CEndpoint, Endpoint, Platform, timeout};
use crate::messages::{CEnvelope, received};
use crate::status::*;
use crate::storage::{Handle, Storage, array, array_mut, output, route};

/// Enough storage for a half.
pub const MPB_HALF_SIZE: usize = 384;

/// The sending half of one lane to one rank. It never waits for its endpoint, and has one user at a time.
pub struct CSender(#[expect(dead_code, reason = "it is reached by a cast")] SenderHandle);
/// The receiving half of one lane from one rank. It never waits for its endpoint, and has one user at a time.
pub struct CReceiver(#[expect(dead_code, reason = "it is reached by a cast")] ReceiverHandle);

type SenderHandle = Handle<Sender<Platform>, 1>;
type ReceiverHandle = Handle<Receiver<Platform>, 2>;

const _: () =
    assert!(size_of::<CSender>() <= MPB_HALF_SIZE && size_of::<CReceiver>() <= MPB_HALF_SIZE);

/// Puts what `take` takes from the endpoint in `storage`. It is not called if that is too small.
pub(crate) unsafe fn take_into<T: 'static, const KIND: u32, C>(
    ep: *mut CEndpoint,
    (storage, size): (*mut c_void, usize),
    out: *mut *mut C,
    take: impl FnOnce(&mut Endpoint, &mut Storage) -> Outcome<T>,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with(ep, u64::MAX, |ep| {
            let (out, mut storage) = (output(out)?, Storage::new(storage, size)?);
            let place = storage.one()?;
            out.as_mut_ptr()
                .write_volatile(Handle::<T, KIND>::fill(place, take(ep, &mut storage)?).cast());
            Ok(())
        })
    }
}

/// If this succeeds, `half` must not be used or dropped again.
pub(crate) unsafe fn give_back<H: Half<Platform>>(ep: &mut Endpoint, half: &mut H) -> Outcome {
    // SAFETY: the caller's promise.
    if unsafe { ep.give_back_in_place(half) } { Ok(()) } else { Err(MPB_INVALID.into()) }
}

/// Takes the direction to rank `to` of one lane out of the endpoint. The storage has `MPB_HALF_SIZE` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_take_sender(
    ep: *mut CEndpoint,
    to: u32,
    lane: u32,
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CSender,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        take_into::<_, 1, _>(
            ep,
            (storage, size),
            out,
            |ep, _| Ok(ep.take_sender(route(to, lane)?)?),
        )
    }
}

/// As `mpb_take_sender`, for the direction from rank `from`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_take_receiver(
    ep: *mut CEndpoint,
    from: u32,
    lane: u32,
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CReceiver,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        take_into::<_, 2, _>(ep, (storage, size), out, |ep, _| {
            Ok(ep.take_receiver(route(from, lane)?)?)
        })
    }
}

/// Returns a half to the endpoint that it was taken from, and ends its handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_give_back_sender(ep: *mut CEndpoint, sender: *mut CSender) -> Status {
    // SAFETY: the header's contract, and the handle ends if the half has been given back.
    unsafe {
        CEndpoint::with(ep, u64::MAX, |ep| {
            SenderHandle::end(sender.cast(), |half| give_back(ep, half))
        })
    }
}

/// As `mpb_give_back_sender`. Unread messages stay on the lane.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_give_back_receiver(
    ep: *mut CEndpoint,
    receiver: *mut CReceiver,
) -> Status {
    // SAFETY: as above.
    unsafe {
        CEndpoint::with(ep, u64::MAX, |ep| {
            ReceiverHandle::end(receiver.cast(), |half| give_back(ep, half))
        })
    }
}

/// As `mpb_send_within`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_sender_send(
    sender: *mut CSender,
    tag: u16,
    data: *const c_void,
    len: usize,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    status_of(|| unsafe {
        SenderHandle::with(sender.cast(), |half| {
            let data = array(data.cast::<u8>(), len)?;
            match timeout(timeout_ns) {
                Some(timeout) => Ok(half.within(timeout).send(Tag(tag), data)?),
                None => Ok(half.send(Tag(tag), data)?),
            }
        })
    })
}

/// As `mpb_try_send`. It does bounded work, so an interrupt handler may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_sender_try_send(
    sender: *mut CSender,
    tag: u16,
    data: *const c_void,
    len: usize,
) -> Status {
    // SAFETY: the header's contract.
    status_of(|| unsafe {
        SenderHandle::with(sender.cast(), |half| {
            Ok(half.try_send(Tag(tag), array(data.cast::<u8>(), len)?)?)
        })
    })
}

/// As `mpb_recv_within`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_receiver_recv(
    receiver: *mut CReceiver,
    buffer: *mut c_void,
    size: usize,
    envelope: *mut CEnvelope,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    status_of(|| unsafe {
        ReceiverHandle::with(receiver.cast(), |half| {
            let buffer = array_mut(buffer.cast::<u8>(), size)?;
            match timeout(timeout_ns) {
                Some(timeout) => received(half.within(timeout).recv(buffer), envelope),
                None => received(half.recv(buffer), envelope),
            }
        })
    })
}

/// As `mpb_try_recv`. It does bounded work, so an interrupt handler may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_receiver_try_recv(
    receiver: *mut CReceiver,
    buffer: *mut c_void,
    size: usize,
    envelope: *mut CEnvelope,
) -> Status {
    // SAFETY: the header's contract.
    status_of(|| unsafe {
        ReceiverHandle::with(receiver.cast(), |half| {
            received(half.try_recv(array_mut(buffer.cast::<u8>(), size)?), envelope)
        })
    })
}
