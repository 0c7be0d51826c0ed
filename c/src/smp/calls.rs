//! The `mpb_smp_` functions that a kernel and a process have alike.

use core::ffi::c_void;
use core::ptr;
use core::time::Duration;

use mpb::RankSet;
use mpb::smp::{Caller, Error, Kick, Parked};

use super::{Machine, smp};
use crate::calls::{CMissing, targets};
use crate::lane::Context;
use crate::membership::CRankSet;
use crate::status::*;
use crate::storage::{self, output, reference, report};

/// Runs on a core for a call, with interrupts masked.
pub type CClosure = Option<unsafe extern "C" fn(argument: *mut c_void)>;

/// A core's hold on a stop of the world.
pub struct CParked(
    #[expect(dead_code, reason = "it is reached by a cast")] Parked<'static, Machine>,
);

/// The rest of a call, or of a stop of the world. Each field may be left at 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct COptions {
    /// Not 0 if the function may run anywhere, as for `mpb_smp_call_anywhere`.
    pub is_anywhere: u32,
    /// After so long the call is withdrawn: a core that has not begun never runs the function, and one that has is
    /// waited for. Here 0 is `MPB_FOREVER`.
    pub timeout_ns: u64,
    /// The cores, if the target is `MPB_SET`.
    pub set: *const CRankSet,
    /// Gets the cores that have not run the function: as `late`, or as `ended` if they were offline.
    pub missing: *mut CMissing,
    /// Runs on the caller's core between sending and waiting, with the same argument.
    pub own_part: CClosure,
    /// Where each other core waits while the world is stopped. It calls `mpb_smp_wait_parked`.
    pub park: Option<unsafe extern "C" fn(argument: *mut c_void, parked: *const CParked)>,
}

impl COptions {
    const NONE: COptions = COptions {
        is_anywhere: 0,
        timeout_ns: 0,
        set: ptr::null(),
        missing: ptr::null_mut(),
        own_part: None,
        park: None,
    };

    unsafe fn or_none<'o>(options: *const COptions) -> Outcome<&'o COptions> {
        // SAFETY: the header's contract.
        if options.is_null() { Ok(&COptions::NONE) } else { unsafe { reference(options) } }
    }

    fn caller(&self) -> Outcome<Caller<'static, Machine, 0>> {
        let caller = if self.is_anywhere == 0 { smp()?.caller() } else { smp()?.anywhere() };
        Ok(match self.timeout_ns {
            0 | u64::MAX => caller,
            nanos => caller.within(Duration::from_nanos(nanos)),
        })
    }
}

#[inline(never)]
unsafe fn explain(result: &Result<(), Error>, missing: *mut CMissing) -> Outcome {
    let (late, offline) = match result {
        Err(Error::Incomplete { late, offline }) => (late, offline),
        _ => (&RankSet::EMPTY, &RankSet::EMPTY),
    };
    // SAFETY: the header's contract.
    unsafe {
        report(
            missing,
            CMissing { late: (*late).into(), ended: (*offline).into(), ..CMissing::default() },
        )
    };
    Ok((*result)?)
}

/// Has calls and kicks reach this core from now on. It sends this core an IPI, so install the handler first.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_smp_online() -> Status {
    status_of(|| Ok(smp()?.online()?))
}

/// Has no function begin on this core until it is online again. It never waits.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_smp_offline() -> Status {
    status_of(|| Ok(smp()?.offline()?))
}

/// Gives the cores that are online.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_smp_online_cores(set: *mut CRankSet) -> Status {
    // SAFETY: the header's contract.
    status_of(|| unsafe {
        output(set)?.write(smp()?.online_cores().into());
        Ok(())
    })
}

/// The call for the IPI's handler, once it has acknowledged the interrupt and issued a barrier. It runs the functions that have been
/// called, and returns the kicks that have come, with bit `n` for kind `n`.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_smp_interrupt() -> u32 {
    smp().map_or(0, |smp| smp.interrupt().bits().into())
}

