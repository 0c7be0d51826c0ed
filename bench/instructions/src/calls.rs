//! A call to one of four ranks, whose doorbell is handled as soon as it is sent.

use core::cell::Cell;
use core::hint::black_box;

use mpb::calls::{Calls, Function, Functions};
use mpb::{Bare, Geometry, Instant, Interruptible, Lane, Mpbs, Port, Rank};

use crate::MESSAGES;

const RANKS: usize = 4;
const GEOMETRY: Geometry = Geometry::new(RANKS).with_mpb_size(1 << 16);

static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();
static FLUSH: Function<u64> = Function::new(|_, page| _ = black_box(page));
static FUNCTIONS: &Functions = &[&FLUSH];

type Kernel<'a> = Calls<'static, Bare<'static, Handled<'a>, { GEOMETRY.channels() }>, RANKS>;

#[unsafe(no_mangle)]
#[inline(never)]
fn call_make(calls: &Kernel, to: Rank, page: u64) -> bool {
    calls.call(to, &FLUSH, page).is_ok()
}

#[unsafe(no_mangle)]
#[inline(never)]
fn call_serve(calls: &Kernel) {
    calls.poll();
}

/// What this runs is left out of its caller's count.
#[unsafe(no_mangle)]
#[inline(never)]
fn other_core(target: &Target) {
    target.get().inspect(|it| call_serve(it));
    // So that the call above returns here.
    black_box(());
}

pub fn run() {
    let target = Target::new(None);
    let join = |rank| MPBS.join(GEOMETRY, Rank(rank), Handled(&target)).unwrap();
    let mut endpoints = [0, 1, 2, 3].map(join).map(core::mem::ManuallyDrop::new);
    let all = endpoints.each_mut().map(|ep| ep.take_calls(Lane(0), FUNCTIONS).unwrap());
    all.iter().for_each(Kernel::enable);
    all.iter().for_each(Kernel::poll);
    target.set(Some(&all[1]));
    (0..MESSAGES).for_each(|page| assert!(call_make(&all[0], black_box(Rank(1)), page)));
}

type Target<'a> = Cell<Option<&'a Kernel<'a>>>;

/// A port whose doorbell runs the target's handler.
#[derive(Clone, Copy)]
struct Handled<'a>(&'a Target<'a>);

impl Port for Handled<'_> {
    fn now(&self) -> Instant {
        Instant::from_nanos(black_box(0))
    }

    fn ring(&self, _: Rank) {
        other_core(self.0);
    }
}

// SAFETY: there is one core, and no interrupt.
unsafe impl Send for Handled<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handled<'_> {}
// SAFETY: a rank's handler runs only inside the calls of another rank.
unsafe impl Interruptible for Handled<'_> {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        section()
    }

    fn with_handler<R>(&self, _: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        body()
    }
}
