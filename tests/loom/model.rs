//! MPBs and doorbells made of loom's primitives, under the shipped protocol.

use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::time::Duration;

use loom::cell::Cell;
use loom::sync::atomic::{self, AtomicU32};
use loom::sync::{Condvar, Mutex};
use loom::thread::spawn;
use mpb::memory::{Address, CacheLine, Memory};
use mpb::{Channels, Endpoint, Error, Geometry, Instant, Local, Port, Rank, Wait};

const LINE: usize = 32;
const WORD: usize = 4;

pub type Ep = Endpoint<Local<Chip, Core, Channels<3>>>;

/// The least that holds boxes of `depth` lines, and two chunks of `chunk_lines`.
pub const fn geometry(ranks: usize, depth: usize, chunk_lines: usize) -> Geometry {
    let lines = 1 + ranks + ranks * depth + 2 * chunk_lines;
    let geometry = Geometry::scc(ranks).with_services(&[]).with_window_size(0);
    geometry.with_max_box_depth(depth).with_mpb_size(lines * LINE)
}

/// A word is an atomic to loads and stores, and a plain cell to copies. So loom reports as a data
/// race any copy that a flag does not order, even one that happens to read the right bytes.
struct Word {
    flag: AtomicU32,
    bytes: Cell<[u8; WORD]>,
}

/// A doorbell that latches and never wakes a sleeper without cause.
#[derive(Default)]
struct Bell {
    is_rung: Mutex<bool>,
    rings: Condvar,
}

struct Shared {
    geometry: Geometry,
    words: Vec<Word>,
    bells: Vec<Bell>,
}

/// Loom's threads are coroutines on one real thread, so they can share an `Rc`.
#[derive(Clone)]
pub struct Chip(Rc<Shared>);

impl Chip {
    fn new(geometry: Geometry) -> Self {
        let word = |_| Word { flag: AtomicU32::new(0), bytes: Cell::new([0; WORD]) };
        let words = (0..geometry.bytes() / WORD).map(word).collect();
        let bells = (0..geometry.ranks()).map(|_| Bell::default()).collect();
        Chip(Rc::new(Shared { geometry, words, bells }))
    }

    pub fn attach(&self, rank: Rank) -> Result<Ep, Error> {
        let (geometry, port) = (self.0.geometry, self.port(rank));
        Endpoint::attach(self.clone(), Channels::new(), geometry, rank, port, Duration::MAX)
    }

    /// Attaches on one schedule only, which leaves the whole search to what follows.
    pub fn attach_all<const RANKS: usize>(&self) -> [Ep; RANKS] {
        loom::stop_exploring();
        // Loom has few threads to give, so this one is rank 0.
        let others: [_; RANKS] = std::array::from_fn(|rank| {
            let chip = self.clone();
            (rank > 0).then(|| spawn(move || chip.attach(Rank(rank as u8))))
        });
        let endpoints = others.map(|other| match other {
            Some(other) => other.join().unwrap().unwrap(),
            None => self.attach(Rank(0)).unwrap(),
        });
        for bell in &self.0.bells {
            *bell.is_rung.lock().unwrap() = false;
        }
        loom::explore();
        endpoints
    }

    pub fn port(&self, rank: Rank) -> Core {
        Core { chip: self.clone(), rank }
    }

    fn word(&self, rank: Rank, offset: usize) -> &Word {
        assert!(offset < self.mpb_len(rank));
        &self.0.words[(rank.index() * self.mpb_len(rank) + offset) / WORD]
    }
}

impl Memory for Chip {
    fn mpb_len(&self, _: Rank) -> usize {
        self.0.geometry.mpb_size()
    }

    /// So that a dropped endpoint rings no one, which could make up for a lost wake-up.
    fn is_supervised(&self) -> bool {
        true
    }

    fn cache_line(&self) -> CacheLine {
        CacheLine::Coherent
    }

    fn load(&self, at: Address, order: Ordering) -> u32 {
        self.word(at.rank, at.offset as usize).flag.load(order)
    }

    fn store(&self, at: Address, value: u32, order: Ordering) {
        self.word(at.rank, at.offset as usize).flag.store(value, order);
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        for (offset, byte) in (at.offset as usize..).zip(into) {
            *byte = self.word(at.rank, offset).bytes.get()[offset % WORD];
        }
    }

    fn write(&self, at: Address, bytes: &[u8]) {
        for (offset, byte) in (at.offset as usize..).zip(bytes) {
            let word = self.word(at.rank, offset);
            let mut value = word.bytes.get();
            value[offset % WORD] = *byte;
            word.bytes.set(value);
            // The first word of a line may be polled later, and must then show these bytes.
            if offset % LINE == WORD - 1 {
                word.flag.store(u32::from_ne_bytes(value), Relaxed);
            }
        }
    }

    fn fence(&self, order: Ordering) {
        atomic::fence(order);
    }

    fn flush(&self, _: Address, _: usize) {}

    fn invalidate(&self, _: Address, _: usize) {}

    /// Spoils the word for loads and for copies, so a reader that still needs it fails.
    fn prepare_to_write(&self, at: Address) {
        let word = self.word(at.rank, at.offset as usize);
        word.flag.store(u32::MAX, Relaxed);
        word.bytes.set([u8::MAX; WORD]);
    }
}

/// Sleeps as soon as it is idle, and has no timer: a lost wake-up is a deadlock.
pub struct Core {
    chip: Chip,
    rank: Rank,
}

impl Port for Core {
    fn now(&self) -> Instant {
        unreachable!("no call has a deadline")
    }

    fn ring(&self, rank: Rank) {
        let bell = &self.chip.0.bells[rank.index()];
        *bell.is_rung.lock().unwrap() = true;
        bell.rings.notify_one();
    }

    fn sleep(&mut self, _: &Wait) {
        let bell = &self.chip.0.bells[self.rank.index()];
        let mut is_rung = bell.is_rung.lock().unwrap();
        while !std::mem::take(&mut *is_rung) {
            is_rung = bell.rings.wait(is_rung).unwrap();
        }
    }

    fn linger(&mut self, _: u32) -> bool {
        false
    }
}

/// Runs `scenario` on every schedule with at most `preemptions`, or `LOOM_MAX_PREEMPTIONS` if that
/// is set, and with every value that the memory model lets each load return.
pub fn check(geometry: Geometry, preemptions: usize, scenario: fn(Chip)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(move || scenario(Chip::new(geometry)));
}
