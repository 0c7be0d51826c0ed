//! A `u64` through `mpb::spsc`.

use core::hint::black_box;

use mpb::spsc::{Queue, Receiver, Sender};

use crate::MESSAGES;

const CAPACITY: usize = 64;

#[unsafe(no_mangle)]
#[inline(never)]
fn spsc_send(sender: &mut Sender<u64, CAPACITY>, value: u64) -> bool {
    sender.try_send(value).is_ok()
}

#[unsafe(no_mangle)]
#[inline(never)]
fn spsc_recv(receiver: &mut Receiver<u64, CAPACITY>) -> Option<u64> {
    receiver.try_recv().ok()
}

pub fn run() {
    let mut queue = Queue::new();
    let (mut sender, mut receiver) = queue.split();
    for number in 0..MESSAGES {
        assert!(spsc_send(&mut sender, black_box(number)));
        assert!(spsc_recv(&mut receiver) == Some(number));
    }
}
