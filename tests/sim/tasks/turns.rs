//! Who gets a message, or the room for one, when several tasks want it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::{Pin, pin};

use embassy_futures::join::join;
use embassy_futures::select::{Either, select};
use mpb::sim::{Core, STEP};
use mpb::{Instant, Interruptible, Port, Source, Wait};

use super::*;
use crate::AGES;

const MS: Duration = Duration::from_millis(1);
const NARROW: Channel<u32> = Channel::new("narrow").with_depth(1);
const PAIRS: Channel<u32> = Channel::new("pairs").with_depth(2);
const SINGLE: Service<u32, ()> = Service::new("single").with_depth(1);
const TURNS: &Table = &[NARROW.entry(), PAIRS.entry(), SINGLE.entry(), SILENT.entry()];
type Storage = mpb::storage!(TURNS, ranks = 2, tasks = 24);

/// A core whose waits spin for a given number of polls.
#[derive(Clone)]
struct Spinning(Core, u32);

impl Port for Spinning {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn ring(&self, rank: Rank) {
        self.0.ring(rank);
    }

    fn sleep(&mut self, wait: &Wait) {
        self.0.sleep(wait);
    }

    fn linger(&mut self, idle_polls: u32) -> bool {
        idle_polls < self.1
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        self.0.wake_on_ring(waker);
    }

    fn wake_at(&mut self, deadline: Instant) -> bool {
        self.0.wake_at(deadline)
    }
}

#[expect(unsafe_code)]
// SAFETY: the core does the masking.
unsafe impl Interruptible for Spinning {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        self.0.masked(section)
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        self.0.with_handler(handler, body)
    }
}

/// A task of [`execute`].
struct Job<'j> {
    priority: u64,
    future: Pin<Box<dyn Future<Output = ()> + 'j>>,
    wakes: Arc<Wakes>,
}

