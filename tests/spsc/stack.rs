//! The stack that a call takes. `cargo xtask test` builds this unoptimised, as many kernels are.
#![expect(unsafe_code)]

use std::time::Duration;

use corosensei::stack::{DefaultStack, Stack};
use mpb::spsc::{Notifying, Queue};
use mpb::{Instant, Port, Rank};

const ROOM: usize = 64 << 10;
const PAINT: u8 = 0xa5;

/// The bytes of stack that `body` writes, with what it takes to enter it.
fn stack_of(body: impl FnOnce()) -> usize {
    let mut stack = DefaultStack::new(2 * ROOM).unwrap();
    let lowest = std::ptr::with_exposed_provenance_mut::<u8>(stack.base().get() - ROOM);
    // SAFETY: these bytes lie in the stack, which nothing uses but during `on_stack`.
    unsafe {
        lowest.write_bytes(PAINT, ROOM);
        corosensei::on_stack(&mut stack, body);
        ROOM - (0..ROOM).take_while(|&at| lowest.add(at).read_volatile() == PAINT).count()
    }
}

/// Its clock advances as it is read.
struct Ticking(std::cell::Cell<u64>);

impl Port for Ticking {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.0.replace(self.0.get() + 1))
    }
}

#[test]
fn a_try_form_takes_at_most_2_kib_of_stack_and_a_wait_8() {
    let (mut queue, timeout) = (Queue::<u64, 1>::new(), Duration::from_nanos(100));
    let core = |peer| Notifying::new(Ticking(0.into()), Rank(peer));
    let (mut sender, mut receiver) = queue.split_with(core(1), core(0));
    let taken = [
        (stack_of(|| sender.try_send(1).unwrap()), 2 << 10),
        (stack_of(|| _ = sender.send_within(2, timeout).unwrap_err()), 8 << 10),
        (stack_of(|| _ = receiver.try_recv().unwrap()), 2 << 10),
        (stack_of(|| _ = receiver.recv_within(timeout).unwrap_err()), 8 << 10),
    ];
    println!("{taken:?}");
    assert!(taken.iter().all(|&(bytes, most)| (1..=most).contains(&bytes)), "{taken:?}");
}
