//! Starting, and the variables that programs read.

use std::ffi::{c_char, c_double, c_int, c_void};
use std::sync::PoisonError;
use std::{array, env, ptr};

use anyhow::{Result, ensure};
use mpb::Rank;
use mpb::hosted::Job;

use crate::arguments::ANY;
use crate::backend::{Backend, IS_SIMULATED};
use crate::chip::{self, CORES};
use crate::collectives::Comm;
use crate::domain::Power;
use crate::flag_table::{self, Flag, RCCE_ready_flag, RCCE_sent_flag};
use crate::heap::{BUFFER_SIZE, Heap};
use crate::session::{SESSION, Session, call};
use crate::status::{SUCCESS, fail};
use crate::turns;

macro_rules! variables {
    ($($name:ident: $type:ty = $zero:expr;)*) => {
        $(#[unsafe(no_mangle)]
        pub static mut $name: $type = $zero;)*
    };
}

variables! {
    RCCE_IAM: c_int = -1;
    RCCE_NP: c_int = 0;
    RCCE_COMM_WORLD: Comm = Comm::UNDEFINED;
    RC_COREID: [c_int; CORES] = [0; CORES];
    RC_MY_COREID: c_int = 0;
    RC_REFCLOCKGHZ: c_double = chip::DEFAULT_CLOCK_GHZ;
    RCCE_comm_buffer: [*mut u8; CORES] = [ptr::null_mut(); CORES];
    RCCE_BUFF_SIZE: c_int = BUFFER_SIZE as c_int;
    RCCE_buff_ptr: *mut u8 = ptr::null_mut();
    RCCE_chunk: usize = 0;
}

unsafe extern "C" {
    static mut RCCE_P_COMM: Comm;
}

/// The launchers describe the job in the environment, so the arguments are the program's already.
#[unsafe(no_mangle)]
extern "C" fn RCCE_init(_argc: *mut c_int, _argv: *mut *mut *mut c_char) -> c_int {
    let mut session = SESSION.lock().unwrap_or_else(PoisonError::into_inner);
    if session.is_none() {
        let started = mpb::hosted::in_call("RCCE_init", start);
        *session = Some(started.unwrap_or_else(|error| fail(format!("RCCE_init: {error}"))));
    }
    SUCCESS
}

fn start() -> Result<Session> {
    let (job, me) = match Job::inherited()? {
        Some(inherited) => inherited,
        None => (Job::with_heap(chip::geometry(1), chip::HEAP_BYTES)?, Rank(0)),
    };
    let (geometry, ranks) = (job.geometry(), job.geometry().ranks());
    ensure!(ranks <= CORES, "RCCE has up to {CORES} ranks, not {ranks}");
    let lines = (geometry.window_size() / geometry.line_size()) as c_int;
    ensure!(
        lines > flag_table::FIRST_FREE,
        "MPBs of {} bytes have no room for RCCE's flags",
        geometry.mpb_size()
    );
    let job = Box::leak(Box::new(job));
    let heap = Heap::new(job.heap(), me)?;
    turns::begin(ranks, job.cpus());
    let mpb = Backend::attach(job, me)?;

    let listed = env::var(chip::CORES_VARIABLE).unwrap_or_default();
    let mut listed = listed.split(' ').map(str::parse);
    let cores = array::from_fn(|rank| listed.next().and_then(Result::ok).unwrap_or(rank as c_int));
    let clock = env::var(chip::CLOCK_VARIABLE).ok().and_then(|clock| clock.parse().ok());
    let power = Power::new(&cores[..ranks], me);
    // SAFETY: the session's lock is held, and programs read these only after this call.
    unsafe {
        (RCCE_IAM, RCCE_NP) = (me.0.into(), ranks as c_int);
        RCCE_COMM_WORLD = Comm::of(Rank::all(ranks), me);
        RCCE_P_COMM = Comm::of(power.members.iter(), me);
        (RC_COREID, RC_MY_COREID) = (cores, cores[me.index()]);
        RC_REFCLOCKGHZ = clock.unwrap_or(chip::DEFAULT_CLOCK_GHZ);
        RCCE_comm_buffer = array::from_fn(|rank| heap.buffer_of(Rank(rank as u8)));
        (RCCE_buff_ptr, RCCE_chunk) = (heap.spare_block(), BUFFER_SIZE);
        RCCE_sent_flag = array::from_fn(Flag::sent);
        RCCE_ready_flag = array::from_fn(Flag::ready);
    }
    Ok(Session {
        mpb,
        me,
        ranks,
        flags: lines as usize,
        heap,
        free_flags: (flag_table::FIRST_FREE..lines).rev().collect(),
        pending: Default::default(),
        power,
        latest: (ANY, 0),
        peeked: Vec::new(),
        idle_polls: 0,
        hopeless_polls: 0,
    })
}

/// There is nothing to set up, but programs count on the barrier.
#[unsafe(no_mangle)]
extern "C" fn iRCCE_init() -> c_int {
    call("iRCCE_init", |session| session.barrier(None))
}

/// A rank's memory outlives it, so it need wait for no one.
#[unsafe(no_mangle)]
extern "C" fn RCCE_finalize() -> c_int {
    SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn RCCE_ue() -> c_int {
    // SAFETY: only `RCCE_init` writes it.
    unsafe { RCCE_IAM }
}

#[unsafe(no_mangle)]
pub extern "C" fn RCCE_num_ues() -> c_int {
    // SAFETY: only `RCCE_init` writes it.
    unsafe { RCCE_NP }
}

/// The same clock on all ranks. A modelled one stands at zero until `RCCE_init`.
#[unsafe(no_mangle)]
extern "C" fn RCCE_wtime() -> c_double {
    if *IS_SIMULATED {
        let mut session = SESSION.lock().unwrap_or_else(PoisonError::into_inner);
        return session.as_mut().and_then(|session| session.mpb.nanos()).unwrap_or(0) as f64 * 1e-9;
    }
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
}

type Compare = unsafe extern "C" fn(*const c_void, *const c_void) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_qsort(
    base: *mut c_void,
    count: usize,
    size: usize,
    compare: Option<Compare>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { libc::qsort(base, count, size, compare) };
    SUCCESS
}
