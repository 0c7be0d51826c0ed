//! The stack that a call takes. `cargo xtask test` builds this unoptimised, as many kernels are.
#![expect(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use corosensei::stack::{DefaultStack, Stack};
use mpb::calls::{Function, Functions, Targets};
use mpb::smp::{Kernel, Smp};
use mpb::spsc::{Notifying, Queue};
use mpb::{Geometry, Instant, Interruptible, Lane, Mpbs, Port, Rank, Source, Tag, Unexpected};

/// A call that takes more reads as this much, which is over every limit.
const ROOM: usize = 16 << 10;
const PAINT: u8 = 0xa5;

/// The bytes of stack that `body` writes, with what it takes to enter it.
fn stack_of(body: impl FnOnce()) -> usize {
    let mut stack = DefaultStack::new(32 * ROOM).unwrap();
    let lowest = std::ptr::with_exposed_provenance_mut::<u8>(stack.base().get() - ROOM);
    // SAFETY: these bytes lie in the stack, which nothing uses but during `on_stack`.
    unsafe {
        lowest.write_bytes(PAINT, ROOM);
        corosensei::on_stack(&mut stack, body);
        ROOM - (0..ROOM).take_while(|&at| lowest.add(at).read_volatile() == PAINT).count()
    }
}

/// Its clock advances as it is read.
#[derive(Clone)]
struct Ticking;

impl Port for Ticking {
    fn now(&self) -> Instant {
        thread_local!(static NANOS: Cell<u64> = const { Cell::new(0) });
        Instant::from_nanos(NANOS.replace(NANOS.get() + 1))
    }
}

// SAFETY: each test has one thread, which nothing interrupts.
unsafe impl Interruptible for Ticking {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        section()
    }

    fn with_handler<R>(&self, _: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        body()
    }

    fn may_sleep(&self) -> bool {
        true
    }
}

/// The most stack that each kind of call has taken.
#[derive(Default)]
struct Peaks(BTreeMap<&'static str, usize>);

impl Peaks {
    fn of<T>(&mut self, name: &'static str, call: impl FnOnce() -> T) -> T {
        let mut result = None;
        // What it takes to switch stacks is not the call's.
        let bytes = stack_of(|| result = Some(call())) - stack_of(|| ());
        self.0.entry(name).and_modify(|peak| *peak = bytes.max(*peak)).or_insert(bytes);
        result.unwrap()
    }

    fn check(self, most: usize) {
        println!("{:?}", self.0);
        assert!(self.0.values().all(|bytes| (1..=most).contains(bytes)), "some are over {most}");
    }
}

#[test]
fn a_try_form_takes_at_most_2_kib_of_stack_and_a_wait_8() {
    let (mut queue, timeout) = (Queue::<u64, 1>::new(), Duration::from_nanos(100));
    let core = |peer| Notifying::new(Ticking, Rank(peer));
    let (mut sender, mut receiver) = queue.split_with(core(1), core(0));
    let taken = [
        (stack_of(|| sender.try_send(1).unwrap()), 2 << 10),
        (stack_of(|| _ = sender.send_within(2, timeout).unwrap_err()), 8 << 10),
        (stack_of(|| _ = receiver.try_recv().unwrap()), 2 << 10),
        (stack_of(|| _ = receiver.recv_within(timeout).unwrap_err()), 8 << 10),
    ];
    println!("{taken:?}");
    assert!(taken.iter().all(|&(bytes, most)| (1..=most).contains(&bytes)), "{taken:?}");
}

const A: Rank = Rank(0);
const B: Rank = Rank(1);
const GEOMETRY: Geometry = Geometry::scc(2).with_max_box_depth(8);
const SOON: Duration = Duration::from_nanos(300);

type Memory = Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }>;

/// The rounds meet a peer, fill and drain the ring, and hear of a restart and of an end.
#[test]
fn a_try_form_of_a_half_takes_at_most_2_kib_of_stack() {
    let (mpbs, mut peaks, mut buffer) = (Memory::new(), Peaks::default(), [0u8; 100]);
    let mut a = mpbs.join(GEOMETRY, A, Ticking).unwrap();
    let (mut sender, mut receiver) = a.take_halves(B).unwrap();
    for len in [8, 100] {
        let (mut b, mut passed) = (mpbs.join(GEOMETRY, B, Ticking).unwrap(), 0);
        for _ in 0..3 {
            for _ in 0..10 {
                _ = peaks.of("try_send", || sender.try_send(Tag(0), &buffer[..len]));
                _ = b.try_send(A, Tag(0), &buffer[..len]);
            }
            for _ in 0..70 {
                let got = peaks.of("try_recv", || receiver.try_recv(&mut buffer));
                passed += usize::from(got.is_ok() & b.try_recv(A, &mut buffer).is_ok());
            }
        }
        assert!(passed > 2);
        drop(b);
        peaks.of("try_send", || sender.try_send(Tag(0), &0u64)).unwrap_err();
        peaks.of("try_recv", || receiver.try_recv(&mut buffer)).unwrap_err();
    }
    peaks.check(2 << 10);
}

