//! A call to a rank that polls, beside the mailbox that a kernel's author would write for it.
//!
//! To the leader, sending an item is the whole call. To the other, receiving one is serving it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::hint::{black_box, spin_loop};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use mpb::calls::{Calls, Function, Functions};
use mpb::delivery::Deliverable;
use mpb::smp::{Kernel, Smp};
use mpb::{Endpoint, Lane, Rank};

use crate::batch::{Apart, Contender, End};
use crate::endpoints::{self, Connection};

std::thread_local! {
    /// What the function has been given on this thread, until that is collected.
    static ARGUMENTS: RefCell<VecDeque<u64>> = const { RefCell::new(VecDeque::new()) };
}

fn function(_: Rank, argument: u64) {
    ARGUMENTS.with_borrow_mut(|arguments| arguments.push_back(argument));
}

static FUNCTION: Function<u64> = Function::new(function);
static FUNCTIONS: &Functions = &[&FUNCTION];

fn serve_one(item: &mut [u8; 8], mut poll: impl FnMut()) {
    let next = || ARGUMENTS.with_borrow_mut(VecDeque::pop_front);
    loop {
        match next().or_else(|| {
            poll();
            next()
        }) {
            Some(argument) => return *item = argument.to_ne_bytes(),
            None => spin_loop(),
        }
    }
}

pub fn ours() -> Vec<Contender> {
    vec![
        Contender::new("calls", endpoints::hosted().map(Caller::from)),
        Contender::new(
            "calls with a kernel's copies",
            endpoints::kernel::<true>().map(Caller::from),
        ),
        Contender::new("smp", Core::<2>::pair()),
        Contender::new("smp among 64", Core::<64>::pair()),
    ]
}

pub fn mailboxes() -> Vec<Contender> {
    let mailbox = Arc::new(Mailbox::default());
    vec![Contender::new("mailbox", [mailbox.clone(), mailbox].map(|it| MailboxEnd(it, 0)))]
}

/// Its endpoint keeps the rank in the job.
struct Caller<P: Deliverable> {
    calls: Calls<'static, P, 2>,
    peer: Rank,
    _endpoint: Endpoint<P>,
}

impl<P: Deliverable> From<Connection<P>> for Caller<P> {
    fn from(Connection(mut endpoint, peer): Connection<P>) -> Self {
        let calls = endpoint.take_calls(Lane(0), FUNCTIONS).expect("the lane is free");
        Caller { calls, peer, _endpoint: endpoint }
    }
}

impl<P: Deliverable + 'static> End<8> for Caller<P>
where
    Self: Send,
{
    fn send(&mut self, item: &[u8; 8]) {
        self.calls
            .call(self.peer, &FUNCTION, u64::from_ne_bytes(*item))
            .expect("the peer is there");
    }
    fn recv(&mut self, item: &mut [u8; 8]) {
        serve_one(item, || self.calls.poll());
    }
}

/// Its cores poll, so an IPI is nothing but its barrier. A word stands in for the mask.
enum Polling {}

std::thread_local! {
    static CORE: Cell<usize> = const { Cell::new(0) };
    static ARE_ON: Cell<bool> = const { Cell::new(true) };
}

#[expect(unsafe_code)]
// SAFETY: each core is one thread, which nothing interrupts.
unsafe impl Kernel for Polling {
    fn core() -> usize {
        CORE.get()
    }

    #[inline]
    fn masked<R>(section: impl FnOnce(bool) -> R) -> R {
        let were_on = ARE_ON.replace(false);
        (section(were_on), ARE_ON.set(were_on)).0
    }

    fn send_ipi(_: Rank) {}
}

struct Core<const CORES: usize>(Arc<Smp<Polling, CORES>>);

impl<const CORES: usize> Core<CORES> {
    /// The caller is core 0, and the target core 1.
    fn pair() -> [Self; 2] {
        let smp = Arc::new(Smp::new());
        [0, 1].map(|core| {
            CORE.set(core);
            smp.online().map(|()| Core(smp.clone())).expect("there is room for two cores")
        })
    }
}

impl<const CORES: usize> End<8> for Core<CORES> {
    fn send(&mut self, item: &[u8; 8]) {
        let argument = u64::from_ne_bytes(*item);
        self.0.call_anywhere(Rank(1), move || function(Rank(0), argument)).expect("it is online");
    }
    fn recv(&mut self, item: &mut [u8; 8]) {
        CORE.set(1);
        serve_one(item, || self.0.poll());
    }
}

#[derive(Default)]
struct Mailbox {
    /// The number of the call, and its argument.
    request: Apart<[AtomicU64; 2]>,
    acknowledged: Apart<AtomicU64>,
}

/// With the number of the latest call.
struct MailboxEnd(Arc<Mailbox>, u64);

impl End<8> for MailboxEnd {
    fn send(&mut self, item: &[u8; 8]) {
        let Mailbox { request: Apart([number, argument]), acknowledged } = &*self.0;
        self.1 += 1;
        argument.store(u64::from_ne_bytes(*item), Relaxed);
        number.store(self.1, Release);
        while acknowledged.0.load(Acquire) != self.1 {
            spin_loop();
        }
    }
    fn recv(&mut self, item: &mut [u8; 8]) {
        let Mailbox { request: Apart([number, argument]), acknowledged } = &*self.0;
        serve_one(item, || {
            if number.load(Acquire) != self.1 {
                self.1 += 1;
                black_box(function as fn(Rank, u64))(Rank(0), argument.load(Relaxed));
                acknowledged.0.store(self.1, Release);
            }
        });
    }
}
