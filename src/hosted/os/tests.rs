//! The futex port on its own.

use core::task::Waker;
use core::time::Duration;
use std::sync::{Arc, mpsc};
use std::task::Wake;
use std::thread;

use super::system::MemoryFile;
use super::{Controls, Futex};
use crate::{Port, Rank, Source, Wait};

const PATIENCE: Duration = Duration::from_secs(90);
const FOREVER: Wait = Wait::new("test", Source::Any);

pub(super) fn controls(ranks: usize) -> Controls {
    let bytes = Controls::bytes(ranks);
    Controls::new(MemoryFile::create(bytes).unwrap().map(bytes).unwrap())
}

fn ports() -> (Controls, [Futex; 2]) {
    let controls = controls(2);
    let ports = [0, 1].map(|rank| Futex::claim(controls.clone(), Rank(rank), 1).unwrap());
    (controls, ports)
}

/// Runs `body` on a thread, and returns what waits for its end.
fn start(body: impl FnOnce() + Send + 'static) -> impl FnOnce() {
    let (done, end) = mpsc::channel();
    thread::spawn(move || {
        body();
        done.send(())
    });
    move || end.recv_timeout(PATIENCE).expect("it sleeps on")
}

#[test]
fn no_ring_is_lost() {
    let (_, [mut first, mut second]) = ports();
    let first = start(move || {
        for _ in 0..5_000 {
            first.ring(Rank(1));
            first.sleep(&FOREVER);
        }
    });
    start(move || {
        for _ in 0..5_000 {
            second.sleep(&FOREVER);
            second.ring(Rank(0));
        }
    })();
    first();
}

#[test]
fn a_ring_is_heard_once_and_then_the_deadline_ends_the_sleep() {
    let (_, [mut port, _]) = ports();
    start(move || {
        port.ring(Rank(0));
        port.sleep(&FOREVER);
        let deadline = port.now() + Duration::from_millis(20);
        port.sleep(&Wait { deadline: Some(deadline), ..FOREVER });
        assert!(port.now() >= deadline);
    })();
}

#[test]
fn one_ring_wakes_every_clone_and_a_shared_sleep_is_not_stuck() {
    let (controls, [port, ringer]) = ports();
    // A shared sleep with no deadline ends by itself now and then, so only the others need the ring.
    let late = Some(port.now() + 2 * PATIENCE);
    let sleepers = [None, late, late, late].map(|deadline| {
        let mut port = port.clone();
        start(move || port.sleep(&Wait { shared: true, deadline, ..FOREVER }))
    });
    thread::sleep(Duration::from_millis(50));
    assert_eq!(controls.of(Rank(0)).stuck(), None);
    ringer.ring(Rank(0));
    sleepers.into_iter().for_each(|finish| finish());
}

struct Tell(mpsc::Sender<()>);

impl Wake for Tell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

#[test]
fn a_waker_is_woken_by_a_ring_and_not_before() {
    let (_, [mut port, ringer]) = ports();
    let (tell, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Tell(tell)));
    port.wake_on_ring(&waker);
    woken.try_recv().expect("the first waker covers the time before the watcher started");

    port.wake_on_ring(&waker);
    assert!(woken.recv_timeout(Duration::from_millis(50)).is_err());
    ringer.ring(Rank(0));
    woken.recv_timeout(PATIENCE).unwrap();

    ringer.ring(Rank(0));
    port.wake_on_ring(&waker);
    woken.recv_timeout(PATIENCE).expect("a ring just before the call counts");

    port.wake_on_ring(&waker);
    drop((port, waker));
    while woken.recv_timeout(PATIENCE).is_ok() {}
    assert_eq!(woken.try_recv(), Err(mpsc::TryRecvError::Disconnected), "the thread lives on");
}
