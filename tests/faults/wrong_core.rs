//! Handles that a thread takes with it to another core.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use mpb::calls::{CallError, Function, Functions};
use mpb::ports::{Clock, Doorbell, Halting, Interrupts};
use mpb::tasks::{Cause, Channel, Table};
use mpb::{Bare, Endpoint, Error, Geometry, Instant, Lane, Mpbs, Port, Rank, Tag};

const GEOMETRY: Geometry = Geometry::new(2).with_mpb_size(64 << 10);
const HOME: Rank = Rank(0);
const SOON: Duration = Duration::from_micros(500);

/// The one thread of a kernel with two cores.
#[derive(Default)]
struct Thread {
    core: AtomicUsize,
    /// It moves to core 1 when its clock reaches this.
    moves_at: AtomicU64,
    micros: AtomicU64,
    halts: AtomicU32,
    moves_in_a_halt: AtomicBool,
    /// The alarms that it has set on core 1.
    stray_alarms: AtomicU32,
}

#[expect(unsafe_code)]
// SAFETY: nothing interrupts a test.
unsafe impl Interrupts for &Thread {
    fn raise(&self, _: Rank) {}

    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        section()
    }

    fn is_masked(&self) -> bool {
        false
    }

    unsafe fn halt(&self) {
        self.halts.fetch_add(1, Relaxed);
        self.core.fetch_or(self.moves_in_a_halt.load(Relaxed).into(), Relaxed);
    }
}

impl Clock for &Thread {
    fn now(&self) -> Instant {
        let micros = self.micros.fetch_add(1, Relaxed) + 1;
        if micros == self.moves_at.load(Relaxed) {
            self.core.store(1, Relaxed);
        }
        Instant::from_nanos(1000 * micros)
    }

    fn set_alarm(&self, _: Instant) {
        self.stray_alarms.fetch_add(self.core.load(Relaxed) as u32, Relaxed);
    }
}

type Ep =
    Endpoint<Bare<'static, Halting<&'static Thread, &'static Thread>, { GEOMETRY.channels() }>>;

/// The endpoint of core 0, beside a rank that does nothing.
#[expect(unsafe_code)]
fn boot() -> (&'static Thread, Ep) {
    let thread: &Thread = Box::leak(Box::default());
    let mpbs = Box::leak(Box::new(Mpbs::<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }>::new()));
    let [ep, idle] = [0, 1].map(Rank).map(|rank| {
        let doorbell: &Doorbell = Box::leak(Box::default());
        // SAFETY: the port can tell where it is.
        let port = unsafe {
            Halting::new(doorbell, thread, thread).on_core(rank, |it| it.core.load(Relaxed))
        };
        mpbs.join(GEOMETRY, rank, port.with_spins(0)).unwrap()
    });
    std::mem::forget(idle);
    (thread, ep)
}

fn assert_panics_by_name(misuse: impl FnOnce()) {
    let panic = catch_unwind(AssertUnwindSafe(misuse)).unwrap_err();
    assert_eq!(*panic.downcast::<&str>().unwrap(), Error::WrongCore.to_string());
}

#[test]
fn calls_run_nothing_on_another_core_and_work_again_at_home() {
    let ((thread, mut ep), runs) = (boot(), AtomicU32::new(0));
    let count = Function::new(|_, ()| _ = runs.fetch_add(1, Relaxed));
    let functions: &Functions = &[&count];
    let calls = ep.take_calls::<2>(Lane(1), functions).unwrap();
    let refused = Err(CallError::Endpoint(Error::WrongCore));
    calls.post(HOME, &count, ()).unwrap();

    thread.core.store(1, Relaxed);
    assert_eq!([calls.call(HOME, &count, ()), calls.post(HOME, &count, ())], [refused; 2]);
    assert_panics_by_name(|| calls.poll());
    assert_panics_by_name(|| calls.enable());
    assert_eq!(runs.load(Relaxed), 0);

    thread.core.store(0, Relaxed);
    assert_eq!((calls.call(HOME, &count, ()), runs.load(Relaxed)), (Ok(()), 2));
    thread.moves_at.store(thread.micros.load(Relaxed) + 10, Relaxed);
    assert_eq!(calls.within(SOON).call(Rank(1), &count, ()), refused);
    thread.core.store(0, Relaxed);
    assert_eq!((calls.call(HOME, &count, ()), runs.load(Relaxed)), (Ok(()), 3));
}

