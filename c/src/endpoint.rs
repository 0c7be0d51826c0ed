//! An endpoint in C's storage.

use core::ffi::{c_char, c_void};
use core::fmt::{self, Write};
use core::time::Duration;

use mpb::hotplug::View;

use crate::status::*;
use crate::storage::{Handle, Storage, array_mut, output};

/// The part of `MPB_ENDPOINT_SIZE` that is fixed.
pub const MPB_ENDPOINT_BASE: usize = 1536;
/// The part of `MPB_ENDPOINT_SIZE` that is for each rank.
pub const MPB_ENDPOINT_EACH: usize = 360;

#[cfg(not(target_os = "none"))]
pub(crate) type Platform = mpb::hosted::Hosted;
#[cfg(target_os = "none")]
pub(crate) type Platform = crate::port::Kernel;
/// cbindgen:ignore
#[cfg(not(target_os = "none"))]
pub(crate) type PortOf = mpb::hosted::Futex;
/// cbindgen:ignore
#[cfg(target_os = "none")]
pub(crate) type PortOf = crate::port::KernelPort;
/// cbindgen:ignore
pub(crate) type Endpoint = mpb::Endpoint<Platform>;

/// One rank's handle on a job. It has one user at a time.
pub struct CEndpoint {
    /// A handler uses it while `state` is in use.
    #[cfg(target_os = "none")]
    pub(crate) doorbell: mpb::ports::Doorbell,
    pub(crate) state: StateHandle,
}

pub(crate) type StateHandle = Handle<State, 0>;

pub(crate) struct State {
    /// It is empty if attaching has failed.
    pub endpoint: Option<Endpoint>,
    pub view: View,
    pub last_failure: Failure,
}

impl CEndpoint {
    /// Makes one that is not attached, and gives `out` its address.
    pub(crate) unsafe fn create(
        storage: *mut c_void,
        size: usize,
        out: *mut *mut CEndpoint,
    ) -> Outcome<(*mut CEndpoint, Storage)> {
        // SAFETY: the header's contract. Each field is written before `out` is.
        unsafe {
            let out = output(out)?;
            out.write(core::ptr::null_mut());
            let mut storage = Storage::new(storage, size)?;
            let ep = storage.one::<CEndpoint>()?.as_mut_ptr();
            #[cfg(target_os = "none")]
            (&raw mut (*ep).doorbell).write(mpb::ports::Doorbell::new());
            let state = State { endpoint: None, view: View::new(), last_failure: MPB_OK.into() };
            StateHandle::fill(&mut *Self::state(ep).cast(), state);
            core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
            out.as_mut_ptr().write_volatile(ep);
            Ok((ep, storage))
        }
    }

    pub(crate) fn state(ep: *const CEndpoint) -> *mut StateHandle {
        let offset = if ep.is_null() { 0 } else { core::mem::offset_of!(CEndpoint, state) };
        ep.wrapping_byte_add(offset).cast_mut().cast()
    }

    /// Runs `call`, and notes how it fails.
    pub(crate) unsafe fn with_state(
        ep: *mut CEndpoint,
        call: impl FnOnce(&mut State) -> Outcome,
    ) -> Status {
        let noting =
            |state: &mut State| call(state).inspect_err(|failure| state.last_failure = *failure);
        // SAFETY: the header's contract.
        status_of(|| unsafe { StateHandle::with(Self::state(ep), noting) })
    }

    /// Runs `call` on an endpoint that is attached, for at most `timeout_ns`.
    pub(crate) unsafe fn with(
        ep: *mut CEndpoint,
        timeout_ns: u64,
        call: impl FnOnce(&mut Endpoint) -> Outcome,
    ) -> Status {
        // SAFETY: the header's contract.
        unsafe { Self::with_state(ep, |state| within(&mut state.endpoint, timeout_ns, call)) }
    }
}

pub(crate) fn within(
    endpoint: &mut Option<Endpoint>,
    timeout_ns: u64,
    call: impl FnOnce(&mut Endpoint) -> Outcome,
) -> Outcome {
    let ep = endpoint.as_mut().ok_or(MPB_BAD_HANDLE)?;
    if let Some(timeout) = timeout(timeout_ns) {
        // The deadline then stays, so that `call` is compiled once.
        core::mem::forget(ep.within(timeout));
    }
    let result = call(ep);
    ep.clear_deadline();
    result
}

pub(crate) fn timeout(nanos: u64) -> Option<Duration> {
    (nanos != u64::MAX).then(|| Duration::from_nanos(nanos))
}

/// Tells the other ranks that this one has left, and ends the handle. Give back what was taken from it first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_detach(ep: *mut CEndpoint) -> Status {
    let detach = |state: &mut State| {
        state.endpoint = None;
        Ok(())
    };
    // SAFETY: the header's contract.
    status_of(|| unsafe { StateHandle::end(CEndpoint::state(ep), detach) })
}

/// Gives this endpoint's rank, and the number of ranks. Either may be left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_place(ep: *mut CEndpoint, rank: *mut u32, ranks: *mut u32) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with(ep, u64::MAX, |ep| {
            crate::storage::report(rank, ep.rank().0.into());
            crate::storage::report(ranks, ep.ranks() as u32);
            Ok(())
        })
    }
}

/// Describes the endpoint's latest failure, with the rank, size or limit at fault. The text is cut to fit
/// `size` bytes, and ends with a zero. It works after attaching has failed, too. For a handle that it cannot
/// read, it says so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_last_error(
    ep: *mut CEndpoint,
    text: *mut c_char,
    size: usize,
) -> Status {
    status_of(|| {
        // SAFETY: the header's contract.
        let (room, latest) = unsafe {
            (
                array_mut(text.cast::<u8>(), size)?,
                StateHandle::with(CEndpoint::state(ep), |state| Ok(state.last_failure)),
            )
        };
        room.fill(0);
        let mut room = Cut(room.split_last_mut().ok_or(MPB_BUFFER_TOO_SMALL)?.1);
        _ = match latest.unwrap_or_else(|failure| failure) {
            Failure(_, Some(error)) => write!(room, "{error}"),
            Failure(MPB_OK, _) => room.write_str("no call on this endpoint has failed"),
            Failure(status, None) => {
                room.write_str(crate::status::text(status).to_str().unwrap_or_default())
            }
        };
        latest.map(drop)
    })
}

/// Takes as much text as fits.
struct Cut<'r>(&'r mut [u8]);

impl Write for Cut<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let len = text.len().min(self.0.len());
        self.0.split_off_mut(..len).ok_or(fmt::Error)?.copy_from_slice(&text.as_bytes()[..len]);
        Ok(())
    }
}
