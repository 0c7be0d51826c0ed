//! The two ends under loom: every schedule, and every value that the memory model lets a load return.

use core::sync::atomic::Ordering;
use std::rc::Rc;
use std::vec::Vec;

use loom::cell::Cell;
use loom::sync::atomic::{self, AtomicU32};
use loom::sync::{Condvar, Mutex};

use super::{Consumer, Kind, Next, Position, Producer, Ring, Signals};
use crate::Rank;
use crate::memory::lines::Lines;
use crate::platform::{Address, Memory};

/// Loom reports an access to an item that no stamp or credit orders, and a sleep that never ends.
struct Shared<const N: usize> {
    /// The stamps, the credit and the flag.
    words: Vec<AtomicU32>,
    items: [Cell<u32>; N],
    doorbells: [(Mutex<bool>, Condvar); 2],
}

fn word(index: usize) -> Address {
    Address { rank: Rank(0), offset: index as u32 }
}

impl<const N: usize> Memory for Shared<N> {
    type Location = Address;

    #[expect(unsafe_code)]
    unsafe fn mpb(&self, _: Rank) -> Address {
        word(0)
    }

    fn mpb_len(&self, _: Rank) -> usize {
        0
    }

    fn is_supervised(&self) -> bool {
        false
    }

    fn load(&self, at: Address, order: Ordering) -> u32 {
        self.words[at.offset as usize].load(order)
    }

    fn store(&self, at: Address, value: u32, order: Ordering) {
        self.words[at.offset as usize].store(value, order);
    }

    fn read(&self, _: Address, _: &mut [u8]) {
        unreachable!("the ends touch only words")
    }

    fn write(&self, _: Address, _: &[u8]) {
        unreachable!("the ends touch only words")
    }

    fn fence(&self, order: Ordering) {
        atomic::fence(order);
    }

    fn flush(&self, _: Address, _: usize) {}

    fn invalidate(&self, _: Address, _: usize) {}
}

/// Loom's threads are coroutines on one real thread, so they can share an `Rc`.
struct End<const N: usize>(Rc<Shared<N>>, usize);

impl<const N: usize> Ring for &End<N> {
    type Memory = Shared<N>;

    const SLOT: u32 = Position::SLOT;

    fn lines(&self) -> Lines<'_, Shared<N>> {
        Lines(&self.0)
    }

    fn lap(self) -> u32 {
        N as u32 * Self::SLOT
    }

    fn slot(self, position: Position) -> Address {
        word(End::<N>::index(position))
    }

    fn credit(self) -> Address {
        word(N)
    }

    fn flag(self) -> Address {
        word(N + 1)
    }

    fn notify(self) {
        let (latch, sleeper) = &self.0.doorbells[1 - self.1];
        *latch.lock().unwrap() = true;
        sleeper.notify_one();
    }
}

impl<const N: usize> End<N> {
    /// The ends of a ring that is empty at `start`.
    fn pair(start: Position) -> [End<N>; 2] {
        let shared = Rc::new(Shared {
            words: (0..N + 2).map(|_| AtomicU32::new(start.word())).collect(),
            items: [0; N].map(Cell::new),
            doorbells: Default::default(),
        });
        [End(shared.clone(), 0), End(shared, 1)]
    }

    fn index(position: Position) -> usize {
        (position.word() / Position::SLOT) as usize % N
    }

    fn has_room(&self, producer: &mut Producer) -> bool {
        if producer.room() == 0 {
            producer.read_credit(self);
        }
        producer.room() > 0
    }

    fn sleep(&self) {
        let (latch, sleeper) = &self.0.doorbells[self.1];
        let mut is_rung = latch.lock().unwrap();
        while !*is_rung {
            is_rung = sleeper.wait(is_rung).unwrap();
        }
        *is_rung = false;
    }

    /// Sends the numbers up to `count`, unless the ring is closed first, and cuts it.
    fn produce(&self, start: Position, count: u32) {
        let mut producer = Producer::at(start);
        for number in 0..count {
            while !self.has_room(&mut producer) {
                producer.await_credit(self);
                if Producer::flag(self).has(Signals::REJECTING) {
                    return;
                } else if !self.has_room(&mut producer) {
                    self.sleep();
                }
            }
            self.0.items[Self::index(producer.position())].set(number);
            producer.publish(self, self.slot(producer.position()), Kind::PLAIN, 1);
        }
        producer.cut(self);
    }

    fn ask(&self, consumer: &mut Consumer) {
        consumer.set(Signals::WAITING, true);
        consumer.write_flag(self);
    }

    /// A new consumer's flag has all the credit that `release` gave, so it looks at the right slot.
    fn close(&self, position: Position) {
        let mut consumer = Consumer::at(position);
        consumer.set(Signals::REJECTING, true);
        if consumer.write_flag(self) {
            self.notify();
        }
    }

    fn consume(&self, consumer: &mut Consumer) -> Option<u32> {
        let mut has_asked = false;
        loop {
            match (consumer.peek(self), has_asked) {
                (Next::Full(_), _) => break,
                (Next::Cut, _) => return None,
                (_, true) => self.sleep(),
                (_, false) => self.ask(consumer),
            }
            has_asked = !has_asked;
        }
        let number = self.0.items[Self::index(consumer.position())].get();
        consumer.release(self, consumer.position());
        Some(number)
    }
}

/// The consumer takes at most `wanted` of the `sent` items, and closes the ring.
fn check<const N: usize>(start: Position, sent: u32, wanted: u32) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        let ([tx, rx], mut consumer) = (End::<N>::pair(start), Consumer::at(start));
        let sender = loom::thread::spawn(move || tx.produce(start, sent));
        let got: Vec<_> = (0..wanted).map_while(|_| rx.consume(&mut consumer)).collect();
        rx.close(consumer.position());
        assert_eq!(got, Vec::from_iter(0..sent.min(wanted)));
        sender.join().unwrap();
    });
}

#[test]
fn a_ring_of_one_slot_loses_no_item_and_no_wake_up() {
    check::<1>(Position::ZERO, 2, 3);
}

#[test]
fn a_ring_keeps_its_order_where_the_count_wraps() {
    check::<2>(Position::ZERO.minus(2 * Position::SLOT), 3, 4);
}

#[test]
fn a_producer_that_waits_for_room_hears_that_the_ring_is_closed() {
    check::<1>(Position::ZERO, 3, 1);
}

/// An `AsyncQueue`'s waker, which the second end reads while the first may be setting it.
#[test]
fn a_waker_is_never_called_while_it_is_being_set() {
    loom::model(|| {
        let [setter, waker] = End::<1>::pair(Position::ZERO);
        let touch = |end: End<1>, flags: [usize; 2]| {
            crate::spsc::waking::alone(Lines(&*end.0), flags.map(word), || end.0.items[0].set(1))
        };
        let other = loom::thread::spawn(move || touch(waker, [1, 0]));
        touch(setter, [0, 1]);
        other.join().unwrap();
    });
}
