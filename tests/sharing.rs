//! One endpoint among threads, and futures that only the doorbell wakes.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};
use std::time::Duration;

use mpb::hosted::threads;
use mpb::{Geometry, Rank, Tag};

#[test]
fn threads_never_mix_their_long_messages() {
    const SENDERS: u8 = 3;
    const ROUNDS: usize = 20;
    for geometry in [Geometry::new(2), Geometry::scc(2)] {
        threads(geometry, |ep| {
            let (other, len) = (ep.rank().next(2), 3 * ep.chunk_size() + ep.eager_limit());
            let shared = &ep.share();
            let receive = move || {
                let (mut handle, mut buffer) = (shared.handle(), vec![0u8; len]);
                let tags = (0..ROUNDS).map(|_| {
                    let Tag(tag) = handle.recv(other, &mut buffer[..]).unwrap().tag;
                    assert!(buffer.iter().all(|&byte| u16::from(byte) == tag));
                    usize::from(tag)
                });
                tags.sum::<usize>()
            };
            let sum: usize = thread::scope(|scope| {
                for sender in 1..=SENDERS {
                    let (mut handle, data) = (shared.handle(), vec![sender; len]);
                    let mut send =
                        move |_| handle.send(other, Tag(sender.into()), &data[..]).unwrap();
                    scope.spawn(move || (0..ROUNDS).for_each(&mut send));
                }
                let receivers: Vec<_> = (0..SENDERS).map(|_| scope.spawn(receive)).collect();
                receivers.into_iter().map(|receiver| receiver.join().unwrap()).sum()
            });
            assert_eq!(sum, ROUNDS * (1 + 2 + 3));
        });
    }
}

#[test]
fn a_sleeping_thread_does_not_hold_the_lock() {
    threads(Geometry::new(1), |ep| {
        let shared = ep.share();
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| shared.handle().recv(Rank(0), &mut ()).unwrap().tag);
            thread::sleep(Duration::from_millis(100));
            let mut locked = shared.lock_within(Duration::from_secs(30)).unwrap();
            locked.try_send(Rank(0), Tag(3), &()).unwrap();
            drop(locked);
            assert_eq!(sleeper.join().unwrap(), Tag(3));
        });
    });
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[test]
fn a_future_stops_being_polled_until_the_doorbell_rings() {
    const PATIENCE: Duration = Duration::from_millis(200);
    let (go, is_asleep) = std::sync::mpsc::channel();
    let is_asleep = std::sync::Mutex::new(is_asleep);
    threads(Geometry::new(2), |ep| {
        if ep.rank() == Rank(1) {
            is_asleep.lock().unwrap().recv_timeout(Duration::from_secs(60)).unwrap();
            return ep.send(Rank(0), Tag(7), &()).unwrap();
        }
        let waker = Arc::new(Unpark(thread::current())).into();
        let (mut context, mut nothing) = (Context::from_waker(&waker), ());
        let mut future = pin!(ep.recv_async(Rank(1), &mut nothing));
        loop {
            if let Poll::Ready(got) = future.as_mut().poll(&mut context) {
                return assert_eq!(got.unwrap().tag, Tag(7));
            }
            // The message is sent only once the future has been quiet, and only a ring ends `park`.
            let start = std::time::Instant::now();
            thread::park_timeout(PATIENCE);
            if start.elapsed() >= PATIENCE && go.send(()).is_ok() {
                thread::park();
            }
        }
    });
}
