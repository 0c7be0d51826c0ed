//! Random programs that pass one lane between an endpoint, its halves, an inbox, stored tags, calls and
//! a router, while ranks leave, return and are killed.
//!
//! The rule: what was accepted is delivered once and in order, or a rank hears why not.

use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use mpb::calls::{CallError, Calls, Function, Functions};
use mpb::delivery::Inbox;
use mpb::halves::{Receiver, Sender};
use mpb::sim::{Core, Event, STEP, Simulated};
use mpb::tasks::{Cause, Channel, Router, Table, TaskError};
use mpb::{Endpoint, Error, Geometry, Instant, Lane, Port, Rank, Tag, Unexpected};

use crate::{AGES, is_one_seed, sims};

const GEOMETRY: Geometry = Geometry::scc(2).with_max_box_depth(4);
const LANE: Lane = Lane(0);
/// The steps of the simulator in which things go wrong, in each era.
const STORM: u32 = 15_000;

const NUMBERS: Channel<u64> = Channel::new("numbers").with_depth(3);
const TABLE: &Table = &[NUMBERS.entry()];

/// What the lane carries. The two ranks must agree on that, so they change it together.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Traffic {
    Messages,
    Calls,
    Channels,
}

/// The points of an era at which the ranks wait for each other.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Ready,
    /// The rank only receives from now on.
    Calm,
    Drained,
    /// The endpoint has the lane back.
    Over,
}

/// A message is the place of its `Sending` in the history.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Entry {
    /// With no verdict, its rank was killed meanwhile, or it is a call that may yet run.
    Sending {
        from: Rank,
        is_accepted: Option<bool>,
    },
    Delivered {
        to: Rank,
        message: usize,
    },
    Restarted(Rank),
    /// The rank has left, run the posts that it had accepted, and returned.
    Returned(Rank),
    /// A rank has heard that its peer has restarted,
    Told,
    /// or this rank that its peer has left.
    SawGone(Rank),
    Reached(Rank, Stage),
}

/// A time with one kind of traffic. It outlives the ranks' incarnations.
struct Era {
    traffic: Traffic,
    storm_ends: OnceLock<Instant>,
    history: Mutex<Vec<Entry>>,
}

impl Era {
    fn history(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.history.lock().unwrap()
    }

    fn has_reached(&self, rank: Rank, stage: Stage) -> bool {
        self.history().iter().rev().any(|it| *it == Entry::Reached(rank, stage))
    }
}

type Deliver<'a> = Function<usize, (), &'a (dyn Fn(Rank, usize) + Sync)>;

struct Program<'a> {
    core: &'a Core,
    era: &'a Era,
    ep: &'a mut Endpoint<Simulated>,
    deliver: &'a Deliver<'a>,
    functions: &'a Functions<'a>,
    calls: Option<Calls<'a, Simulated, 2>>,
    router: Option<Router<'static, Simulated, 2>>,
    sender: Option<Sender<Simulated>>,
    receiver: Option<Receiver<Simulated>>,
    inbox: Option<Inbox<Simulated, 2>>,
    store: Unexpected<[u8; 256]>,
}

