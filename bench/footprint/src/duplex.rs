use core::hint::black_box;

use mpb::memory::Coherent;
use mpb::spsc::Notifying;
use mpb::spsc::duplex::{Duplex, Ends, Mapped};
use mpb::{Instant, Port, Rank, Wait};

const QUEUES: Duplex<u64, 6, [u32; 3], 8> = Duplex::at(0x2004_0000, 1024);

/// It is as long as both ends.
#[unsafe(no_mangle)]
static mut PRIVATE_RAM: [u8; size_of::<Ends<u64, [u32; 3], Mapped<Coherent>, Notifying<Board>>>()] =
    [0; _];

/// The clock, the doorbell and the sleep are the firmware's own, but mpb's calls to them count.
#[derive(Clone)]
struct Board;

impl Port for Board {
    fn now(&self) -> Instant {
        Instant::from_nanos(black_box(0))
    }

    fn ring(&self, rank: Rank) {
        black_box(rank);
    }

    fn sleep(&mut self, wait: &Wait) {
        black_box(wait);
    }
}

pub fn run() -> Option<()> {
    black_box(&raw const PRIVATE_RAM);
    // SAFETY: this firmware never runs.
    let (mut sender, mut receiver) =
        unsafe { QUEUES.first(Coherent, Notifying::new(Board, Rank(1))) }.ok()?;
    black_box(&black_box(&mut sender).send(black_box(0)));
    black_box(&black_box(&mut receiver).recv());
    Some(())
}
