//! A closure's call on one core among 4 and among 64, whose IPI is handled as soon as it is sent, and a kick.

use core::hint::black_box;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use core::time::Duration;

use corosensei::Coroutine;
use corosensei::stack::Stack;
use mpb::smp::{Kernel, Kick, Kicks, Smp, Targets};
use mpb::{Instant, Rank};

use crate::{MESSAGES, Second};

static CORE: AtomicUsize = AtomicUsize::new(0);
static ARE_ON: AtomicBool = AtomicBool::new(true);
static FEW: Smp<OneCore<4>, 4> = Smp::new();
static MANY: Smp<OneCore<64>, 64> = Smp::new();
/// No handler serves these.
static SILENT: Smp<OneCore<0>, 64> = Smp::new();

/// The most stack that a call may take.
const STACK: usize = 512;

#[unsafe(no_mangle)]
#[inline(never)]
fn smp_call(to: Rank, page: u64) -> bool {
    FEW.call(to, || _ = black_box(page)).is_ok()
}

#[unsafe(no_mangle)]
#[inline(never)]
fn smp_serve() -> Kicks {
    FEW.interrupt()
}

#[unsafe(no_mangle)]
#[inline(never)]
fn smp_64_call(to: Rank, page: u64) -> bool {
    MANY.call(to, || _ = black_box(page)).is_ok()
}

#[unsafe(no_mangle)]
#[inline(never)]
fn smp_64_serve() -> Kicks {
    MANY.interrupt()
}

#[unsafe(no_mangle)]
#[inline(never)]
fn smp_kick(to: Rank) -> bool {
    SILENT.kick(to, Kick::new(0)).is_ok()
}

pub fn run() {
    for core in 0..64 {
        CORE.store(core, Relaxed);
        let results = [FEW.online(), MANY.online(), SILENT.online()];
        assert!(results.map(|it| it.is_ok()) == [core < 4, true, true]);
    }
    // Each core has its turn as the caller and as the target.
    for page in 0..MESSAGES {
        for (cores, call) in [(4, smp_call as fn(Rank, u64) -> bool), (64, smp_64_call)] {
            CORE.store(page as usize % cores, Relaxed);
            assert!(call(black_box(Rank((page as usize + 3) as u8 % cores as u8)), page));
        }
        CORE.store(0, Relaxed);
        assert!(smp_kick(black_box(Rank(1))));
    }
    // The deepest that a call goes: it serves another while it waits, and is then withdrawn.
    let deepest = || {
        CORE.store(0, Relaxed);
        ARE_ON.store(true, Relaxed);
        let all = || SILENT.within(Duration::from_nanos(9)).call(black_box(Targets::All), || ());
        // What it takes to switch stacks is not the call's.
        stack_of(move || assert!(all().is_err())) - stack_of(|| ())
    };
    CORE.store(1, Relaxed);
    assert!(SILENT.call_while(Rank(0), || (), deepest).is_ok_and(|bytes| bytes <= STACK));
}

/// Words stand in for the core's number and for its mask.
enum OneCore<const CORES: usize> {}

// SAFETY: a core's handler runs only inside the IPI of another.
unsafe impl<const CORES: usize> Kernel for OneCore<CORES> {
    fn core() -> usize {
        CORE.load(Relaxed)
    }

    #[inline]
    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        let were_on = ARE_ON.load(Relaxed);
        ARE_ON.store(false, Relaxed);
        compiler_fence(SeqCst);
        let result = section(were_on);
        compiler_fence(SeqCst);
        ARE_ON.store(were_on, Relaxed);
        result
    }

    fn now() -> Option<Instant> {
        static NANOS: AtomicUsize = AtomicUsize::new(0);
        NANOS.store(NANOS.load(Relaxed) + 1, Relaxed);
        Some(Instant::from_nanos(NANOS.load(Relaxed) as u64))
    }

    fn send_ipi(core: Rank) {
        other_core_of_smp(core, CORES);
    }
}

/// What this runs is left out of its caller's count.
#[unsafe(no_mangle)]
#[inline(never)]
fn other_core_of_smp(core: Rank, cores: usize) {
    let caller = CORE.load(Relaxed);
    CORE.store(core.index(), Relaxed);
    match cores {
        4 => _ = smp_serve(),
        64 => _ = smp_64_serve(),
        _ => {}
    }
    CORE.store(caller, Relaxed);
}

/// The bytes of stack that `body` writes.
fn stack_of(body: impl FnOnce() + 'static) -> usize {
    const PAINT: u8 = 0xa5;
    let lowest = core::ptr::with_exposed_provenance_mut::<u8>(Second.base().get() - 4 * STACK);
    // SAFETY: the receiver, whose stack this was, never runs again.
    unsafe {
        lowest.write_bytes(PAINT, 4 * STACK);
        Coroutine::<(), (), (), _>::with_stack(Second, |_, ()| body()).resume(());
        4 * STACK - (0..4 * STACK).take_while(|&at| lowest.add(at).read_volatile() == PAINT).count()
    }
}
