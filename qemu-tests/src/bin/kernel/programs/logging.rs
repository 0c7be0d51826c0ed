//! Each core's timer interrupt logs through a half, while its main code uses the endpoint.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};

use boot::MAX_CORES;
use heapless::Vec;
use mpb::halves::{Receiver, Sender};
use mpb::{Endpoint, Error, Lane, Rank, Tag};
use qemu_tests::tick;

use crate::Kernel;

const DRAINER: Rank = Rank(0);
/// A core's round lasts until so many ticks have struck inside calls of its endpoint.
const STRIKES_PER_ROUND: u32 = 10;

/// One core's log. Each count has one writer, so none needs compare-and-swap.
struct Log {
    /// The handler's while the tick runs, and otherwise the main code's.
    sender: UnsafeCell<Option<Sender<Kernel>>>,
    /// The most unread entries with which the lane surely has room.
    slack: AtomicU32,
    logged: AtomicU32,
    drained: AtomicU32,
    refusals: AtomicU32,
    is_in_call: AtomicBool,
    strikes: AtomicU32,
}

// SAFETY: only its own core touches `sender`, in turns that the tick's start and stop keep apart.
unsafe impl Sync for Log {}

static LOGS: [Log; MAX_CORES] = [const {
    Log {
        sender: UnsafeCell::new(None),
        slack: AtomicU32::new(0),
        logged: AtomicU32::new(0),
        drained: AtomicU32::new(0),
        refusals: AtomicU32::new(0),
        is_in_call: AtomicBool::new(false),
        strikes: AtomicU32::new(0),
    }
}; MAX_CORES];

/// Every entry arrives, in order, and one is refused only when its lane is full.
pub fn timer_interrupts_log_through_halves(
    ep: &mut Endpoint<Kernel>,
    _: &mut [u8],
) -> Result<(), Error> {
    let (log, lane) = (&LOGS[ep.rank().index()], Lane(ep.geometry().user_lanes() as u8 - 1));
    let mut receivers = Vec::<_, MAX_CORES>::new();
    if ep.rank() == DRAINER {
        for rank in Rank::all(ep.ranks()) {
            receivers.push(ep.take_receiver(rank.on(lane))?).expect("there is room for each core");
        }
    }
    let sender = ep.take_sender(DRAINER.on(lane))?;
    // The largest record is half of the ring, and the receiver may sit on credit for a line less.
    // An entry takes one line.
    let half_ring = sender.eager_limit().div_ceil(ep.geometry().line_size()) as u32;
    log.slack.store(if half_ring > 1 { half_ring } else { 0 }, Relaxed);
    // SAFETY: the tick has not started.
    unsafe { *log.sender.get() = Some(sender) };

    // Nothing is drained at first, so that every lane fills up and the handler's check is reached.
    let mut chain = Chain::new(ep, lane);
    tick::start(write_entry);
    while log.refusals.load(Relaxed) == 0 {
        chain.step(ep)?;
    }
    // Many cores that spin take long on a host with few.
    let rounds = (80 / ep.ranks() as u32).clamp(3, 20);
    for _ in 0..rounds {
        // A tick would keep waking the cores that are done, at the cost of those that are not.
        tick::stop();
        chain.flush(ep)?;
        ep.barrier()?;
        drain(&mut receivers)?;
        ep.barrier()?;
        let goal = log.strikes.load(Relaxed) + STRIKES_PER_ROUND;
        tick::start(write_entry);
        while log.strikes.load(Relaxed) < goal {
            chain.step(ep)?;
            drain(&mut receivers)?;
        }
    }
    tick::stop();
    chain.flush(ep)?;
    ep.barrier()?;
    drain(&mut receivers)?;
    ep.barrier()?;

    let logged = log.logged.load(Relaxed);
    assert_eq!(log.drained.load(Acquire), logged, "entries were lost");
    assert!(logged > rounds, "only {logged} entries were logged");
    // SAFETY: the tick has stopped.
    let sender = unsafe { (*log.sender.get()).take() }.expect("the sender is still there");
    ep.give_back(sender).expect("it was taken here");
    receivers.into_iter().for_each(|half| ep.give_back(half).expect("it was taken here"));
    Ok(())
}

