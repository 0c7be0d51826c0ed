//! A sender that takes its receiver to be busy neither fences nor rings, so its record may become
//! visible only after the receiver has gone to sleep. No fence helps here: the record is written late.

use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use mpb::delivery::Inbox;
use mpb::hosted::{Futex, Job};
use mpb::tasks::{Channel, Table};
use mpb::{Bare, Endpoint, Exit, Geometry, Instant, Interruptible, Lane, Mpbs, Port, Rank, Tag};

const PATIENCE: Duration = Duration::from_secs(90);
/// Far longer than any CPU holds a store back.
const DELAY: Duration = Duration::from_millis(30);
const GEOMETRY: Geometry = Geometry::new(2).with_mpb_size(64 << 10).with_max_box_depth(4);
const SENDER: Rank = Rank(0);
const RECEIVER: Rank = Rank(1);

type Ep<P> = Endpoint<Bare<'static, P, { GEOMETRY.channels() }>>;

/// The port of a sender that never rings.
#[derive(Clone)]
struct Silent(Futex);

impl Port for Silent {
    fn now(&self) -> Instant {
        self.0.now()
    }
}

#[expect(unsafe_code)]
// SAFETY: the mask is that of the hosted port.
unsafe impl Interruptible for Silent {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        self.0.masked(section)
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        self.0.with_handler(handler, body)
    }

    fn may_sleep(&self) -> bool {
        true
    }
}

/// A sender, and a receiver that has taken so many messages without sleeping that it is busy.
fn busy_pair() -> (Job, Ep<Silent>, Ep<Futex>) {
    let job = Job::new(GEOMETRY).unwrap();
    let port = |rank| job.join(rank).unwrap().port().clone();
    let mpbs = Box::leak(Box::new(Mpbs::<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }>::new()));
    let mut sender = mpbs.join(GEOMETRY, SENDER, Silent(port(SENDER))).unwrap();
    let mut receiver = mpbs.join(GEOMETRY, RECEIVER, port(RECEIVER)).unwrap();
    let mut received = 0;
    for _ in 0..1000 {
        _ = sender.try_send(RECEIVER, Tag(0), &0u8);
        received += u32::from(receiver.try_recv(SENDER, &mut 0u8).is_ok());
    }
    assert!(received > 500 && receiver.try_recv(SENDER, &mut 0u8).is_err());
    (job, sender, receiver)
}

fn start(body: impl FnOnce() -> u8 + Send + 'static) -> impl FnOnce() -> u8 {
    let (done, result) = mpsc::channel();
    thread::spawn(move || done.send(body()));
    move || result.recv_timeout(PATIENCE).expect("the receiver sleeps on")
}

fn finds_a_late_record(recv: fn(Ep<Futex>) -> u8) {
    let (_job, mut sender, receiver) = busy_pair();
    let received = start(move || recv(receiver));
    thread::sleep(DELAY);
    sender.try_send(RECEIVER, Tag(0), &7u8).unwrap();
    assert_eq!(received(), 7);
}

#[test]
fn an_endpoint_finds_a_late_record() {
    finds_a_late_record(|mut ep| ep.recv_value(SENDER).unwrap().0);
}

#[test]
fn a_half_finds_a_late_record() {
    finds_a_late_record(|mut ep| ep.take_receiver(SENDER).unwrap().recv_value().unwrap().0);
}

#[test]
fn an_endpoint_finds_a_late_record_after_its_half_has_fenced() {
    finds_a_late_record(|mut ep| {
        let half = ep.take_receiver(SENDER).unwrap();
        ep.give_back(half).unwrap();
        ep.recv_value(SENDER).unwrap().0
    });
}

#[test]
fn a_future_finds_a_late_record() {
    finds_a_late_record(|mut ep| {
        let mut number = 0;
        pollster::block_on(ep.recv_async(SENDER, &mut number)).unwrap();
        number
    });
}

#[test]
fn an_inbox_finds_a_late_record() {
    finds_a_late_record(|mut ep| {
        let (inbox, (tell, told)) = (ep.take_inbox::<2>(Lane(0)).unwrap(), mpsc::channel());
        inbox.serving(|message| tell.send(message.unwrap().0).unwrap(), || told.recv().unwrap())
    });
}

#[test]
fn a_handler_that_was_asleep_before_the_fence_finds_a_late_record() {
    finds_a_late_record(|mut ep| {
        let (port, inbox) = (ep.port().clone(), OnceLock::<Inbox<_, 2>>::new());
        let (tell, told) = mpsc::channel();
        let handler = || _ = inbox.get().map(|it| it.serve(|got| _ = tell.send(got.unwrap().0)));
        port.with_handler(&handler, || {
            thread::sleep(DELAY / 3);
            inbox.get_or_init(|| ep.take_inbox(Lane(0)).unwrap()).enable();
            told.recv().unwrap()
        })
    });
}

#[test]
fn a_router_finds_a_late_record() {
    const NUMBERS: Channel<u8> = Channel::new("numbers");
    const TABLE: &Table = &[NUMBERS.entry()];
    type Storage = mpb::storage!(TABLE, ranks = 2, tasks = 1);

    let (_job, mut sender, mut receiver) = busy_pair();
    let received = start(move || {
        let mut storage = Storage::new();
        let router = receiver.take_router(Lane(0), TABLE, &mut storage).unwrap();
        let numbers = router.receiver(&NUMBERS).unwrap();
        pollster::block_on(router.run(numbers.recv())).unwrap().0
    });
    thread::sleep(DELAY);
    start(move || {
        let mut storage = Storage::new();
        let router = sender.take_router(Lane(0), TABLE, &mut storage).unwrap();
        let numbers = router.sender(&NUMBERS).unwrap();
        pollster::block_on(router.run(numbers.send(RECEIVER, 7))).unwrap();
        7
    })();
    assert_eq!(received(), 7);
}

#[test]
fn a_late_record_is_no_deadlock_but_its_absence_is() {
    let (job, mut sender, mut receiver) = busy_pair();
    job.mark(SENDER, Exit::Left);
    let (mut watch, begun) = (job.watch(), std::time::Instant::now());
    let received = start(move || receiver.recv_value(SENDER).unwrap().0);
    while watch.check().is_none() {
        assert!(begun.elapsed() < PATIENCE, "no deadlock is reported");
        thread::sleep(Duration::from_micros(200));
    }
    assert!(begun.elapsed() > DELAY, "a record could still have been on its way");
    sender.try_send(RECEIVER, Tag(0), &7u8).unwrap();
    assert_eq!(received(), 7);
}
