//! Random programs, checked against a plain queue for each lane.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;

use fastrand::Rng;
use mpb::sim::{Caches, STEP, Sim, Simulated};
use mpb::{Endpoint, Envelope, Error, Geometry, Lane, OnLane, Rank, Source, Tag};

use crate::pattern;

const LANES: u8 = 2;
const LONGEST: usize = 700;
const END: Tag = Tag(u16::MAX);

/// What its sender was told of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Sent,
    GivenUp,
    Withdrawn,
}

#[derive(Debug, Default)]
struct Queue {
    /// By tag: the bytes, the fate, and whether they have been received.
    messages: Vec<(Vec<u8>, Fate, bool)>,
    next_tag: usize,
    aborts: usize,
}

/// By sender, receiver and lane.
type Model = RefCell<BTreeMap<(Rank, Rank, Lane), Queue>>;

struct Player<'a> {
    me: Rank,
    ranks: u8,
    rng: Rng,
    model: &'a Model,
}

impl Player<'_> {
    fn with_queue<T>(&self, key: (Rank, Rank, Lane), act: impl FnOnce(&mut Queue) -> T) -> T {
        act(self.model.borrow_mut().entry(key).or_default())
    }

    fn send(&mut self, ep: &mut Endpoint<Simulated>) {
        let (peer, lane) = (Rank(self.rng.u8(..self.ranks)), Lane(self.rng.u8(..LANES)));
        let longest = [0, 24, ep.eager_limit() + 1, LONGEST][self.rng.usize(..4)];
        let data = &pattern(self.rng.u64(..), self.rng.usize(longest / 2..=longest))[..];
        let (key, to) = ((self.me, peer, lane), peer.on(lane));
        let tag = self.with_queue(key, |queue| {
            queue.messages.push((data.to_vec(), Fate::GivenUp, false));
            Tag(queue.messages.len() as u16 - 1)
        });
        let ep = &mut *ep.within(STEP * self.rng.u32(..1500));
        let result = match self.rng.u8(..6) {
            0 => ep.try_send(to, tag, data),
            1 => ep.send_sync(to, tag, data),
            2 => ep.send_parts(to, tag, &data[..data.len() / 3], &data[data.len() / 3..]),
            3 => {
                let mut requests = ep.requests::<1>();
                let request = requests.post_send(to, tag, data).unwrap();
                match requests.cancel(request).unwrap() {
                    Some(_) => Err(Error::WouldBlock),
                    None if self.rng.bool() => requests.finish(),
                    None => Err(Error::TimedOut(Source::Any)),
                }
            }
            _ => ep.send(to, tag, data),
        };
        let fate = match result {
            Ok(()) => Fate::Sent,
            Err(Error::WouldBlock | Error::TooLarge { .. }) => Fate::Withdrawn,
            Err(Error::TimedOut(_)) => Fate::GivenUp,
            Err(error) => panic!("{error}"),
        };
        self.with_queue(key, |queue| queue.messages[usize::from(tag.0)].1 = fate);
    }

    fn recv(&mut self, ep: &mut Endpoint<Simulated>) {
        let lane = Lane(self.rng.u8(..LANES));
        let named = Rank(self.rng.u8(..self.ranks)).into();
        let from = if self.rng.bool() { Source::Any } else { named }.on(lane);
        let buffer = &mut vec![0; if self.rng.u8(..8) == 0 { 20 } else { LONGEST }][..];
        let ep = &mut *ep.within(STEP * self.rng.u32(..1500));
        let result = match self.rng.u8(..5) {
            0 => ep.try_recv(from, buffer),
            1 => self.post_recv(ep, from, buffer),
            _ => ep.recv(from, buffer),
        };
        self.note(lane, result, buffer);
    }

    fn post_recv(
        &mut self,
        ep: &mut Endpoint<Simulated>,
        from: OnLane<Source>,
        buffer: &mut [u8],
    ) -> Result<Envelope, Error> {
        let mut requests = ep.requests::<1>();
        let request = requests.post_recv(from, buffer).unwrap();
        if let Some(done) = requests.test(request).unwrap() {
            return done.result;
        }
        match self.rng.u8(..3) {
            0 => mem::forget(requests),
            1 if requests.cancel(request).unwrap().is_none() => {
                return requests.wait(request)?.result;
            }
            _ => {}
        }
        Err(Error::WouldBlock)
    }

    fn note(&self, lane: Lane, result: Result<Envelope, Error>, buffer: &[u8]) {
        match result {
            Ok(got) => self.with_queue((got.from, self.me, lane), |queue| {
                let tag = usize::from(got.tag.0);
                assert!(tag >= queue.next_tag, "{got:?} is repeated or out of order");
                assert_eq!(queue.messages[tag].0, buffer[..got.len], "{got:?} is damaged");
                (queue.next_tag, queue.messages[tag].2) = (tag + 1, true);
            }),
            Err(Error::Aborted(from)) => {
                self.with_queue((from, self.me, lane), |it| it.aborts += 1)
            }
            Err(Error::WouldBlock | Error::TimedOut(_)) => {}
            Err(Error::BufferTooSmall { .. } | Error::TooLarge { .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }

    /// Empties every lane. No deadline is left to hide a lost wake-up.
    fn drain(&self, ep: &mut Endpoint<Simulated>) {
        ep.barrier().unwrap();
        let (mut requests, mut buffer) = (ep.requests::<8>(), [0; LONGEST]);
        for (peer, lane) in
            (0..self.ranks).flat_map(|peer| (0..LANES).map(move |lane| (peer, lane)))
        {
            requests.post_send(Rank(peer).on(Lane(lane)), END, &()).unwrap();
        }
        for lane in (0..LANES).map(Lane) {
            let mut ends = 0;
            while ends < self.ranks {
                match requests.recv(Source::Any.on(lane), &mut buffer) {
                    Ok(got) if got.tag == END => ends += 1,
                    result => self.note(lane, result, &buffer),
                }
            }
        }
        requests.finish().unwrap();
        ep.barrier().unwrap();
    }
}

fn play(caches: Caches, cache_line: usize, seeds: u64) {
    let (mut received, mut aborts) = (0, 0);
    for seed in Sim::new(Geometry::scc(2)).seeds(seeds).map(|sim| sim.seed()) {
        let mut rng = Rng::with_seed(seed);
        let geometry = Geometry::scc(rng.usize(2..=4))
            .with_mpb_size(rng.usize(64..100) * 32)
            .with_user_lanes(LANES.into())
            .with_services(&[mpb::Service::Collectives])
            .with_max_box_depth(1 << rng.u8(..3));
        let model = Model::default();
        let sim = Sim::new(geometry).with_caches(caches).with_cache_line(cache_line);
        sim.with_garbage().with_seed(seed).run(|ep| {
            let rng = Rng::with_seed(ep.port().random(..));
            let mut player = Player { me: ep.rank(), ranks: ep.ranks() as u8, rng, model: &model };
            for _ in 0..12 {
                if player.rng.bool() { player.send(ep) } else { player.recv(ep) }
            }
            player.drain(ep);
        });
        for (key, queue) in model.into_inner() {
            let count = |fate, was_received| {
                queue.messages.iter().filter(|it| (it.1, it.2) == (fate, was_received)).count()
            };
            let context = format!("MPB_SEED={seed}, {key:?}");
            assert_eq!(count(Fate::Sent, false), 0, "lost: {context}");
            assert_eq!(count(Fate::Withdrawn, true), 0, "withdrawn, yet received: {context}");
            assert!(queue.aborts <= count(Fate::GivenUp, false), "aborted for no cause: {context}");
            (received, aborts) = (received + count(Fate::Sent, true), aborts + queue.aborts);
        }
    }
    // The programs must reach what they are meant to test.
    assert!(crate::is_one_seed() || received > 5 * seeds as usize && aborts > 0);
}

#[test]
fn on_the_caches_of_the_scc() {
    play(Caches::Scc, 32, 5000);
}

#[test]
fn on_write_back_caches() {
    play(Caches::WriteBack, 32, 5000);
}

#[test]
fn on_caches_that_tear_lines() {
    play(Caches::Torn, 32, 1000);
}

#[test]
fn on_cache_lines_of_16_bytes() {
    Caches::ALL.iter().for_each(|&caches| play(caches, 16, 300));
}