/// Polls the woken job of the highest priority, and equals in the order of their last polls, until
/// `is_over`.
fn execute(core: &Core, mut jobs: Vec<Job<'_>>, is_over: impl Fn() -> bool) {
    let mut core = core.clone();
    while !is_over() {
        let woken = (0..jobs.len()).filter(|&index| jobs[index].wakes.0.load(Relaxed) > 0);
        let Some(next) = woken.min_by_key(|&index| !jobs[index].priority) else {
            core.sleep(&Wait::new("execute", Source::Any));
            continue;
        };
        let mut job = jobs.remove(next);
        job.wakes.0.store(0, Relaxed);
        let waker = job.wakes.clone().into();
        assert!(job.future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        jobs.push(job);
        core.now();
    }
}

/// Tasks on rank A, with random priorities, compete for one kind of permit while B supplies them.
///
/// The model is the list of the waits that are under way, with how many later ones have overtaken each.
/// All that overtake a woken task before the executor gets to it count as one.
#[test]
fn whatever_the_priorities_and_spins_each_wait_is_overtaken_only_a_few_times() {
    const GEOMETRY: Geometry = Geometry::scc(2);
    const ROUNDS: u32 = 40;
    for sim in Sim::new(GEOMETRY).with_step_limit(20_000_000).seeds(45) {
        let (seed, rng) = (sim.seed(), &mut fastrand::Rng::with_seed(sim.seed()));
        let (spins, tasks) = ([0, 1, 5, 20, 60][rng.usize(..5)], rng.u32(2..7));
        let (kind, channel) = (seed % 3, if rng.bool() { &NARROW } else { &PAIRS });
        let (levels, is_done) = (rng.u64(1..5), Cell::new(false));
        let (offered, taken) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
        let run = sim.boot(|core| {
            let table = mpb::Channels::<{ GEOMETRY.channels() }>::new();
            let (me, port) = (core.rank(), Spinning(core.clone(), spins));
            let mut ep = Endpoint::attach(core.clone(), table, GEOMETRY, me, port, AGES).unwrap();
            let mut storage = Storage::new();
            let router = &ep.take_router(LANE, TURNS, &mut storage).unwrap();
            let (sender, client) =
                (router.sender(channel).unwrap(), router.client(&SINGLE).unwrap());
            if me == B {
                let (receiver, server) =
                    (router.receiver(channel).unwrap(), router.server(&SINGLE).unwrap());
                for number in 0.. {
                    // Two permits often come together.
                    core.pause(2 * MS * core.random(..2) as u32 + MS * u32::from(kind == 2));
                    match kind {
                        0 => match receiver.within(50 * MS).recv_blocking() {
                            Ok((number, _)) => taken.borrow_mut().push(number),
                            Err(_) if is_done.get() => return,
                            Err(_) => {}
                        },
                        _ if is_done.get() => return,
                        1 if sender.within(MS).send_blocking(A, number).is_ok() => {
                            offered.borrow_mut().push(number);
                        }
                        1 => {}
                        _ => _ = server.within(MS).next_blocking().map(|it| it.1.reply(())),
                    }
                }
            }
            let (waits, served) = (&RefCell::new(VecDeque::new()), &Cell::new(0));
            let (core, offered, taken, serial) = (&core, &offered, &taken, &Cell::new(0));
            let pause = |time| router.receiver(&SILENT).unwrap().within(time).recv();
            let wakes = &Vec::from_iter((0..=tasks).map(|_| Arc::new(Wakes(1.into()))));
            let is_excused = &vec![Cell::new(false); tasks as usize];
            let compete = async |task: u32| {
                let mut receiver = router.receiver(channel).unwrap();
                loop {
                    let (number, form) = (serial.replace(serial.get() + 1), core.random(..2));
                    let wait = async {
                        match (kind, form) {
                            (0, 0) => sender.send(B, number).await.unwrap(),
                            (0, _) => {
                                sender.ready(B).await.unwrap();
                                sender.try_send(B, number).expect("it was ready");
                            }
                            (1, 0) => {
                                let got = receiver.recv().await.unwrap().0;
                                taken.borrow_mut().push(got);
                            }
                            (1, _) => {
                                let got = receiver.next().await.unwrap().unwrap().0;
                                taken.borrow_mut().push(got);
                            }
                            _ => client.call(B, number).await.unwrap(),
                        }
                        offered.borrow_mut().extend((kind == 0).then_some(number));
                    };
                    // The first task never gives up, so that its waits are long.
                    let is_fickle = task > 0 && core.random(..4) == 0;
                    let patience =
                        if is_fickle { STEP * core.random(..30_000) as u32 } else { AGES };
                    waits.borrow_mut().push_back((task, 0));
                    let mut wait = pin!(wait);
                    let wait = std::future::poll_fn(|context| {
                        is_excused[task as usize].set(false);
                        wait.as_mut().poll(context)
                    });
                    let is_served = select(wait, pause(patience)).await.is_first();
                    assert!(is_served || is_fickle, "task {task} starves, seed {seed}");
                    {
                        let mut waits = waits.borrow_mut();
                        let place = waits.iter().position(|wait| wait.0 == task).unwrap();
                        waits.remove(place);
                        for (late, overtaken) in waits.range_mut(..place).filter(|_| is_served) {
                            let is_woken = wakes[*late as usize].0.load(Relaxed) > 0;
                            *overtaken += u32::from(!is_excused[*late as usize].replace(is_woken));
                            assert!(*overtaken <= tasks + 2, "task {late} waits on, seed {seed}");
                        }
                    }
                    served.set(served.get() + u32::from(is_served));
                    // A stream that has lost a `select` is still in the queue meanwhile.
                    if !is_served {
                        _ = pause(MS * core.random(..8) as u32).await;
                    }
                }
            };
            let job = |task: u32| Job {
                priority: core.random(..levels),
                future: match task < tasks {
                    true => Box::pin(compete(task)),
                    false => Box::pin(async { router.run_forever().await }),
                },
                wakes: wakes[task as usize].clone(),
            };
            execute(core, Vec::from_iter((0..=tasks).map(job)), || served.get() >= ROUNDS);
            router.flush_blocking(None).unwrap();
            is_done.set(true);
            let receiver = router.receiver(channel).unwrap().within(10 * MS);
            while let Ok((number, _)) = receiver.recv_blocking() {
                taken.borrow_mut().push(number);
            }
        });
        run.unwrap_or_else(|failure| panic!("{failure}"));
        assert_eq!(taken, offered, "seed {seed}");
    }
}

/// Futures are polled, dropped and tried in a random order, beside a model of rules 1, 2 and 4. No
/// promise lapses, as the `run` is never polled again.
#[test]
fn each_message_goes_to_the_receiver_that_the_rules_name() {
    for sim in Sim::new(Geometry::new(1)).seeds(40) {
        sim.run(|ep| {
            with_idle_router(ep, |ep, router| {
                let (sender, receiver) =
                    (router.sender(&NUMBERS).unwrap(), router.receiver(&NUMBERS).unwrap());
                let (_run, idle) =
                    (Task::waiting(router.run_forever()), router.receiver(&SILENT).unwrap());
                let mut tasks = [const { None }; 6];
                let (mut messages, mut promised) = (VecDeque::new(), Vec::new());
                let (mut returned, mut queued) = (VecDeque::new(), VecDeque::new());
                for number in 0..400 {
                    let index = ep.port().random(..6) as usize;
                    match ep.port().random(..8) {
                        0 | 1 if sender.try_send(A, number).is_ok() => {
                            messages.push_back(number);
                            idle.try_recv().unwrap_err();
                        }
                        0 | 1 => assert!(messages.len() >= 3),
                        2 => assert_eq!(
                            receiver.try_recv().ok().map(|it| it.0),
                            messages.pop_front()
                        ),
                        3 => {
                            tasks[index] = None;
                            promised.retain(|&it| it != index);
                            returned.retain(|&it| it != index);
                            queued.retain(|&it| it != index);
                        }
                        _ => {
                            let (is_new, was_woken) =
                                (tasks[index].is_none(), promised.contains(&index));
                            let task = tasks[index].get_or_insert_with(|| {
                                Task(Box::pin(receiver.recv()), Arc::default())
                            });
                            assert_eq!(task.1.0.swap(0, Relaxed), u32::from(was_woken));
                            promised.retain(|&it| it != index);
                            let may_take = was_woken || is_new && messages.len() > promised.len();
                            let expected = may_take.then(|| messages.pop_front()).flatten();
                            assert_eq!(
                                task.poll(),
                                expected.map_or(Poll::Pending, |it| Poll::Ready(Ok((it, A))))
                            );
                            match expected {
                                Some(_) => tasks[index] = None,
                                None if was_woken => returned.push_back(index),
                                None => queued.extend(is_new.then_some(index)),
                            }
                        }
                    }
                    while messages.len() > promised.len()
                        && let Some(next) = returned.pop_front().or_else(|| queued.pop_front())
                    {
                        promised.push(next);
                    }
                }
            });
        });
    }
}

#[test]
fn a_caller_beside_a_busy_one_in_the_same_run_is_served_next() {
    for (sim, is_first) in tight_and_roomy(2, 2).flat_map(|sim| [(sim.clone(), true), (sim, false)])
    {
        sim.run(|ep| {
            let mut storage = Storage::new();
            let router = ep.take_router(LANE, TURNS, &mut storage).unwrap();
            let (client, server) =
                (router.client(&SINGLE).unwrap(), router.server(&SINGLE).unwrap());
            if ep.rank() == A {
                let call = async |number| {
                    for _ in 0..10 {
                        client.call(B, number).await.unwrap();
                    }
                };
                let both = join(call(is_first.into()), call((!is_first).into()));
                ep.port().block_on(router.run(both));
                return;
            }
            for turn in 0..20 {
                let (number, responder) = server.next_blocking().unwrap();
                assert_eq!(number, (turn + u32::from(is_first)) % 2);
                ep.port().pause(MS);
                responder.reply(()).unwrap();
            }
            router.flush_blocking(None).unwrap();
        });
    }
}

#[test]
fn a_task_that_is_always_late_gets_its_turn_and_one_that_then_vanishes_holds_up_no_other() {
    Sim::new(Geometry::new(1)).run(|ep| {
        with_router(ep, async |_, router| {
            let (sender, receiver) =
                (router.sender(&NUMBERS).unwrap(), router.receiver(&NUMBERS).unwrap());
            for vanishes in [false, true] {
                let mut slow = Task::waiting(receiver.recv());
                let mut lost = 0;
                loop {
                    let eager = pin!(receiver.recv());
                    sender.try_send(A, lost).unwrap();
                    if vanishes && lost == 3 {
                        std::mem::forget(slow);
                        break assert!(select(eager, sleep(router, 5 * MS)).await.is_first());
                    }
                    match (select(eager, sleep(router, 20 * MS)).await, slow.poll()) {
                        (Either::First(_), Poll::Pending) if lost < 6 => lost += 1,
                        // The graces are 0, 1, 2, 4, 8, 16 and 32 ms.
                        (_, got) => break assert_eq!(got, Poll::Ready(Ok((6, A)))),
                    }
                }
            }
        });
    });
}

#[test]
fn room_that_is_ready_and_not_used_goes_to_the_next_task() {
    Sim::new(Geometry::new(1)).run(|ep| {
        with_router(ep, async |_, router| {
            let sender = router.sender(&NUMBERS).unwrap();
            sender.ready(A).await.unwrap();
            (0..4).for_each(|number| sender.try_send(A, number).unwrap());
            let (mut first, mut second) =
                (Task::waiting(sender.ready(A)), Task::waiting(sender.ready(A)));
            let mut third = Task::waiting(sender.send(A, 4));
            router.receiver(&NUMBERS).unwrap().try_recv().unwrap();
            router.receiver(&SILENT).unwrap().try_recv().unwrap_err();
            assert_eq!((first.wakes(), second.wakes(), first.poll()), (1, 0, Poll::Ready(Ok(()))));
            assert_eq!((second.wakes(), third.wakes(), second.poll()), (1, 0, Poll::Ready(Ok(()))));
            assert_eq!((third.wakes(), third.poll()), (1, Poll::Ready(Ok(()))));
        });
    });
}

#[test]
fn one_try_finds_what_has_come_behind_messages_for_other_tasks() {
    Sim::new(Geometry::new(2).with_deep_lane(LANE, 1024)).run(|ep| {
        with_idle_router(ep, |ep, router| {
            let (sender, mut stream) =
                (router.sender(&NUMBERS).unwrap(), router.receiver(&NUMBERS).unwrap());
            if ep.rank() == B {
                (0..4).for_each(|number| assert_eq!(stream.recv_blocking(), Ok((number, A))));
                ep.barrier().unwrap();
                // Each of these wakes a task, or is given up and takes two records.
                (0..3).for_each(|_| router.sender(&SILENT).unwrap().try_send(A, ()).unwrap());
                (0..100)
                    .for_each(|_| _ = Task::waiting(router.client(&DOUBLE).unwrap().call(A, 0)));
                sender.try_send(A, 7).unwrap();
                return (0..2).for_each(|_| ep.barrier().unwrap());
            }
            let _others = [(); 3].map(|()| Task::waiting(router.receiver(&SILENT).unwrap().recv()));
            drop(Task::waiting(stream.next()));
            (0..4).for_each(|number| sender.try_send(B, number).unwrap());
            let _sender = Task::waiting(sender.send(B, 4));
            (0..2).for_each(|_| ep.barrier().unwrap());
            assert_eq!(stream.try_recv(), Ok((7, B)));
            assert_eq!(sender.try_send(B, 5), Ok(()));
            ep.barrier().unwrap();
        });
    });
}

#[test]
fn a_run_that_never_sleeps_still_passes_over_a_task_that_was_forgotten() {
    const GEOMETRY: Geometry = Geometry::scc(1);
    let run = Sim::new(GEOMETRY).with_step_limit(2_000_000).boot(|core| {
        let (table, port) =
            (mpb::Channels::<{ GEOMETRY.channels() }>::new(), Spinning(core.clone(), u32::MAX));
        let mut ep = Endpoint::attach(core.clone(), table, GEOMETRY, A, port, AGES).unwrap();
        let mut storage = Storage::new();
        let router = ep.take_router(LANE, TURNS, &mut storage).unwrap();
        core.block_on(router.run(async {
            let receiver = router.receiver(&PAIRS).unwrap();
            std::mem::forget(Task::waiting(receiver.recv()));
            router.sender(&PAIRS).unwrap().try_send(A, 7).unwrap();
            assert_eq!(receiver.recv().await, Ok((7, A)));
        }));
    });
    run.unwrap_or_else(|failure| panic!("{failure}"));
}