/// Each form meets a restart, passes messages of each length, and gives up a wait.
#[test]
fn a_send_or_a_receive_takes_at_most_8_kib_of_stack() {
    let (mpbs, mut peaks, mut buffer) = (Memory::new(), Peaks::default(), vec![0u8; 20_000]);
    let [mut a, mut b] = [A, B].map(|rank| mpbs.join(GEOMETRY, rank, Ticking).unwrap());
    let mut store = Unexpected::new([0; 512]);
    for (form, len) in (0..6).flat_map(|form| [8, 100, 1000, 20_000].map(|len| (form, len))) {
        b.rejoin().unwrap();
        let (data, mut received) = (vec![0u8; len], 0);
        let mut halves = (form == 0).then(|| a.take_halves(B).unwrap());
        for _ in 0..3 {
            let data = &data[..];
            _ = match (form, &mut halves) {
                (_, Some((half, _))) => {
                    peaks.of("half: send", || half.within(SOON).send(Tag(0), data))
                }
                (1, _) => peaks.of("try_send", || a.try_send(B, Tag(0), data)),
                (2, _) => peaks.of("send_sync", || a.within(SOON).send_sync(B, Tag(0), data)),
                _ => peaks.of("send", || a.within(SOON).send(B, Tag(0), data)),
            };
        }
        let mut requests = b.requests::<2>();
        (0..2).for_each(|_| _ = requests.post_send(A, Tag(0), &data[..]).unwrap());
        for _ in 0..20 {
            let into = &mut buffer[..];
            let got = match (form, &mut halves) {
                (_, Some((_, half))) => peaks.of("half: recv", || half.within(SOON).recv(into)),
                (1, _) => peaks.of("try_recv from any", || a.try_recv(Source::Any, into)),
                (2, _) => peaks.of("recv from any", || a.within(SOON).recv(Source::Any, into)),
                (3, _) => peaks.of("recv_tagged from any", || {
                    a.matching(&mut store).within(SOON).recv_tagged(Source::Any, Tag(0), into)
                }),
                (4, _) => peaks.of("try_recv", || a.try_recv(B, into)),
                _ => peaks.of("recv", || a.within(SOON).recv(B, into)),
            };
            received += usize::from(got.is_ok());
            _ = requests.within(SOON / 30).wait_any();
        }
        assert!(received == 2 || len > 100, "form {form} got {received} of {len} bytes");
        if let Some((sender, receiver)) = halves {
            a.give_back(sender).unwrap();
            a.give_back(receiver).unwrap();
        }
    }
    peaks.check(8 << 10);
}

/// A caller serves its own call and that of its peer, which has restarted and answers too late.
#[test]
fn a_call_takes_at_most_8_kib_of_stack() {
    static DOUBLE: Function<u64, u64> = Function::new(|_, number| 2 * number);
    static FUNCTIONS: &Functions = &[&DOUBLE];
    let (mpbs, mut peaks) = (Memory::new(), Peaks::default());
    let mut a = mpbs.join(GEOMETRY, A, Ticking).unwrap();
    let ours = a.take_calls::<2>(Lane(0), FUNCTIONS).unwrap();
    for form in 0..3 {
        let mut b = mpbs.join(GEOMETRY, B, Ticking).unwrap();
        let theirs = b.take_calls::<2>(Lane(0), FUNCTIONS).unwrap();
        for _ in 0..12 {
            let (timed, all) = (ours.within(SOON), Targets::All);
            _ = match form {
                0 => peaks.of("post", || timed.post(all, &DOUBLE, 1)),
                1 => peaks.of("call", || timed.call(all, &DOUBLE, 1)),
                _ => peaks.of("collect", || timed.collect(all, &DOUBLE, 1, |_, _| ())),
            };
            _ = theirs.within(Duration::ZERO).post(A, &DOUBLE, 1);
        }
        theirs.within(SOON).collect(A, &DOUBLE, 1, |_, _| ()).unwrap_err();
        peaks.of("serve", || ours.poll());
        peaks.of("call", || ours.within(SOON).call(A, &DOUBLE, 1)).unwrap();
    }
    peaks.check(8 << 10);
}

/// One thread plays all its cores, and no handler serves them.
enum Stepped {}

thread_local!(static CORE: Cell<usize> = const { Cell::new(0) });

// SAFETY: as for `Ticking`.
unsafe impl Kernel for Stepped {
    fn core() -> usize {
        CORE.get()
    }

    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        section(true)
    }

    fn send_ipi(_: Rank) {}

    fn now() -> Option<Instant> {
        Some(Ticking.now())
    }
}

/// Each form serves another core's closure while it waits, and is then withdrawn.
#[test]
fn a_closures_call_takes_at_most_2_kib_of_stack() {
    static SMP: Smp<Stepped, 64> = Smp::new();
    let (mut peaks, timed, results) = (Peaks::default(), SMP.within(SOON), &mut [None; 64]);
    (0..64).for_each(|core| (CORE.set(core), SMP.online().unwrap()).1);
    for form in 0..3 {
        let call = || {
            CORE.set(0);
            match form {
                0 => peaks.of("call", || timed.call(Targets::All, || ()).is_err()),
                1 => peaks.of("call_on", || timed.call_on(B, || 7).is_err()),
                _ => peaks.of("collect", || timed.collect(Targets::All, results, || 7).is_err()),
            }
        };
        CORE.set(1);
        assert_eq!(SMP.call_while(A, || (), call), Ok(true));
    }
    peaks.check(2 << 10);
}
