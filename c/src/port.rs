//! A kernel's callbacks as a port.

use core::ffi::c_void;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, compiler_fence};

use mpb::memory::{Adjacent, Cache, CacheLine, Direct};
use mpb::ports::{Clock, Halting, Interrupts, doorbell_barrier};
use mpb::{Instant, LentChannels, Local, Port, Rank};

use crate::status::*;

pub(crate) type Kernel = Local<Memory, KernelPort, LentChannels<'static>>;
pub(crate) type KernelPort = Halting<Callbacks, Callbacks>;
pub(crate) type Memory = Direct<Adjacent<'static>, Callbacks>;

/// What mpb asks of a kernel, on one core. Only `now` is needed: with no more, a core that waits spins.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CPort {
    /// The first argument of each callback.
    pub context: *mut c_void,
    /// Nanoseconds on a clock that never goes back, and that advances while interrupts are masked.
    pub now: Option<unsafe extern "C" fn(context: *mut c_void) -> u64>,
    /// Interrupts the core of `rank`, which may be this one. That core's handler calls `mpb_answer`.
    /// mpb has issued the barrier that keeps its stores ahead of the interrupt.
    pub ring: Option<unsafe extern "C" fn(context: *mut c_void, rank: u32)>,
    /// Masks this core's interrupts, and returns how they were. It is needed if any handler calls mpb.
    pub mask: Option<unsafe extern "C" fn(context: *mut c_void) -> usize>,
    /// Puts the mask back as `mask` found it.
    pub restore: Option<unsafe extern "C" fn(context: *mut c_void, before: usize)>,
    /// Is called masked. Waits for an interrupt, lets its handler run, and masks again. It needs `ring` and `mask`.
    /// It is called only for a wait that began where `is_masked` gave 0.
    pub halt: Option<unsafe extern "C" fn(context: *mut c_void)>,
    /// Is called masked. Has this core interrupted at `deadline` or earlier. A kernel with a periodic tick
    /// leaves it out, and mpb then touches no timer.
    pub set_alarm: Option<unsafe extern "C" fn(context: *mut c_void, deadline: u64)>,
    /// Where caches are not coherent: writes these bytes' lines back, and waits for that.
    pub flush:
        Option<unsafe extern "C" fn(context: *mut c_void, start: *const c_void, size: usize)>,
    /// Where caches are not coherent: has the next loads of these bytes come from memory.
    pub invalidate:
        Option<unsafe extern "C" fn(context: *mut c_void, start: *const c_void, size: usize)>,
    /// The bytes in a cache line, if there is a `flush`.
    pub cache_line: u32,
    /// The polls that find nothing before the core halts. Keep it low where virtual cores outnumber real ones.
    pub spins: u32,
    /// Not 0 if this core's interrupts are masked, as in a handler. A wait then spins, and leaves them masked.
    /// Without it mpb cannot tell, so every wait spins.
    pub is_masked: Option<unsafe extern "C" fn(context: *mut c_void) -> u32>,
    /// The rank of the calling core. With it, a thread that has migrated gets `MPB_WRONG_CORE` from the calls or an
    /// inbox, and its waits spin. A kernel whose threads migrate should always give it.
    pub core: Option<unsafe extern "C" fn(context: *mut c_void) -> u32>,
}

/// A port that has been checked.
#[derive(Clone, Copy)]
pub(crate) struct Callbacks(pub &'static CPort);

// SAFETY: the header has each port stay on its core.
unsafe impl Send for Callbacks {}
// SAFETY: as above.
unsafe impl Sync for Callbacks {}

impl Callbacks {
    pub fn new(port: &'static CPort) -> Outcome<Self> {
        let is_whole = port.now.is_some()
            && port.mask.is_some() == port.restore.is_some()
            && port.flush.is_some() == port.invalidate.is_some()
            && (port.halt.is_none() || port.ring.is_some() && port.mask.is_some());
        if is_whole { Ok(Callbacks(port)) } else { Err(MPB_NULL.into()) }
    }
}

/// Calls a callback, if it is there.
macro_rules! call {
    ($port:expr, $name:ident $(, $argument:expr)*) => {
        // SAFETY: the header's contract.
        $port.0.$name.map(|callback| unsafe { callback($port.0.context $(, $argument)*) })
    };
}

impl Callbacks {
    pub fn core(&self) -> usize {
        call!(self, core).unwrap_or(0) as usize
    }
}

// SAFETY: the header asks the same of `mask`, `is_masked` and `halt`, and a call through a pointer is a barrier.
unsafe impl Interrupts for Callbacks {
    fn raise(&self, rank: Rank) {
        doorbell_barrier();
        call!(self, ring, rank.0.into());
    }

    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        let before = call!(self, mask).unwrap_or(0);
        compiler_fence(SeqCst);
        let result = section();
        compiler_fence(SeqCst);
        call!(self, restore, before);
        result
    }

    fn is_masked(&self) -> bool {
        call!(self, is_masked) != Some(0)
    }

    unsafe fn halt(&self) {
        call!(self, halt);
    }
}

impl Clock for Callbacks {
    fn now(&self) -> Instant {
        Instant::from_nanos(call!(self, now).unwrap_or(0))
    }

    fn set_alarm(&self, deadline: Instant) {
        call!(self, set_alarm, deadline.as_nanos());
    }
}

impl Cache for Callbacks {
    #[inline(always)]
    fn line(&self) -> CacheLine {
        if self.0.flush.is_some() {
            CacheLine::Torn(self.0.cache_line as usize)
        } else {
            CacheLine::Coherent
        }
    }

    #[inline(always)]
    fn flush(&self, words: &[AtomicU32]) {
        call!(self, flush, words.as_ptr().cast(), size_of_val(words));
    }

    #[inline(always)]
    fn invalidate(&self, words: &[AtomicU32]) {
        call!(self, invalidate, words.as_ptr().cast(), size_of_val(words));
    }
}

/// All that `mark` needs.
impl Port for Callbacks {
    fn now(&self) -> Instant {
        Clock::now(self)
    }

    fn ring(&self, rank: Rank) {
        self.raise(rank);
    }
}