#[test]
fn an_inbox_keeps_its_messages_for_its_own_core() {
    let ((thread, mut ep), mut heard) = (boot(), Vec::new());
    ep.send(HOME.on(Lane(1)), Tag(0), &7u8).unwrap();
    let inbox = ep.take_inbox::<2>(Lane(1)).unwrap();
    for core in [1, 0] {
        thread.core.store(core, Relaxed);
        assert!(!inbox.serve::<u8>(|message| heard.push(message.map(|it| it.0))));
    }
    assert_eq!(heard, [Err(Error::WrongCore), Ok(7)]);
}

#[test]
fn a_router_refuses_the_tasks_of_another_core() {
    const NUMBERS: Channel<u32> = Channel::new("numbers");
    const TABLE: &Table = &[NUMBERS.entry()];
    let ((thread, mut ep), mut storage) =
        (boot(), <mpb::storage!(TABLE, ranks = 2, tasks = 1)>::new());
    let router = ep.take_router(Lane(1), TABLE, &mut storage).unwrap();
    let (sender, receiver) = (router.sender(&NUMBERS).unwrap(), router.receiver(&NUMBERS).unwrap());
    sender.try_send(HOME, 7).unwrap();

    thread.core.store(1, Relaxed);
    let causes = [
        sender.try_send(HOME, 8).unwrap_err().error,
        receiver.recv_blocking().unwrap_err(),
        router.flush_blocking(None).unwrap_err(),
    ];
    assert_eq!(causes.map(|error| error.cause), [Cause::WrongCore; 3]);
    assert_eq!(router.close_blocking(None), Err(Error::WrongCore));
    assert_panics_by_name(|| {
        _ = pin!(router.run(async {})).poll(&mut Context::from_waker(Waker::noop()))
    });

    thread.core.store(0, Relaxed);
    assert_eq!(receiver.recv_blocking(), Ok((7, HOME)));
}

#[derive(Default)]
struct Task(AtomicU32);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_half_works_on_another_core_but_never_sleeps_there() {
    let (thread, mut ep) = boot();
    let (mut sender, mut receiver) = ep.take_halves(HOME.on(Lane(1))).unwrap();
    for (core, sleeps) in [(1, false), (0, true)] {
        let (task, mut byte) = (Arc::<Task>::default(), 0u8);
        thread.core.store(core, Relaxed);
        assert_eq!(receiver.within(SOON).recv(&mut byte), Err(Error::TimedOut(HOME.into())));
        assert_eq!(thread.halts.load(Relaxed) > 0, sleeps);
        let waker = Waker::from(task.clone());
        assert!(
            pin!(receiver.recv_async(&mut byte))
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        assert_eq!(task.0.load(Relaxed) == 0, sleeps);
        sender.send(Tag(0), &7u8).unwrap();
        assert_eq!((receiver.recv(&mut byte).map(|it| it.len), byte), (Ok(1), 7));
    }
}

#[test]
fn a_thread_that_moves_while_it_sleeps_leaves_the_doorbell_alone() {
    let (thread, mut ep) = boot();
    assert!(ep.port().clone().wake_at(Instant::from_nanos(u64::MAX)));
    thread.moves_in_a_halt.store(true, Relaxed);
    assert_eq!(ep.within(SOON).recv(Rank(1), &mut ()), Err(Error::TimedOut(Rank(1).into())));
    assert_eq!([&thread.halts, &thread.stray_alarms].map(|it| it.load(Relaxed)), [1, 0]);
}