impl Program<'_> {
    fn peer(&self) -> Rank {
        self.core.rank().next(2)
    }

    fn patience(&self) -> Duration {
        STEP * self.core.random(..100) as u32
    }

    fn note(&self, result: Result<usize, Error>) {
        let entry = match result {
            Ok(message) => Some(Entry::Delivered { to: self.core.rank(), message }),
            Err(Error::Restarted(_)) => Some(Entry::Told),
            Err(Error::Gone(_)) if !self.era.has_reached(self.peer(), Stage::Calm) => {
                Some(Entry::SawGone(self.core.rank()))
            }
            Err(
                Error::WouldBlock
                | Error::TimedOut(_)
                | Error::Gone(_)
                | Error::UnexpectedFull { .. },
            ) => None,
            Err(error) => panic!("{error:?}"),
        };
        self.era.history().extend(entry);
    }

    /// The endpoint's word for an error of the router.
    fn translate(&self, error: TaskError) -> Error {
        match error.cause {
            Cause::WouldBlock | Cause::TimedOut => Error::WouldBlock,
            Cause::Restarted => Error::Restarted(self.peer()),
            Cause::Gone => Error::Gone(self.peer()),
            _ => panic!("{error}"),
        }
    }

    /// Takes the lane for calls or for a router, if that is the era's traffic.
    fn take_lane(&mut self) {
        if self.era.traffic == Traffic::Calls && self.calls.is_none() {
            self.calls = Some(self.ep.take_calls(LANE, self.functions).unwrap());
        } else if self.era.traffic == Traffic::Channels && self.router.is_none() {
            let storage = Box::leak(Box::new(<mpb::storage!(TABLE, ranks = 2, tasks = 1)>::new()));
            self.router = Some(self.ep.take_router(LANE, TABLE, storage).unwrap());
        }
    }

    fn send(&mut self) {
        self.take_lane();
        let (from, message) = (self.core.rank(), self.era.history().len());
        self.era.history().push(Entry::Sending { from, is_accepted: None });
        let is_accepted = match &self.calls {
            Some(calls) => self.call(calls, message),
            None => Some(self.send_message(message).map_err(|it| self.note(Err(it))).is_ok()),
        };
        self.era.history()[message] = Entry::Sending { from, is_accepted };
    }

    fn send_message(&mut self, message: usize) -> Result<(), Error> {
        let (to, patience) = (self.peer(), self.patience());
        match (&mut self.sender, &self.router) {
            (Some(half), _) => half.within(patience).send(Tag(0), &message),
            (_, Some(router)) => {
                let sender = router.sender(&NUMBERS).unwrap();
                let sent = match self.core.random(..2) {
                    0 => sender.try_send(to, message as u64),
                    _ => sender.within(patience).send_blocking(to, message as u64),
                };
                sent.map_err(|failed| self.translate(failed.error))
            }
            _ => self.ep.within(patience).send(to, Tag(0), &message),
        }
    }

    /// Says whether the function will run, if that is known.
    fn call(&self, calls: &Calls<'_, Simulated, 2>, message: usize) -> Option<bool> {
        let (to, form, calls) =
            (self.peer(), self.core.random(..4), calls.within(self.patience() * 2));
        let result = match form {
            0 => calls.call(to, self.deliver, message),
            1 => calls.collect(to, self.deliver, message, |_, ()| ()),
            _ => calls.post(to, self.deliver, message),
        };
        let (is_post, has_run) =
            (form > 1, self.era.history().contains(&Entry::Delivered { to, message }));
        match result {
            Ok(()) => assert!(is_post || has_run, "{message} was answered, and has not run"),
            Err(CallError::Incomplete { late, refused, .. }) if refused.is_empty() => {
                return (is_post && !late.is_empty()).then_some(false);
            }
            Err(error) => panic!("{error}"),
        }
        Some(true)
    }

    fn recv(&mut self) {
        self.take_lane();
        let (from, patience) = (self.peer(), self.patience());
        let got = match (&mut self.receiver, &self.inbox, &self.calls, &self.router) {
            (Some(half), ..) => half.within(patience).recv_value(),
            (_, Some(inbox), ..) => {
                _ = inbox.serve(|got| self.note(got.map(|it| it.0)));
                return;
            }
            (.., Some(calls), _) => return calls.serving(|| self.core.pause(patience)),
            (.., Some(router)) => {
                let got = router.receiver(&NUMBERS).unwrap().within(patience).recv_blocking();
                return self.note(got.map(|it| it.0 as usize).map_err(|it| self.translate(it)));
            }
            _ => self.ep.matching(&mut self.store).within(patience).recv_value(from),
        };
        self.note(got.map(|it| it.0));
    }

    /// A router tells its sender of a loss only in a send or a flush.
    fn flush(&self) {
        let flushed =
            self.router.iter().map(|it| it.flush_blocking(Some(self.core.now() + self.patience())));
        flushed.filter_map(Result::err).for_each(|error| self.note(Err(self.translate(error))));
    }

    fn give_all_back(&mut self) {
        self.sender.take().into_iter().for_each(|it| self.ep.give_back(it).unwrap());
        self.receiver.take().into_iter().for_each(|it| self.ep.give_back(it).unwrap());
        self.inbox.take().into_iter().for_each(|it| self.ep.give_back(it).unwrap());
        // Calls stay out while a result is under way.
        self.calls = self.calls.take().and_then(|it| self.ep.give_back(it).err());
    }

    fn restart(&mut self) {
        let (me, mut entry) = (self.core.rank(), Entry::Restarted(self.core.rank()));
        if self.core.random(..2) == 0 {
            self.ep.leave().unwrap();
            if let Some(calls) = &self.calls {
                while calls.serve() {}
                entry = Entry::Returned(me);
            }
            self.core.pause(STEP * self.core.random(..500) as u32);
        }
        self.ep.rejoin().unwrap();
        (self.sender, self.receiver, self.inbox) = (None, None, None);
        (self.calls, self.router) = (None, None);
        self.era.history().push(entry);
        self.take_lane();
    }

    fn step(&mut self) {
        let (peer, has_ring) = (self.peer(), self.receiver.is_none() && self.inbox.is_none());
        // Only the endpoint looks in the store.
        let may_hand_over = has_ring && self.store.is_empty();
        match self.core.random(..60) {
            0..20 => self.send(),
            20..40 => self.recv(),
            40..44 => self.give_all_back(),
            44..47 if self.router.is_some() => self.flush(),
            44..56 if self.era.traffic != Traffic::Messages => self.core.pause(STEP * 10),
            44..47 if self.sender.is_none() => self.sender = self.ep.take_sender(peer).ok(),
            47..50 if may_hand_over => self.receiver = self.ep.take_receiver(peer).ok(),
            50..53 if may_hand_over => self.inbox = self.ep.take_inbox(LANE).ok(),
            // No message has this tag, so the probe stores all that have come.
            53..56 if may_hand_over => {
                let found = self.ep.matching(&mut self.store).try_probe_tagged(peer, Tag(1));
                self.note(Err(found.unwrap_err()));
            }
            56 => self.restart(),
            _ => self.core.pause(STEP * 50),
        }
    }

    fn reach(&mut self, stage: Stage, meanwhile: fn(&mut Self)) {
        self.era.history().push(Entry::Reached(self.core.rank(), stage));
        while !self.era.has_reached(self.peer(), stage) {
            meanwhile(self);
        }
    }

    fn run(mut self) {
        let (me, core, pause) =
            (self.core.rank(), self.core, |it: &mut Self| it.core.pause(STEP * 20));
        self.take_lane();
        if !self.era.has_reached(me, Stage::Ready) {
            self.reach(Stage::Ready, pause);
            core.after(STEP * core.random(..u64::from(STORM) / 2) as u32, Event::Restart(me));
        }
        // Reading the clock may switch ranks, so it must not happen inside the lock.
        let now = core.now();
        let end = *self.era.storm_ends.get_or_init(|| now + STEP * STORM);
        while core.now() < end {
            self.step();
        }
        self.give_all_back();
        self.reach(Stage::Calm, Self::recv);
        // More than the ring and the store hold together.
        (0..40).for_each(|_| (self.recv(), self.flush()).0);
        self.reach(Stage::Drained, Self::recv);
        self.give_all_back();
        assert!(self.calls.is_none(), "a result never came");
        if let Some(router) = self.router.take() {
            router.close_blocking(Some(core.now() + AGES)).unwrap();
            self.ep.give_back(router).unwrap();
        }
        self.reach(Stage::Over, pause);
    }
}

