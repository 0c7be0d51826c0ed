//! Threads that stand in for a kernel's cores.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use std::sync::OnceLock;

pub(super) use mpb::hosted::ThreadKernel as Machine;
use mpb::smp::{Kernel, Smp};

use crate::lane::Context;
use crate::status::*;

static SMP: OnceLock<Smp<Machine, 0>> = OnceLock::new();

pub(super) fn smp() -> Outcome<&'static Smp<Machine, 0>> {
    SMP.get().ok_or(MPB_BAD_HANDLE.into())
}

/// Only in the hosted library, once in a process. Brings 1 to 255 `cores` online as threads, and runs `program` on
/// each. Only there, and in `on_kicks`, may the `mpb_smp_` functions be called. `on_kicks` may be left out, and gets
/// what `mpb_smp_interrupt` would return. A run of over two minutes, or a core that is stopped for good, ends the process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_hosted_run_smp(
    cores: u32,
    program: Option<unsafe extern "C" fn(argument: *mut c_void)>,
    on_kicks: Option<unsafe extern "C" fn(argument: *mut c_void, kicks: u32)>,
    argument: *mut c_void,
) -> Status {
    status_of(|| {
        let (program, argument, cores) =
            (program.ok_or(MPB_NULL)?, Context::new(argument), cores as usize);
        let room = vec![MaybeUninit::uninit(); Smp::<Machine, 0>::bytes(cores.min(255))].leak();
        SMP.set(Smp::in_memory(room, cores).ok_or(MPB_INVALID)?).map_err(|_| MPB_BUSY)?;
        mpb::hosted::run_smp(
            smp()?,
            cores,
            // SAFETY: the header's contract.
            |kicks| _ = on_kicks.map(|it| unsafe { it(argument.get(), kicks.bits().into()) }),
            // SAFETY: as above.
            |_| unsafe { program(argument.get()) },
        );
        Ok(())
    })
}

/// Only in the hosted library, inside `mpb_hosted_run_smp`. The number of the calling core.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_hosted_core() -> u32 {
    Machine::core() as u32
}
