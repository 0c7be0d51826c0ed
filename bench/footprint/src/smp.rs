use core::hint::black_box;

use mpb::Rank;
use mpb::smp::{Error, Kernel, Kick, Smp, Targets};

static SMP: Smp<Board, 2> = Smp::new();

/// The core's number, the mask and the IPI are the firmware's own, but mpb's calls to them count.
enum Board {}

// SAFETY: this firmware never runs.
unsafe impl Kernel for Board {
    fn core() -> usize {
        black_box(0)
    }

    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        let were_on = black_box(true);
        (section(were_on), black_box(were_on)).0
    }

    fn send_ipi(core: Rank) {
        black_box(core);
    }
}

pub fn run() -> Result<(), Error> {
    black_box((|| SMP.interrupt()) as fn() -> _);
    SMP.online()?;
    let page = black_box(0u32);
    SMP.call(black_box(Targets::All), || _ = black_box(page))?;
    SMP.kick(black_box(Rank(1)), Kick::new(0))
}
