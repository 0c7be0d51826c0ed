//! Random programs that pass one lane between an endpoint, its halves, an inbox and stored tags, while
//! ranks leave, return and are killed.
//!
//! The rule: what was accepted is delivered once and in order, or a rank hears why not.

use std::cell::RefCell;

use mpb::delivery::Inbox;
use mpb::halves::{Receiver, Sender};
use mpb::sim::{Core, Event, STEP, Simulated};
use mpb::{Endpoint, Error, Geometry, Instant, Lane, Port, Rank, Tag, Unexpected};

use crate::sims;

const GEOMETRY: Geometry = Geometry::scc(2).with_max_box_depth(4);
/// The steps of the simulator in which things go wrong.
const STORM: u32 = 30_000;

/// A message is the place of its `Sending` in the history.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Entry {
    /// With no verdict, its rank was killed during the call.
    Sending {
        from: Rank,
        is_accepted: Option<bool>,
    },
    Delivered {
        to: Rank,
        message: usize,
    },
    Restarted(Rank),
    /// A rank has heard that its peer has restarted,
    Told,
    /// or this rank that its peer has left.
    SawGone(Rank),
    /// The rank only receives from now on.
    Calm(Rank),
}

type History = RefCell<Vec<Entry>>;

struct Program<'a> {
    core: &'a Core,
    history: &'a History,
    ep: Endpoint<Simulated>,
    sender: Option<Sender<Simulated>>,
    receiver: Option<Receiver<Simulated>>,
    inbox: Option<Inbox<Simulated, 2>>,
    store: Unexpected<[u8; 256]>,
}

impl Program<'_> {
    fn peer(&self) -> Rank {
        self.core.rank().next(2)
    }

    fn is_calm(&self, rank: Rank) -> bool {
        self.history.borrow().contains(&Entry::Calm(rank))
    }

    fn note(&self, result: Result<usize, Error>) {
        let entry = match result {
            Ok(message) => Some(Entry::Delivered { to: self.core.rank(), message }),
            Err(Error::Restarted(_)) => Some(Entry::Told),
            Err(Error::Gone(_)) if !self.is_calm(self.peer()) => {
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
        self.history.borrow_mut().extend(entry);
    }

    fn send(&mut self) {
        let (from, to, message) = (self.core.rank(), self.peer(), self.history.borrow().len());
        self.history.borrow_mut().push(Entry::Sending { from, is_accepted: None });
        let patience = STEP * self.core.random(..100) as u32;
        let sent = match &mut self.sender {
            Some(half) => half.within(patience).send(Tag(0), &message),
            None => self.ep.within(patience).send(to, Tag(0), &message),
        };
        let is_accepted = Some(sent.is_ok());
        self.history.borrow_mut()[message] = Entry::Sending { from, is_accepted };
        sent.err().into_iter().for_each(|error| self.note(Err(error)));
    }

    fn recv(&mut self) {
        let (from, patience) = (self.peer(), STEP * self.core.random(..100) as u32);
        let got = match (&mut self.receiver, &self.inbox) {
            (Some(half), _) => half.within(patience).recv_value(),
            (_, Some(inbox)) => {
                _ = inbox.serve(|got| self.note(got.map(|it| it.0)));
                return;
            }
            _ => self.ep.matching(&mut self.store).within(patience).recv_value(from),
        };
        self.note(got.map(|it| it.0));
    }

    fn give_all_back(&mut self) {
        self.sender.take().into_iter().for_each(|it| self.ep.give_back(it).unwrap());
        self.receiver.take().into_iter().for_each(|it| self.ep.give_back(it).unwrap());
        self.inbox.take().into_iter().for_each(|it| self.ep.give_back(it).unwrap());
    }

    fn step(&mut self) {
        let (peer, has_ring) = (self.peer(), self.receiver.is_none() && self.inbox.is_none());
        // Only the endpoint looks in the store.
        let may_hand_over = has_ring && self.store.is_empty();
        match self.core.random(..60) {
            0..20 => self.send(),
            20..40 => self.recv(),
            40..44 => self.give_all_back(),
            44..47 if self.sender.is_none() => self.sender = self.ep.take_sender(peer).ok(),
            47..50 if may_hand_over => self.receiver = self.ep.take_receiver(peer).ok(),
            50..53 if may_hand_over => self.inbox = self.ep.take_inbox(Lane(0)).ok(),
            // No message has this tag, so the probe stores all that have come.
            53..56 if may_hand_over => {
                let found = self.ep.matching(&mut self.store).try_probe_tagged(peer, Tag(1));
                self.note(Err(found.unwrap_err()));
            }
            56 => {
                if self.core.random(..2) == 0 {
                    self.ep.leave().unwrap();
                    self.core.pause(STEP * self.core.random(..500) as u32);
                }
                self.ep.rejoin().unwrap();
                (self.sender, self.receiver, self.inbox) = (None, None, None);
                self.history.borrow_mut().push(Entry::Restarted(self.core.rank()));
            }
            _ => self.core.pause(STEP * 50),
        }
    }
}

fn run(core: &Core, history: &History) {
    let (ep, store) = (core.join(GEOMETRY).unwrap(), Unexpected::new([0; _]));
    history.borrow_mut().push(Entry::Restarted(core.rank()));
    if core.restarts() == 0 {
        core.after(STEP * core.random(..u64::from(STORM) / 2) as u32, Event::Restart(core.rank()));
    }
    let mut program =
        Program { core, history, ep, sender: None, receiver: None, inbox: None, store };
    while core.now() < Instant::from_nanos(0) + STEP * STORM {
        program.step();
    }
    program.give_all_back();
    history.borrow_mut().push(Entry::Calm(core.rank()));
    while !program.is_calm(program.peer()) {
        program.recv();
    }
    // More than the ring and the store hold together.
    (0..40).for_each(|_| program.recv());
}

/// Gives the messages that were delivered, and those that were lost.
fn check(history: &[Entry], to: Rank) -> [usize; 2] {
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
            let is_excused = meanwhile.contains(&Entry::Told)
                || meanwhile.contains(&Entry::SawGone(from))
                || has_restarted(to) && has_restarted(from);
            assert!(is_excused, "{message} was lost in silence: {meanwhile:?}");
            lost += 1;
        }
    }
    [delivered.len(), lost]
}

#[test]
fn what_any_holder_accepts_is_delivered_once_and_in_order_or_its_loss_is_reported() {
    let (mut delivered, mut lost) = (0, 0);
    for sim in sims(GEOMETRY, 40) {
        let history = History::default();
        sim.boot(|core| run(core, &history)).unwrap();
        println!("MPB_SEED={}", sim.seed());
        for [more, gone] in Rank::all(2).map(|to| check(&history.borrow(), to)) {
            (delivered, lost) = (delivered + more, lost + gone);
        }
    }
    assert!(delivered > lost && lost > 0, "{delivered} were delivered, and {lost} lost");
}
