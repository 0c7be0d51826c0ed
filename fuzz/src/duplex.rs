//! Has two images send, receive, restart and scribble as the fuzzer says: `cargo fuzz run -s none duplex`.
#![no_main]

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use mpb::memory::{Cache, Direct};
use mpb::spsc::duplex::{Duplex, Ends};
use mpb::spsc::{Error, Polling};

/// Its sender's boots, and its number since the queue was last emptied.
type Item = [u32; 2];
type Queues = Duplex<Item, 3, Item, 2>;
/// An update of one image, which the other must refuse.
type Updated = Duplex<u32, 9, u32, 5>;
type Memory<'w> = Direct<[&'w [AtomicU32]; 1], Hook<'w>>;

const WORDS: usize = Updated::BYTES / 4;
const OUTSIDE: u32 = 0x5a5a_5a5a;

/// Runs after each write of an image that is opening its side.
#[derive(Clone)]
struct Hook<'w>(&'w dyn Fn());

impl Cache for Hook<'_> {
    fn flush(&self, _: &[AtomicU32]) {
        self.0();
    }

    fn invalidate(&self, _: &[AtomicU32]) {}
}

#[derive(Default)]
struct Image<'w> {
    ends: Option<Ends<Item, Item, Memory<'w>, Polling>>,
    sent: u32,
    received: u32,
}

impl Image<'_> {
    fn send(&mut self, boots: u32) {
        match self.ends.as_mut().map(|it| it.0.try_send([boots, self.sent])) {
            Some(Ok(())) => self.sent += 1,
            Some(Err(Error::Restarted)) => self.sent = 0,
            _ => {}
        }
    }

    /// `peer_boots` is unknown once anybody has scribbled.
    fn recv(&mut self, peer_boots: Option<u32>) {
        match self.ends.as_mut().map(|it| it.1.try_recv()) {
            Some(Ok(item)) => {
                peer_boots.inspect(|&boots| assert_eq!(item, [boots, self.received]));
                self.received += 1;
            }
            Some(Err(Error::Restarted)) => self.received = 0,
            _ => {}
        }
    }
}

// Each step is an action and two operands.
libfuzzer_sys::fuzz_target!(|input: ([u16; 8], Vec<(u8, u8, u32)>)| {
    let (leftovers, steps) = input;
    let all = Vec::from_iter((0..2 * WORDS).map(|_| AtomicU32::new(OUTSIDE)));
    let (words, outside) = all.split_at(WORDS);
    for (word, halves) in [0, 1, 32, 33].into_iter().zip(leftovers.chunks(2)) {
        words[word].store(u32::from(halves[0]) << 16 | u32::from(halves[1]), Relaxed);
    }
    let memory = Direct::new([words]).with_cache(Hook(&|| ()));
    let (mut images, mut boots, mut is_sound) =
        ([Image::default(), Image::default()], [0; 2], true);
    for (action, small, large) in steps {
        let (side, peer) = (usize::from(action % 2), usize::from(1 - action % 2));
        match action / 2 {
            0..48 => images[side].send(boots[side]),
            48..96 => images[side].recv(is_sound.then_some(boots[peer])),
            96..112 => {
                boots[side] += 1;
                images[side] =
                    Image { ends: Some(open(side, memory.clone())), sent: 0, received: 0 };
            }
            // It is reset after so many writes, and the peer makes a call after each that the operand has a bit for.
            112..124 => {
                boots[side] += 1;
                images[side] = Image::default();
                let (other, writes, left) =
                    (RefCell::new(&mut images[peer]), Cell::new(0), Cell::new(None));
                let step = || {
                    let write = writes.replace(writes.get() + 1);
                    if write <= small % 32 {
                        (large >> write & 1 == 1)
                            .then(|| other.borrow_mut().recv(is_sound.then_some(0)));
                        left.set(Some(Vec::from_iter(words.iter().map(|it| it.load(Relaxed)))));
                    }
                };
                let memory = Direct::new([words]).with_cache(Hook(&step));
                match (small / 32 % 2, side) {
                    (0, _) => _ = open(side, memory),
                    (_, 0) => _ = Updated::first_in(memory, Polling).unwrap(),
                    _ => _ = Updated::second_in(memory, Polling).unwrap(),
                }
                words
                    .iter()
                    .zip(left.take().unwrap())
                    .for_each(|(word, it)| word.store(it, Relaxed));
            }
            _ => (is_sound, ()) = (false, words[usize::from(small) % WORDS].store(large, Relaxed)),
        }
    }
    assert!(outside.iter().all(|word| word.load(Relaxed) == OUTSIDE));
    if is_sound && images.iter().all(|it| it.ends.is_some()) {
        (0..8).for_each(|turn| images[turn % 2].send(boots[turn % 2]));
        (0..12).for_each(|turn| images[turn % 2].recv(Some(boots[1 - turn % 2])));
        assert!((0..2).all(|side| images[side].sent == images[1 - side].received));
    }
});

fn open(side: usize, memory: Memory<'_>) -> Ends<Item, Item, Memory<'_>, Polling> {
    if side == 0 { Queues::first_in(memory, Polling) } else { Queues::second_in(memory, Polling) }
        .unwrap()
}
