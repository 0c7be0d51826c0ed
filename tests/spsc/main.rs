//! `mpb::spsc` on one thread. `waiting.rs` has two, and `images.rs` two simulated cores.

mod duplex;
mod images;
mod stack;
mod waiting;

use std::collections::VecDeque;
use std::mem::forget;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use mpb::spsc::{Error, Notifying, Polling, Queue, SendError};

/// Random steps give what a `VecDeque` of that capacity does. Then the ends go, in either order.
fn agrees_with_a_deque<const N: usize>() {
    let mut queue = Queue::<Rc<u32>, N>::new();
    for seed in 0..40 {
        let (mut rng, mut model) = (fastrand::Rng::with_seed(seed), VecDeque::new());
        let (mut sender, mut receiver) = queue.split();
        let items = Vec::from_iter((0..rng.u32(..20 * N as u32)).map(Rc::new));
        for item in &items {
            while rng.u64(..8) < 1 + seed % 5 {
                assert_eq!(receiver.try_recv(), model.pop_front().ok_or(Error::WouldBlock));
            }
            let refusal = SendError { value: item.clone(), cause: Error::WouldBlock };
            assert_eq!(sender.try_send(item.clone()).err(), (model.len() == N).then_some(refusal));
            model.extend((model.len() < N).then(|| item.clone()));
        }
        let (left, alive) = (model.len(), || items.iter().map(|it| Rc::strong_count(it) - 1).sum());
        drop(model);
        if rng.bool() {
            drop(sender);
            assert_eq!(left, alive());
            drop(receiver);
        } else {
            drop(receiver);
            assert_eq!(left, alive());
            drop(sender);
        }
        assert_eq!(0usize, alive(), "capacity {N}, seed {seed}");
    }
}

#[test]
fn any_capacity_holds_what_it_says_and_the_second_end_drops_what_is_left() {
    agrees_with_a_deque::<1>();
    agrees_with_a_deque::<2>();
    agrees_with_a_deque::<3>();
    agrees_with_a_deque::<5>();
    agrees_with_a_deque::<8>();
    agrees_with_a_deque::<33>();
}

#[test]
fn a_static_splits_once() {
    static QUEUE: Queue<(), 2> = Queue::new();
    let (mut sender, mut receiver) = QUEUE.try_split().unwrap();
    assert!(QUEUE.try_split().is_none());
    sender.try_send(()).unwrap();
    assert_eq!([receiver.try_recv(), receiver.try_recv()], [Ok(()), Err(Error::WouldBlock)]);
    drop((sender, receiver));
    assert!(QUEUE.try_split().is_none());
}

#[test]
fn each_end_is_taken_once_in_any_order_and_none_that_polls_meets_one_that_sleeps() {
    struct Never;

    impl mpb::Port for Never {
        fn now(&self) -> mpb::Instant {
            unreachable!("nothing waits")
        }
    }

    let (mut queue, notifying) = (Queue::<u8, 1>::new(), || Notifying::new(Never, mpb::Rank(0)));
    queue.try_sender(notifying()).unwrap().try_send(3).unwrap();
    assert!(queue.try_sender(notifying()).is_none() && queue.try_split().is_none());
    assert!(queue.try_receiver(Polling).is_none());
    let mut receiver = queue.try_receiver(notifying()).unwrap();
    assert_eq!([receiver.recv(), receiver.recv()], [Ok(3), Err(Error::Gone)]);
    drop(receiver);

    queue = Queue::new();
    let mut receiver = queue.try_receiver(Polling).unwrap();
    assert!(queue.try_receiver(Polling).is_none() && queue.try_sender(notifying()).is_none());
    assert_eq!(receiver.try_recv(), Err(Error::WouldBlock));
    queue.try_sender(Polling).unwrap().try_send(4).unwrap();
    assert_eq!(receiver.try_recv(), Ok(4));
}

#[test]
fn a_receiver_gets_all_that_was_sent_before_it_hears_that_the_sender_is_gone() {
    let mut queue = Queue::<u8, 3>::new();
    for count in 0..=3 {
        let (mut sender, mut receiver) = queue.split();
        (0..count).for_each(|number| sender.try_send(number).unwrap());
        drop(sender);
        (0..count).for_each(|number| assert_eq!(receiver.try_recv(), Ok(number)));
        assert_eq!([receiver.try_recv(), receiver.try_recv()], [Err(Error::Gone); 2]);
    }
}

#[test]
fn a_sender_with_room_hears_that_the_receiver_is_gone() {
    let mut queue = Queue::<u8, 3>::new();
    let (mut sender, _) = queue.split();
    assert_eq!(sender.try_send(7), Err(SendError { value: 7, cause: Error::Gone }));
}

#[test]
fn a_large_item_is_written_and_read_where_it_lies() {
    let mut queue = Queue::<[u8; 4096], 1>::new();
    let (mut sender, mut receiver) = queue.split();
    for place in [0, 4095] {
        let mut written = std::ptr::null();
        sender.try_reserve().unwrap().send_with(|page| (page[place], written) = (9, page.as_ptr()));
        let page = receiver.try_borrow().unwrap();
        assert_eq!((page.as_ptr(), page[place], page[4095 - place]), (written, 9, 0));
        assert_eq!(sender.try_reserve().err(), Some(Error::WouldBlock));
    }
}

#[test]
fn what_is_forgotten_neither_moves_nor_is_dropped_twice() {
    let (mut queue, item) = (Queue::<Rc<()>, 2>::new(), Rc::new(()));
    let (mut sender, mut receiver) = queue.split();
    _ = sender.try_reserve().unwrap();
    assert_eq!(receiver.try_recv(), Err(Error::WouldBlock));
    sender.try_send(item.clone()).unwrap();
    forget(receiver.try_borrow().unwrap());
    assert_eq!(receiver.try_recv().map(|it| Rc::strong_count(&it)), Ok(2));

    sender.try_send(item.clone()).unwrap();
    forget((sender, receiver));
    assert_eq!(queue.split().1.try_recv(), Err(Error::WouldBlock));
    assert_eq!(Rc::strong_count(&item), 2);
}

#[test]
fn a_caught_panic_sends_nothing_and_drops_nothing_twice() {
    struct Bomb(#[expect(dead_code, reason = "only counted")] Rc<()>);

    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a drop");
        }
    }

    let (mut bombs, item) = (Queue::<Bomb, 2>::new(), Rc::new(()));
    let (mut sender, mut receiver) = bombs.split();
    sender.try_send(Bomb(item.clone())).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| drop(receiver.try_borrow()))).is_err());
    assert_eq!((receiver.try_recv().err(), Rc::strong_count(&item)), (Some(Error::WouldBlock), 1));

    let mut numbers = Queue::<u32, 2>::new();
    let (mut sender, mut receiver) = numbers.split();
    let fill = || sender.try_reserve().unwrap().send_with(|_| panic!("while filling"));
    assert!(catch_unwind(AssertUnwindSafe(fill)).is_err());
    sender.try_send(5).unwrap();
    assert_eq!([receiver.try_recv(), receiver.try_recv()], [Ok(5), Err(Error::WouldBlock)]);
}
