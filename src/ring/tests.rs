//! The two ends under loom: every schedule, and every value that the memory model lets a load return.

use core::sync::atomic::Ordering;
use std::rc::Rc;
use std::vec::Vec;

use loom::cell::Cell;
use loom::sync::atomic::{self, AtomicU32};
use loom::sync::{Condvar, Mutex};

use super::slots::Word;
use super::{Consumer, Next, Position, Producer, Ring};

impl Word for AtomicU32 {
    fn load(&self, order: Ordering) -> u32 {
        AtomicU32::load(self, order)
    }

    fn store(&self, value: u32, order: Ordering) {
        AtomicU32::store(self, value, order);
    }

    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}

/// Loom reports an access to an item that no stamp or credit orders, and a sleep that never ends.
struct Shared<const N: usize> {
    slots: [(AtomicU32, Cell<u32>); N],
    credit: AtomicU32,
    flag: AtomicU32,
    doorbells: [(Mutex<bool>, Condvar); 2],
}

/// Loom's threads are coroutines on one real thread, so they can share an `Rc`.
struct End<const N: usize>(Rc<Shared<N>>, usize);

impl<const N: usize> Ring for End<N> {
    type Word = AtomicU32;

    const SLOTS: usize = N;
    const SLEEPS: bool = true;

    fn stamp(&self, position: Position) -> &AtomicU32 {
        &self.0.slots[Self::index(position)].0
    }

    fn credit(&self) -> &AtomicU32 {
        &self.0.credit
    }

    fn flag(&self) -> &AtomicU32 {
        &self.0.flag
    }

    fn notify(&self) {
        let (latch, sleeper) = &self.0.doorbells[1 - self.1];
        *latch.lock().unwrap() = true;
        sleeper.notify_one();
    }
}

impl<const N: usize> End<N> {
    /// The ends of a ring that is empty at `start`, which begins a lap.
    fn pair(start: Position) -> [End<N>; 2] {
        let shared = Rc::new(Shared {
            slots: [(); N].map(|()| (AtomicU32::new(start.word()), Cell::new(0))),
            credit: AtomicU32::new(start.word()),
            flag: AtomicU32::new(0),
            doorbells: Default::default(),
        });
        [End(shared.clone(), 0), End(shared, 1)]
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
            while !producer.has_room(self) {
                producer.await_credit(self);
                if Producer::is_closed(self) {
                    return;
                } else if !producer.has_room(self) {
                    self.sleep();
                }
            }
            let (stamp, item) = &self.0.slots[Self::index(producer.position())];
            item.set(number);
            producer.publish(self, stamp);
        }
        producer.cut(self);
    }

    fn consume(&self, consumer: &mut Consumer) -> Option<u32> {
        let mut has_asked = false;
        let after = loop {
            match (consumer.peek(self), has_asked) {
                (Next::Full { after }, _) => break after,
                (Next::Cut, _) => return None,
                (_, true) => self.sleep(),
                (_, false) => consumer.await_slot(self),
            }
            has_asked = !has_asked;
        };
        let number = self.0.slots[Self::index(consumer.position())].1.get();
        consumer.release(self, after);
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
        consumer.close(&rx);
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
    check::<2>(Position::ZERO.minus(End::<2>::LAP), 3, 4);
}

#[test]
fn a_producer_that_waits_for_room_hears_that_the_ring_is_closed() {
    check::<1>(Position::ZERO, 3, 1);
}
