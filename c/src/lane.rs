//! What an inbox and the calls have in common: a whole lane, which stays on its core.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, SeqCst};
use core::sync::atomic::{AtomicU32, fence};

use mpb::Port;

use crate::atomic::{IS_BY_MASKING, update};
use crate::endpoint::{CEndpoint, Endpoint, PortOf};
use crate::status::*;
use crate::storage::Handle;

/// The part of `MPB_LANE_SIZE` that is fixed.
pub const MPB_LANE_BASE: usize = 2560;
/// The part of `MPB_LANE_SIZE` that is for each rank.
pub const MPB_LANE_EACH: usize = 176;

/// What a rank does while it serves.
pub type CBody = Option<unsafe extern "C" fn(context: *mut c_void)>;

pub(crate) trait AnyLane {
    fn set_enabled(&self, is_enabled: bool);

    /// Serves up to 64 messages, and has the doorbell ring again for any more.
    fn poll(&self);

    fn serving(&self, body: &mut dyn FnMut());

    /// If this succeeds, the lane must not be used again.
    unsafe fn give_back(&mut self, ep: &mut Endpoint) -> Outcome;
}

/// A lane, and the calls that are using it. A handler ends before the code that it interrupted goes on.
pub(crate) struct Lent<L: ?Sized + 'static> {
    lane: &'static mut L,
    users: AtomicU32,
    port: PortOf,
}

impl<L: AnyLane + ?Sized> Lent<L> {
    pub fn new(lane: &'static mut L, ep: &Endpoint) -> Self {
        Lent { lane, users: 0.into(), port: ep.port().clone() }
    }

    pub unsafe fn with<const KIND: u32>(
        handle: *const Handle<Self, KIND>,
        call: impl FnOnce(&L) -> Outcome,
    ) -> Status {
        status_of(|| {
            // SAFETY: the header's contract.
            let Lent { lane, users, port } = unsafe { Handle::get(handle) }?;
            check_core(port)?;
            count(users, 1, port).then_some(()).ok_or(mpb::Error::WrongCore)?;
            // SAFETY: as above. It may have been given back just before it was counted.
            let result = unsafe { Handle::get(handle) }.and_then(|_| call(lane));
            count(users, u32::MAX, port);
            result
        })
    }

    /// As `with`, for a call that cannot fail.
    pub unsafe fn run<const KIND: u32>(
        handle: *const Handle<Self, KIND>,
        call: impl FnOnce(&L),
    ) -> Status {
        let call = |lane: &L| {
            call(lane);
            Ok(())
        };
        // SAFETY: the header's contract.
        unsafe { Self::with(handle, call) }
    }

    pub unsafe fn serving<const KIND: u32>(
        handle: *const Handle<Self, KIND>,
        body: CBody,
        context: *mut c_void,
    ) -> Status {
        // SAFETY: the header's contract.
        unsafe {
            Self::with(handle, |lane| {
                body.ok_or(MPB_NULL.into()).map(|body| lane.serving(&mut || body(context)))
            })
        }
    }

    fn check_unused(&self) -> Outcome {
        if self.users.load(Acquire) == 0 { Ok(()) } else { Err(MPB_BUSY.into()) }
    }

    pub unsafe fn give_back<const KIND: u32>(
        ep: *mut CEndpoint,
        handle: *mut Handle<Self, KIND>,
    ) -> Status {
        // SAFETY: the header's contract, and the handle ends if the lane has been given back.
        unsafe {
            CEndpoint::with(ep, u64::MAX, |ep| {
                check_core(ep.port())?;
                // First without claiming the handle, which a function that interrupts this may need.
                Handle::get(handle)?.check_unused()?;
                let give_back = |lent: &mut Self| {
                    fence(SeqCst);
                    lent.check_unused()?;
                    lent.lane.give_back(ep).inspect(|()| core::ptr::drop_in_place(&mut lent.port))
                };
                // The doorbell's handler may have been refused meanwhile.
                Handle::end(handle, give_back).inspect_err(|_| ep.port().ring(ep.rank()))
            })
        }
    }
}

fn check_core(port: &impl Port) -> Outcome {
    if port.is_home() { Ok(()) } else { Err(mpb::Error::WrongCore.into()) }
}

/// Its fence and that in `give_back` have one of them see the other. Where only the mask guards the count, a thread
/// that has migrated leaves it alone, and the lane then stays busy.
fn count(users: &AtomicU32, step: u32, port: &PortOf) -> bool {
    let has_counted =
        update(users, |users| (!IS_BY_MASKING || port.is_home()).then(|| users.wrapping_add(step)));
    fence(SeqCst);
    has_counted
}

/// The context of a callback, which C shares as it sees fit.
#[derive(Clone, Copy)]
pub(crate) struct Context(*mut c_void);

// SAFETY: only C's own callbacks follow it.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(context: *mut c_void) -> Self {
        Context(context)
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }
}

/// Fails to compile unless `MPB_LANE_SIZE` has room for a `T`, for `more` bytes, and for `each` of each rank.
pub(crate) const fn check_room<T>(more: usize, each: usize) {
    let handle = size_of::<Handle<Lent<dyn AnyLane>, 0>>();
    assert!(
        handle + size_of::<T>() + more + 4 * crate::MPB_ALIGN <= MPB_LANE_BASE
            && each <= MPB_LANE_EACH
    );
}
