//! Ends that block or are awaited.

use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Waker};
use std::thread::scope;
use std::time::Duration;

use mpb::spsc::{Ends, Error, Notifying, Queue, SendError};
use mpb::{Instant, Port, Rank, Wait};

/// After so long, a sleep with no deadline has lost its wake-up.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Doorbell {
    /// Whether it has rung, and whom to wake when it does.
    state: Mutex<(bool, Option<Waker>)>,
    sleeper: Condvar,
    rings: AtomicU32,
}

/// It sleeps as soon as it is idle, and never wakes for no reason.
struct Core {
    rank: Rank,
    doorbells: Arc<[Doorbell; 2]>,
    zero: std::time::Instant,
}

impl Port for Core {
    fn now(&self) -> Instant {
        Instant::from_nanos(0) + self.zero.elapsed()
    }

    fn ring(&self, rank: Rank) {
        let doorbell = &self.doorbells[rank.index()];
        doorbell.rings.fetch_add(1, Relaxed);
        let (_, waker) = std::mem::replace(&mut *doorbell.state.lock().unwrap(), (true, None));
        doorbell.sleeper.notify_one();
        waker.into_iter().for_each(Waker::wake);
    }

    fn sleep(&mut self, wait: &Wait) {
        let Doorbell { state, sleeper, .. } = &self.doorbells[self.rank.index()];
        let time = wait.deadline.map_or(PATIENCE, |deadline| deadline.since(self.now()));
        let mut state =
            sleeper.wait_timeout_while(state.lock().unwrap(), time, |it| !it.0).unwrap().0;
        assert!(std::mem::take(&mut state.0) || wait.deadline.is_some(), "a wake-up was lost");
    }

    fn linger(&mut self, _: u32) -> bool {
        false
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        self.doorbells[self.rank.index()].state.lock().unwrap().1 = Some(waker.clone());
    }
}

/// The ends, and how often the sender's and the receiver's doorbells have rung.
fn split<T, const N: usize>(
    queue: &mut Queue<T, N>,
) -> (Ends<'_, T, N, Notifying<Core>>, impl Fn() -> [u32; 2] + use<T, N>) {
    let (doorbells, zero) = (Arc::<[Doorbell; 2]>::default(), std::time::Instant::now());
    let core = |rank: Rank| {
        Notifying::new(Core { rank, doorbells: doorbells.clone(), zero }, rank.next(2))
    };
    let ends = queue.split_with(core(Rank(0)), core(Rank(1)));
    (ends, move || doorbells.each_ref().map(|it| it.rings.load(Relaxed)))
}

fn poll<T>(future: std::pin::Pin<&mut impl Future<Output = T>>) -> Poll<T> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn a_stream_between_sleeping_threads_keeps_its_order_and_ends() {
    let mut queue = Queue::<Box<u32>, 3>::new();
    let ((mut sender, mut receiver), _) = split(&mut queue);
    scope(|scope| {
        scope.spawn(move || (0..20_000).for_each(|number| sender.send(number.into()).unwrap()));
        (0..20_000).for_each(|number| assert_eq!(receiver.recv(), Ok(number.into())));
        assert_eq!(receiver.recv(), Err(Error::Gone));
    });
}

#[test]
fn a_stream_between_tasks_keeps_its_order_and_ends() {
    let (done, result) = std::sync::mpsc::channel();
    let ((mut sender, mut receiver), _) = split(Box::leak(Box::new(Queue::<u32, 2>::new())));
    std::thread::spawn(move || {
        pollster::block_on(async {
            for number in 0..5000 {
                sender.reserve_async().await.unwrap().send(number);
            }
        });
    });
    std::thread::spawn(move || {
        done.send(Vec::from_iter(std::iter::from_fn(|| {
            pollster::block_on(receiver.recv_async()).ok()
        })))
    });
    assert_eq!(result.recv_timeout(PATIENCE), Ok(Vec::from_iter(0..5000)));
}

#[test]
fn a_deadline_gives_the_value_back_and_leaves_the_queue_as_it_was() {
    let mut queue = Queue::<u32, 1>::new();
    let ((mut sender, mut receiver), _) = split(&mut queue);
    for timeout in [Duration::ZERO, Duration::from_millis(2)] {
        let start = std::time::Instant::now();
        assert_eq!(receiver.recv_within(timeout), Err(Error::TimedOut));
        sender.send_within(1, timeout).unwrap();
        let late = SendError { value: 2, cause: Error::TimedOut };
        assert_eq!(sender.send_within(2, timeout), Err(late));
        assert_eq!(receiver.recv_within(timeout), Ok(1));
        assert!(start.elapsed() >= 2 * timeout);
    }
}