fn run(core: &Core, eras: &[Era]) {
    let (me, mut ep) = (core.rank(), core.join(GEOMETRY).unwrap());
    for (index, era) in eras.iter().filter(|era| !era.has_reached(me, Stage::Over)).enumerate() {
        era.history().extend((index == 0).then_some(Entry::Restarted(me)));
        let note = |_, message| era.history().push(Entry::Delivered { to: me, message });
        let deliver: &Deliver<'_> = &Function::new(&note);
        let program = Program {
            core,
            era,
            ep: &mut ep,
            deliver,
            functions: &[deliver],
            calls: None,
            router: None,
            sender: None,
            receiver: None,
            inbox: None,
            store: Unexpected::new([0; _]),
        };
        program.run();
    }
}

/// Gives the messages that were delivered, and those that were lost.
fn check(era: &Era, to: Rank) -> [usize; 2] {
    let history = era.history();
    let delivered = Vec::from_iter(history.iter().filter_map(|entry| match *entry {
        Entry::Delivered { to: rank, message } if rank == to => Some(message),
        _ => None,
    }));
    assert!(delivered.is_sorted_by(|a, b| a < b), "twice or out of order: {delivered:?}");
    let mut lost = 0;
    for (message, entry) in history.iter().enumerate() {
        let Entry::Sending { from, is_accepted } = *entry else { continue };
        if delivered.contains(&message) {
            assert!(from != to && is_accepted != Some(false), "{message} was never sent");
        } else if from != to && is_accepted == Some(true) {
            // The news must come before the stream goes on, unless both ranks have restarted.
            let next = delivered.iter().find(|&&it| it > message);
            let is_next =
                |it: &Entry| next.is_some_and(|&message| *it == Entry::Delivered { to, message });
            let meanwhile = history[message..].split(is_next).next().unwrap();
            let has_restarted = |rank| meanwhile.contains(&Entry::Restarted(rank));
            // A router queues for a rank that has yet to meet its own, and which so cannot know of it.
            let is_unheard = |it: &&Entry| !matches!(it, Entry::Delivered { .. });
            let was_never_met = era.traffic == Traffic::Channels
                && history[..message]
                    .iter()
                    .rev()
                    .take_while(is_unheard)
                    .any(|it| matches!(it, Entry::Restarted(_)))
                && meanwhile.iter().take_while(is_unheard).any(|it| *it == Entry::Restarted(from));
            let is_excused = meanwhile.contains(&Entry::Told)
                || was_never_met
                || meanwhile.contains(&Entry::SawGone(from))
                || has_restarted(to) && has_restarted(from);
            // A post has no answer, so it ends with either incarnation, unless its target leaves in order.
            let has_ended = has_restarted(to)
                || has_restarted(from)
                || meanwhile.contains(&Entry::Returned(from));
            let is_excused = if era.traffic == Traffic::Calls { has_ended } else { is_excused };
            assert!(is_excused, "{:?}: {message} was lost in silence: {meanwhile:?}", era.traffic);
            lost += 1;
        }
    }
    [delivered.len(), lost]
}

#[test]
fn what_any_holder_accepts_is_delivered_once_and_in_order_or_its_loss_is_reported() {
    use Traffic::{Calls, Channels, Messages};

    let mut totals = [[0; 2]; 3];
    for sim in sims(GEOMETRY, 30) {
        let mut order = [Messages, Messages, Calls, Channels];
        fastrand::Rng::with_seed(sim.seed()).shuffle(&mut order);
        let eras = order.map(|traffic| Era {
            traffic,
            storm_ends: OnceLock::new(),
            history: Mutex::default(),
        });
        println!("MPB_SEED={}", sim.seed());
        sim.boot(|core| run(core, &eras)).unwrap_or_else(|failure| panic!("{order:?}: {failure}"));
        for era in &eras {
            for [delivered, lost] in Rank::all(2).map(|to| check(era, to)) {
                let total = &mut totals[era.traffic as usize];
                *total = [total[0] + delivered, total[1] + lost];
            }
        }
    }
    println!("delivered and lost: {totals:?}");
    assert!(
        totals.iter().all(|&[delivered, lost]| delivered > lost && (lost > 0 || is_one_seed()))
    );
}