/// The call for a loop that spins with interrupts masked, as on a lock. It runs the functions that may run anywhere.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_smp_poll() {
    _ = smp().map(|smp| smp.poll());
}

/// The call for the NMI's handler. It returns unless another core is stopping this one.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_smp_nmi() {
    _ = smp().map(|smp| smp.nmi());
}

/// Runs `function` on `target`, which is a core, `MPB_ALL` or `MPB_OTHERS`, and waits until it has returned there.
/// Any thread may call it, with interrupts on. The function runs only where its core could take an interrupt.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_smp_call(
    target: u32,
    function: CClosure,
    argument: *mut c_void,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { mpb_smp_call_with(target, function, argument, &COptions::NONE) }
}

/// As `mpb_smp_call`, under any lock, for a function that takes none. That may also run in masked code: in
/// `mpb_smp_poll`, and on a core that waits in a call of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_smp_call_anywhere(
    target: u32,
    function: CClosure,
    argument: *mut c_void,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        mpb_smp_call_with(
            target,
            function,
            argument,
            &COptions { is_anywhere: 1, ..COptions::NONE },
        )
    }
}

/// As `mpb_smp_call`, with `options`, which may be left out.
#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn mpb_smp_call_with(
    target: u32,
    function: CClosure,
    argument: *mut c_void,
    options: *const COptions,
) -> Status {
    // SAFETY: the header's contract.
    status_of(|| unsafe {
        let (options, function) = (COptions::or_none(options)?, function.ok_or(MPB_NULL)?);
        let (targets, shared) = (targets(target, options.set)?, Context::new(argument));
        let own_part = || _ = options.own_part.map(|it| it(argument));
        let result =
            options.caller()?.call_while(targets, move || function(shared.get()), own_part);
        explain(&result, options.missing)
    })
}

/// Has `mpb_smp_interrupt` on `core` return a kick of `kind`, from 0 to 7. Kicks of one kind coalesce. It never waits
/// and runs no function, so it is safe under any lock and in any handler.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_smp_kick(core: u32, kind: u32) -> Status {
    status_of(|| match kind {
        ..8 => Ok(smp()?.kick(storage::rank(core)?, Kick::new(kind as u8))?),
        _ => Err(MPB_INVALID.into()),
    })
}

/// Runs `function` here while each other core is parked, all with interrupts masked. Of the `options`, which may be
/// left out, it heeds `timeout_ns`, `missing` and `park`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_smp_stop_the_world(
    function: CClosure,
    argument: *mut c_void,
    options: *const COptions,
) -> Status {
    // SAFETY: the header's contract.
    status_of(|| unsafe {
        let (options, function) = (COptions::or_none(options)?, function.ok_or(MPB_NULL)?);
        let (park, shared) = (options.park, Context::new(argument));
        let park = |parked: &Parked<'_, _>| {
            _ = park.map(|it| it(shared.get(), ptr::from_ref(parked).cast()))
        };
        explain(&options.caller()?.stop_the_world_in(park, || function(argument)), options.missing)
    })
}

/// The call for a `park` function. It says that this core is parked, and spins until the world goes on.
/// To wait in RAM, link its section, `.text.mpb_smp_wait_parked`, there too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_smp_wait_parked(parked: *const CParked) {
    // SAFETY: the header's contract.
    if let Some(parked) = unsafe { parked.cast::<Parked<'_, Machine>>().as_ref() } {
        parked.wait();
    }
}

/// The call for a panic. Stops each other core for good, by NMI if the kernel has one. Unless `missing` is left out, it
/// gets as `late` those that have not stopped after `timeout_ns`. Of cores that call it at once, it returns on one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_smp_stop_others(timeout_ns: u64, missing: *mut CMissing) -> Status {
    // SAFETY: the header's contract.
    status_of(|| unsafe { explain(&smp()?.stop_others(Duration::from_nanos(timeout_ns)), missing) })
}
