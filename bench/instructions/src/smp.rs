//! A closure's call on one core among 4 and among 64, whose IPI is handled as soon as it is sent, and a kick.

use core::hint::black_box;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};

use corosensei::stack::Stack;
use mpb::Rank;
use mpb::smp::{Kernel, Kick, Kicks, Smp, Targets};

use crate::{MESSAGES, Second};

static CORE: AtomicUsize = AtomicUsize::new(0);
static ARE_ON: AtomicBool = AtomicBool::new(true);
static FEW: Smp<OneCore<4>, 4> = Smp::new();
static MANY: Smp<OneCore<64>, 64> = Smp::new();
static KICKED: Smp<OneCore<2>, 2> = Smp::new();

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
    KICKED.kick(to, Kick::new(0)).is_ok()
}

pub fn run() {
    for core in 0..64 {
        CORE.store(core, Relaxed);
        let results = [FEW.online(), MANY.online(), KICKED.online()];
        assert!(results.map(|it| it.is_ok()) == [core < 4, true, core < 2]);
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
    // The targets' handlers run on this stack too, as those of a caller that serves while it waits.
    let all =
        || MANY.call(black_box(Targets::All), || _ = black_box(0)).unwrap_or_else(|_| panic!());
    assert!(stack_of(all) <= STACK);
}

/// Words stand in for the core's number and for its mask.
enum OneCore<const CORES: usize> {}

// SAFETY: a core's handler runs only inside the IPI of another.
unsafe impl<const CORES: usize> Kernel for OneCore<CORES> {
    fn core() -> usize {
        CORE.load(Relaxed)
    }

    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        let were_on = ARE_ON.load(Relaxed);
        ARE_ON.store(false, Relaxed);
        compiler_fence(SeqCst);
        let result = section(were_on);
        compiler_fence(SeqCst);
        ARE_ON.store(were_on, Relaxed);
        result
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
fn stack_of(body: impl FnOnce()) -> usize {
    const PAINT: u8 = 0xa5;
    let lowest = core::ptr::with_exposed_provenance_mut::<u8>(Second.base().get() - 4 * STACK);
    // SAFETY: the receiver, whose stack this was, never runs again.
    unsafe {
        lowest.write_bytes(PAINT, 4 * STACK);
        corosensei::on_stack(Second, body);
        4 * STACK - (0..4 * STACK).take_while(|&at| lowest.add(at).read_volatile() == PAINT).count()
    }
}
