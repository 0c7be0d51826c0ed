//! Delivery by interrupt.

use core::ffi::c_void;

use mpb::delivery::Inbox;
use mpb::{Envelope, Error, Port, Rank};

use crate::endpoint::{CEndpoint, Endpoint, Platform, PortOf};
use crate::halves::{give_back, take_into};
use crate::lane::{AnyLane, CBody, Context, Lent};
use crate::messages::CEnvelope;
use crate::status::*;
use crate::storage::{self, Handle, Storage};

/// The longest message that an inbox delivers, if its lane holds so much at once.
pub const MPB_INBOX_BYTES: usize = 256;

/// Gets a message, with interrupts masked. With another status than `MPB_OK` there is no data, and the envelope
/// names a rank that is gone, has restarted or has sent too much. `data` is aligned to 8 bytes.
pub type CHandler = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        status: Status,
        envelope: *const CEnvelope,
        data: *const c_void,
    ),
>;

/// What any rank sends to this one on a lane, for the doorbell's handler to take.
pub struct CInbox(#[expect(dead_code, reason = "it is reached by a cast")] InboxHandle);

type InboxHandle = Handle<Lent<dyn AnyLane>, 3>;
type Message = [u64; MPB_INBOX_BYTES / 8];

struct Handled {
    inbox: Inbox<Platform, 0>,
    handler: (CHandler, Context),
    port: PortOf,
    rank: Rank,
}

impl Handled {
    fn handler(&self) -> impl Fn(Result<(Message, Envelope), Error>) + Sync + use<> {
        let (handler, context) = self.handler;
        move |message| {
            let data = message.as_ref().map_or(core::ptr::null(), |(data, _)| data.as_ptr().cast());
            let envelope = message.as_ref().map(|(_, envelope)| *envelope).map_err(|error| *error);
            let status = status_of(|| Ok(envelope.map(drop)?));
            // SAFETY: the header's contract.
            handler.inspect(|handler| unsafe {
                handler(context.get(), status, &envelope.into(), data)
            });
        }
    }
}

impl AnyLane for Handled {
    fn set_enabled(&self, is_enabled: bool) {
        if is_enabled { self.inbox.enable() } else { self.inbox.disable() }
    }

    fn poll(&self) {
        if self.inbox.serve(self.handler()) {
            self.port.ring(self.rank);
        }
    }

    fn serving(&self, body: &mut dyn FnMut()) {
        self.inbox.serving(self.handler(), body);
    }

    unsafe fn give_back(&mut self, ep: &mut Endpoint) -> Outcome {
        // SAFETY: the caller's promise, and each field is disposed of once.
        unsafe {
            give_back(ep, &mut self.inbox).inspect(|()| core::ptr::drop_in_place(&mut self.port))
        }
    }
}

const _: () = crate::lane::check_room::<Handled>(0, Inbox::<Platform, 0>::EACH);

/// Takes the receiving direction of `lane` from all ranks, who send as always. The storage has
/// `MPB_LANE_SIZE(ranks)` bytes. Delivery starts disabled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_take_inbox(
    ep: *mut CEndpoint,
    lane: u32,
    handler: CHandler,
    context: *mut c_void,
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CInbox,
) -> Status {
    let take = |ep: &mut Endpoint, storage: &mut Storage| {
        let (lane, handler) =
            (storage::lane(lane)?, (Some(handler.ok_or(MPB_NULL)?), Context::new(context)));
        let (place, room) =
            (storage.one()?, storage.array(ep.ranks() * Inbox::<Platform, 0>::EACH)?);
        let (inbox, port) = (Inbox::take_into(ep, lane, room)?, ep.port().clone());
        Ok(Lent::<dyn AnyLane>::new(
            place.write(Handled { inbox, handler, port, rank: ep.rank() }),
            ep,
        ))
    };
    // SAFETY: the header's contract.
    unsafe { take_into::<_, 3, _>(ep, (storage, size), out, take) }
}

/// Has senders ring this rank's doorbell or, if `is_enabled` is 0, stop that. Messages wait meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_inbox_enable(inbox: *mut CInbox, is_enabled: u32) -> Status {
    // SAFETY: the header's contract.
    unsafe { Lent::run(inbox.cast::<InboxHandle>(), |lane| lane.set_enabled(is_enabled != 0)) }
}

/// The call for the doorbell's handler. Delivers up to 64 messages, and rings this rank's doorbell for any more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_inbox_poll(inbox: *mut CInbox) -> Status {
    // SAFETY: the header's contract.
    unsafe { Lent::run(inbox.cast::<InboxHandle>(), |lane| lane.poll()) }
}

/// Runs `body` with delivery enabled. Meanwhile `mpb_answer` delivers, or in a process a thread does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_inbox_serving(
    inbox: *mut CInbox,
    body: CBody,
    context: *mut c_void,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { Lent::serving(inbox.cast::<InboxHandle>(), body, context) }
}

/// Returns the lane to the endpoint, with what has not been delivered, and ends the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_give_back_inbox(ep: *mut CEndpoint, inbox: *mut CInbox) -> Status {
    // SAFETY: the header's contract.
    unsafe { Lent::give_back(ep, inbox.cast::<InboxHandle>()) }
}
