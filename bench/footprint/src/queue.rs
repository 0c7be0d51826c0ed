use core::hint::black_box;

use mpb::spsc::Queue;

static mut QUEUE: Queue<u64, 8> = Queue::new();

/// It is as long as both ends.
#[unsafe(no_mangle)]
static mut PRIVATE_RAM: [u8; size_of::<mpb::spsc::Ends<u64, 8>>()] = [0; _];

pub fn run() {
    black_box(&raw const PRIVATE_RAM);
    // SAFETY: this runs once.
    let (mut sender, mut receiver) = unsafe { &mut *black_box(&raw mut QUEUE) }.split();
    black_box(&black_box(&mut sender).try_send(black_box(0)));
    black_box(&black_box(&mut receiver).try_recv());
}
