//! A kernel's callbacks, and the one `Smp` that uses them.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicBool, compiler_fence};

use mpb::smp::{Kernel, Smp};
use mpb::{Instant, Rank, RankSet};

use crate::membership::CRankSet;
use crate::status::*;
use crate::storage::{array_mut, reference};

/// What `mpb_smp_init` asks of a kernel. Only the first four are needed. All but `mask` are called with interrupts
/// masked, and none may call mpb.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CKernel {
    /// The number of the calling core, from 0 up.
    pub core: Option<unsafe extern "C" fn() -> u32>,
    /// Masks this core's interrupts. Returns 0 if they were masked already, as in a handler, and otherwise not.
    pub mask: Option<unsafe extern "C" fn() -> usize>,
    /// Puts the mask back. It is given what `mask` returned.
    pub restore: Option<unsafe extern "C" fn(before: usize)>,
    /// Interrupts `core`, which may be this one. mpb has issued the barrier that this needs.
    pub send_ipi: Option<unsafe extern "C" fn(core: u32)>,
    /// The same for all of `cores` at once.
    pub send_ipis: Option<unsafe extern "C" fn(cores: *const CRankSet)>,
    /// Sends `core` an NMI, whose handler calls `mpb_smp_nmi`.
    pub send_nmi: Option<unsafe extern "C" fn(core: u32)>,
    /// Nanoseconds on a clock that advances while interrupts are masked. Only timeouts need it.
    pub now: Option<unsafe extern "C" fn() -> u64>,
    /// Where a core ends that `mpb_smp_stop_others` has stopped. Without it, that core spins.
    pub halt: Option<unsafe extern "C" fn()>,
}

/// It is written once, before `IS_READY` is set.
static mut SHARED: MaybeUninit<(CKernel, Smp<Machine, 0>)> = MaybeUninit::uninit();
static IS_READY: AtomicBool = AtomicBool::new(false);

/// # Safety
///
/// It is ready.
#[inline]
unsafe fn shared() -> &'static (CKernel, Smp<Machine, 0>) {
    // SAFETY: the caller's promise.
    unsafe { &*(&raw const SHARED).cast() }
}

#[inline]
pub(super) fn smp() -> Outcome<&'static Smp<Machine, 0>> {
    // SAFETY: it is ready. Partner: the `Release` in `mpb_smp_init`.
    IS_READY.load(Acquire).then(|| &unsafe { shared() }.1).ok_or(MPB_BAD_HANDLE.into())
}

/// Only in a kernel's library. Comes once, on one core, before any other `mpb_smp_` call. There are 1 to 255
/// `cores`, all offline. `kernel` is copied, and the storage has `MPB_SMP_SIZE(cores)` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_smp_init(
    kernel: *const CKernel,
    cores: u32,
    storage: *mut c_void,
    size: usize,
) -> Status {
    const {
        assert!(
            Smp::<Machine, 0>::bytes(255) < 64 + 255 * (192 + 64 * 255)
                && Smp::<Machine, 0>::bytes(1) < 320
        )
    };
    // SAFETY: the header's contract.
    status_of(|| unsafe {
        let (kernel, room) = (*reference(kernel)?, array_mut(storage.cast(), size)?);
        let CKernel { core: Some(_), mask: Some(_), restore: Some(_), send_ipi: Some(_), .. } =
            kernel
        else {
            return Err(MPB_NULL.into());
        };
        smp().err().ok_or(MPB_BUSY)?;
        (1..=255).contains(&cores).then_some(()).ok_or(MPB_INVALID)?;
        SHARED = MaybeUninit::new((
            kernel,
            Smp::in_memory(room, cores as usize).ok_or(MPB_STORAGE_TOO_SMALL)?,
        ));
        IS_READY.store(true, Release);
        Ok(())
    })
}

pub(super) enum Machine {}

/// Calls a callback, if it is there.
macro_rules! call {
    (required $name:ident $(, $argument:expr)*) => {
        // SAFETY: as below, and `mpb_smp_init` has checked that it is there.
        unsafe { shared().0.$name.unwrap_unchecked()($($argument),*) }
    };
    ($name:ident $(, $argument:expr)*) => {
        // SAFETY: the header's contract. Only an `Smp` that is ready calls its kernel.
        unsafe { shared().0.$name.map(|callback| callback($($argument),*)) }
    };
}

// SAFETY: the header asks the same of the callbacks.
unsafe impl Kernel for Machine {
    fn core() -> usize {
        call!(required core) as usize
    }

    #[inline]
    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        let before = call!(required mask);
        compiler_fence(SeqCst);
        let result = section(before != 0);
        compiler_fence(SeqCst);
        call!(required restore, before);
        result
    }

    fn send_ipi(core: Rank) {
        call!(required send_ipi, core.0.into());
    }

    fn send_ipis(cores: &RankSet) -> bool {
        call!(send_ipis, &CRankSet::from(*cores)).is_some()
    }

    fn send_nmi(core: Rank) {
        call!(send_nmi, core.0.into()).unwrap_or_else(|| Self::send_ipi(core));
    }

    fn now() -> Option<Instant> {
        call!(now).map(Instant::from_nanos)
    }

    fn halt() -> ! {
        loop {
            call!(halt).unwrap_or_else(Self::relax);
        }
    }
}