/// The timer interrupt's handler.
fn write_entry(rank: Rank) {
    let log = &LOGS[rank.index()];
    if log.is_in_call.load(Relaxed) {
        increment(&log.strikes);
    }
    // SAFETY: the tick is running, and handlers do not nest.
    let sender = unsafe { &mut *log.sender.get() }.as_mut().expect("the sender is in place");
    // Partner: the store in `drain`. Read first, so that the send finds all the room that it shows.
    let (drained, number) = (log.drained.load(Acquire), log.logged.load(Relaxed));
    match sender.try_send(Tag(rank.0.into()), &number) {
        Ok(()) => increment(&log.logged),
        Err(Error::WouldBlock) => {
            let unread = number - drained;
            assert!(unread > log.slack.load(Relaxed), "refused with only {unread} entries unread");
            increment(&log.refusals);
        }
        Err(error) => panic!("{error}"),
    }
}

fn increment(count: &AtomicU32) {
    count.store(count.load(Relaxed) + 1, Relaxed);
}

fn drain(receivers: &mut [Receiver<Kernel>]) -> Result<(), Error> {
    for (receiver, log) in receivers.iter_mut().zip(&LOGS) {
        let mut number = u32::MAX;
        while let Some(got) = if_ready(receiver.try_recv(&mut number))? {
            let expected = (Tag(receiver.peer().0.into()), log.drained.load(Relaxed));
            assert_eq!((got.tag, number), expected, "an entry is out of order");
            // Partner: the load in `write_entry`.
            log.drained.store(number + 1, Release);
        }
    }
    Ok(())
}

fn if_ready<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::WouldBlock) => Ok(None),
        result => result.map(Some),
    }
}

/// The main code's traffic: each core sends numbered messages to the next. The last sends none, as
/// its lane to the drainer may be the only one.
struct Chain {
    next: Option<Rank>,
    previous: Option<Rank>,
    /// With only one lane, the drainer's lane to itself is its log.
    is_own_lane_taken: bool,
    sent: u32,
    received: u32,
}

impl Chain {
    const MORE: Tag = Tag(0);
    const LAST: Tag = Tag(1);

    fn new(ep: &Endpoint<Kernel>, log_lane: Lane) -> Self {
        let (me, ranks) = (ep.rank(), ep.ranks());
        Chain {
            next: Some(me.next(ranks)).filter(|&next| next != DRAINER),
            previous: (me != DRAINER).then(|| me.previous(ranks)),
            is_own_lane_taken: (me, log_lane) == (DRAINER, Lane(0)),
            sent: 0,
            received: 0,
        }
    }

    /// Makes only calls that never sleep, so a strike has interrupted the endpoint at work.
    fn step(&mut self, ep: &mut Endpoint<Kernel>) -> Result<(), Error> {
        let (me, mut words) = (ep.rank(), Self::message(self.sent));
        if let Some(next) = self.next {
            let sent = in_call(me, || ep.try_send(next, Self::MORE, &words));
            self.sent += u32::from(if_ready(sent)?.is_some());
        }
        // A message to itself keeps records moving while the host runs neither neighbour.
        let sent = in_call(me, || ep.try_send(me, Self::MORE, &words));
        if self.is_own_lane_taken {
            assert_eq!(sent, Err(Error::LaneTaken { rank: me, lane: Lane(0) }));
        } else {
            let mut echo = Self::message(u32::MAX);
            sent.and_then(|()| in_call(me, || ep.try_recv(me, &mut echo)))?;
            assert_eq!(echo, words);
        }
        // It leaves the last message of a round for `flush`.
        if let Some(previous) = self.previous
            && let Some(head) = if_ready(in_call(me, || ep.try_probe(previous)))?
            && head.tag == Self::MORE
        {
            in_call(me, || ep.try_recv(previous, &mut words))?;
            self.check(words);
        }
        Ok(())
    }

    /// Ends a round, and takes all that was sent in it.
    fn flush(&mut self, ep: &mut Endpoint<Kernel>) -> Result<(), Error> {
        while let Some(previous) = self.previous {
            let (words, got) = ep.recv_value(previous)?;
            self.check(words);
            if got.tag == Self::LAST {
                break;
            }
        }
        if let Some(next) = self.next {
            ep.send(next, Self::LAST, &Self::message(self.sent))?;
            self.sent += 1;
        }
        Ok(())
    }

    fn check(&mut self, words: [u32; 6]) {
        assert_eq!(words, Self::message(self.received), "a message is out of order");
        self.received += 1;
    }

    /// As long as the lowest eager limit.
    fn message(number: u32) -> [u32; 6] {
        [number; 6]
    }
}

/// Lets the handler see that the main code is inside `call`.
fn in_call<T>(me: Rank, call: impl FnOnce() -> T) -> T {
    let flag = &LOGS[me.index()].is_in_call;
    flag.store(true, Relaxed);
    // These keep the call between the stores, as this core's own handler sees them.
    compiler_fence(SeqCst);
    let result = call();
    compiler_fence(SeqCst);
    flag.store(false, Relaxed);
    result
}
