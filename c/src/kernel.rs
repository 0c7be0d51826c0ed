//! A rank in a kernel: its memory, attaching, and its doorbell.

use core::ffi::c_void;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use mpb::memory::{Adjacent, Direct};
use mpb::ports::Halting;
use mpb::{Endpoint, Exit, Geometry, LentChannels};

use crate::endpoint::{CEndpoint, MPB_ENDPOINT_EACH, StateHandle, timeout};
use crate::port::{CPort, Callbacks, Memory};
use crate::status::*;
use crate::storage::{self, array, reference};

const _: () =
    assert!(size_of::<(CEndpoint, CPort)>() + 2 * crate::MPB_ALIGN <= crate::MPB_ENDPOINT_BASE);
const _: () =
    assert!(LentChannels::bytes(Geometry::new(1).with_user_lanes(8)) <= MPB_ENDPOINT_EACH);

/// The shape of a job, which is the same on all its ranks. A field that is 0 takes the default.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CGeometry {
    /// From 1 to 255.
    pub ranks: u32,
    /// The bytes in each rank's MPB. The default is 2 MiB, and 8 KiB is enough for 48 ranks of the SCC.
    pub mpb_size: u32,
    /// 32, 64 or 128, and no less than any cache's line. The default is 64.
    pub line_size: u32,
    /// From 1 to 8. The default is 4.
    pub lanes: u32,
    /// Not 0 for the defaults of the SCC: 8 KiB, 32-byte lines and one lane.
    pub is_scc: u32,
}

impl CGeometry {
    fn check(self) -> Outcome<Geometry> {
        let start = if self.is_scc == 0 { Geometry::new } else { Geometry::scc };
        let start = start(self.ranks as usize);
        let or = |given: u32, default: usize| if given == 0 { default } else { given as usize };
        let geometry = (start.with_mpb_size(or(self.mpb_size, start.mpb_size())))
            .with_line_size(or(self.line_size, start.line_size()))
            .with_user_lanes(or(self.lanes, start.user_lanes()));
        geometry.check().map_err(mpb::Error::from)?;
        Ok(geometry)
    }
}

unsafe fn memory(
    geometry: Geometry,
    mpbs: *mut c_void,
    size: usize,
    port: Callbacks,
) -> Outcome<Memory> {
    if !mpbs.addr().is_multiple_of(geometry.line_size()) {
        return Err(MPB_MISALIGNED.into());
    }
    // SAFETY: the header's contract.
    let words = unsafe { array(mpbs.cast::<AtomicU32>(), size / size_of::<u32>()) }?;
    if mpbs.is_null() || size / geometry.ranks() < geometry.mpb_size() {
        return Err(if mpbs.is_null() { MPB_NULL } else { MPB_STORAGE_TOO_SMALL }.into());
    }
    Ok(Direct::new(Adjacent::new(words, geometry.mpb_size())).with_cache(port))
}

/// Only in a kernel's library. Joins the job as `rank`, and waits up to `timeout_ns` for the other ranks.
///
/// `mpbs` is the memory that all ranks share: `ranks` times `mpb_size` bytes, from the start of a line, which
/// need not be cleared. `storage` is this rank's own, of `MPB_ENDPOINT_SIZE(ranks)` bytes. The port is copied.
/// `*out` is set before any doorbell is asked for, and even if attaching then fails. It is null if the storage
/// itself is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_attach(
    geometry: *const CGeometry,
    mpbs: *mut c_void,
    mpbs_size: usize,
    rank: u32,
    port: *const CPort,
    timeout_ns: u64,
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CEndpoint,
) -> Status {
    let patience = timeout(timeout_ns).unwrap_or(Duration::MAX);
    // SAFETY: the header's contract.
    unsafe { start(geometry, (mpbs, mpbs_size), rank, port, Some(patience), (storage, size), out) }
}

/// As `mpb_attach`, but waits for nobody. A rank that has not come is then like one that is slow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_join(
    geometry: *const CGeometry,
    mpbs: *mut c_void,
    mpbs_size: usize,
    rank: u32,
    port: *const CPort,
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CEndpoint,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { start(geometry, (mpbs, mpbs_size), rank, port, None, (storage, size), out) }
}

unsafe fn start(
    geometry: *const CGeometry,
    (mpbs, mpbs_size): (*mut c_void, usize),
    rank: u32,
    port: *const CPort,
    patience: Option<Duration>,
    (storage, size): (*mut c_void, usize),
    out: *mut *mut CEndpoint,
) -> Status {
    // SAFETY: the header's contract, which also keeps the doorbell and the port on their core.
    unsafe {
        let (ep, mut storage) = match CEndpoint::create(storage, size, out) {
            Ok(created) => created,
            Err(failure) => return failure.0,
        };
        CEndpoint::with_state(ep, |state| {
            let (geometry, rank) = (reference(geometry)?.check()?, storage::rank(rank)?);
            let copy = storage.one::<CPort>()?;
            copy.as_mut_ptr().copy_from_nonoverlapping(reference(port)?, 1);
            let callbacks = Callbacks::new(copy.assume_init_ref())?;
            let memory = memory(geometry, mpbs, mpbs_size, callbacks)?;
            let table = LentChannels::new(storage.array(LentChannels::bytes(geometry))?);
            let mut port =
                Halting::new(&(*ep).doorbell, callbacks, callbacks).with_spins(callbacks.0.spins);
            if callbacks.0.core.is_some() {
                port = port.on_core(rank, Callbacks::core);
            }
            let place = &mut state.endpoint;
            match patience {
                Some(timeout) => {
                    Endpoint::attach_in(place, memory, table, geometry, rank, port, timeout)?
                }
                None => Endpoint::join_in(place, memory, table, geometry, rank, port)?,
            };
            Ok(())
        })
    }
}

/// Only in a kernel's library. The call for the doorbell's handler, once it has acknowledged the interrupt.
/// It ends this core's `halt`, and runs what is serving. It does nothing for a handle that is null or has
/// been detached. A core that starts again sets its handle to null before it unmasks interrupts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_answer(ep: *mut CEndpoint) {
    // SAFETY: the header's contract, and no call borrows the doorbell for itself.
    unsafe {
        if let Ok(_) | Err(Failure(MPB_BUSY, _)) = StateHandle::get(CEndpoint::state(ep)) {
            (*ep).doorbell.answer();
        }
    }
}

/// Only in a kernel's library. Tells all other ranks that `rank` has failed or, if `has_failed` is 0, has left.
/// It needs no endpoint, takes no lock and never waits, so a panic handler may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_mark(
    geometry: *const CGeometry,
    mpbs: *mut c_void,
    mpbs_size: usize,
    rank: u32,
    port: *const CPort,
    has_failed: u32,
) -> Status {
    status_of(|| {
        // SAFETY: the header's contract, and the port is not kept.
        let (geometry, port) =
            unsafe { (reference(geometry)?.check()?, Callbacks::new(reference(port)?)?) };
        let rank = Some(storage::rank(rank)?).filter(|rank| rank.index() < geometry.ranks());
        // SAFETY: as above.
        let memory = unsafe { memory(geometry, mpbs, mpbs_size, port) }?;
        let exit = if has_failed == 0 { Exit::Left } else { Exit::Failed };
        mpb::mark(&memory, geometry, rank.ok_or(MPB_NO_SUCH_RANK)?, &port, exit);
        Ok(())
    })
}