#[test]
fn the_try_forms_notify_an_end_that_waits_once_and_no_other() {
    let mut queue = Queue::<u32, 3>::new();
    let ((mut sender, mut receiver), rings) = split(&mut queue);
    sender.try_send(0).unwrap();
    assert_eq!((receiver.try_recv(), rings()), (Ok(0), [0, 0]));

    assert!(poll(pin!(receiver.recv_async())).is_pending());
    (1..=3).for_each(|number| sender.try_send(number).unwrap());
    assert_eq!(rings(), [0, 1]);

    assert!(poll(pin!(sender.reserve_async())).is_pending());
    // Both futures have been dropped, and nothing is lost.
    (1..=3).for_each(|number| assert_eq!(receiver.try_recv(), Ok(number)));
    drop((sender, receiver));
    assert_eq!(rings(), [1, 1]);
}

#[test]
fn an_end_that_waits_is_woken_when_the_other_is_dropped() {
    let mut queue = Queue::<u32, 1>::new();
    {
        let ((sender, mut receiver), rings) = split(&mut queue);
        let mut item = pin!(receiver.recv_async());
        assert!(poll(item.as_mut()).is_pending());
        drop(sender);
        assert_eq!((rings(), poll(item)), ([0, 1], Poll::Ready(Err(Error::Gone))));
    }
    let ((mut sender, receiver), rings) = split(&mut queue);
    sender.send(1).unwrap();
    let mut slot = pin!(async { sender.reserve_async().await.err() });
    assert!(poll(slot.as_mut()).is_pending());
    drop(receiver);
    assert_eq!((rings(), poll(slot)), ([1, 0], Poll::Ready(Some(Error::Gone))));
}

#[test]
fn ends_that_go_at_once_drop_no_item_twice() {
    struct Counted<'c>(&'c AtomicU32);

    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    for _ in 0..500 {
        let (drops, start) = (AtomicU32::new(0), &std::sync::Barrier::new(2));
        let mut queue = Queue::<Counted, 1>::new();
        let (mut sender, receiver) = queue.split();
        sender.try_send(Counted(&drops)).unwrap();
        scope(|scope| {
            scope.spawn(move || (start.wait(), drop(sender)));
            scope.spawn(move || (start.wait(), drop(receiver)));
        });
        assert!(drops.load(Relaxed) <= 1);
    }
}

#[test]
fn the_ends_of_an_async_queue_wake_each_other_whichever_tasks_await_them() {
    let (done, finished) = std::sync::mpsc::channel();
    let (mut sender, mut receiver) =
        Box::leak(Box::new(mpb::spsc::AsyncQueue::<u32, 1>::new())).split();
    std::thread::spawn(move || {
        // Each `block_on` has a waker of its own.
        (0..20_000)
            .for_each(|number| pollster::block_on(sender.reserve_async()).unwrap().send(number));
    });
    std::thread::spawn(move || {
        for number in 0..20_000 {
            let at_once = futures_util::FutureExt::now_or_never(receiver.recv_async());
            assert_eq!(
                at_once.unwrap_or_else(|| pollster::block_on(receiver.recv_async())),
                Ok(number)
            );
        }
        done.send(pollster::block_on(receiver.recv_async())).unwrap();
    });
    assert_eq!(finished.recv_timeout(Duration::from_secs(100)), Ok(Err(Error::Gone)));
}

#[test]
fn a_task_that_interrupts_the_other_end_in_its_waker_sleeps_with_a_new_one() {
    struct Calling<F>(Mutex<F>);
    impl<F: FnMut()> std::task::Wake for Calling<F> {
        fn wake(self: Arc<Self>) {
            self.0.lock().unwrap()();
        }
    }
    static WAKES: AtomicU32 = AtomicU32::new(0);
    let (mut sender, receiver) =
        Box::leak(Box::new(mpb::spsc::AsyncQueue::<u32, 2>::new())).split();
    let receiver = &*Box::leak(Box::new(Mutex::new(receiver)));
    let poll = |waker: &Waker| {
        pin!(receiver.lock().unwrap().recv_async()).poll(&mut Context::from_waker(waker))
    };
    let new = Waker::from(Arc::new(Calling(Mutex::new(|| _ = WAKES.fetch_add(1, Relaxed)))));
    let interrupt =
        move || assert_eq!([poll(&new), poll(&new)], [Poll::Ready(Ok(1)), Poll::Pending]);
    assert!(poll(&Arc::new(Calling(Mutex::new(interrupt))).into()).is_pending());
    sender.try_send(1).unwrap();
    assert_eq!(WAKES.load(Relaxed), 0);
    sender.try_send(2).unwrap();
    assert_eq!(WAKES.load(Relaxed), 1);
}
