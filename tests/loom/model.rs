//! MPBs and doorbells made of loom's primitives, under the shipped protocol.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{self, AcqRel, Relaxed};
use std::time::Duration;

use loom::cell::Cell;
use loom::sync::atomic::{self, AtomicU32};
use loom::sync::{Condvar, Mutex};
use loom::thread::spawn;
use mpb::memory::{Address, CacheLine, Memory};
use mpb::{Channels, Endpoint, Error, Geometry, Instant, Interruptible, Local, Port, Rank, Wait};

const LINE: usize = 32;
const WORD: usize = 4;

/// The signal in a ready flag that lets the sender skip its fence.
const BUSY: u32 = 1 << 1;

pub type Ep = Endpoint<Local<Chip, Core, Channels<3>>>;

/// What a model has for an asymmetric fence. The last two are broken, to show that it matters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fences {
    Symmetric,
    Asymmetric,
    /// The heavy fence orders nothing, but has a sleep end once the sender's stores are visible.
    TimedSleep,
    WithoutHeavyFence,
    WithoutWithdrawal,
}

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

/// A doorbell that latches for each clone of a port, and never wakes a sleeper without cause.
#[derive(Default)]
struct Bell {
    rings: Mutex<Rings>,
    sleepers: Condvar,
}

#[derive(Default)]
struct Rings {
    count: u32,
    /// So many came while the scenario was being set up, and wake no one.
    forgotten: u32,
    are_over: bool,
    /// Whether a timer ends the next sleep that no ring does.
    has_timer: bool,
}

struct Shared {
    geometry: Geometry,
    words: Vec<Word>,
    bells: Vec<Bell>,
    fences: Fences,
    /// For each rank, what its light fences and everyone's heavy ones synchronise on.
    fence_words: Vec<AtomicU32>,
    /// The ready flag that has said *busy*.
    busy_flag: std::cell::Cell<Option<Address>>,
    /// Whether copies may race, and so are relaxed accesses to whole words.
    may_race: std::cell::Cell<bool>,
    lost_wake_ups: Arc<AtomicUsize>,
}

/// Loom's threads are coroutines on one real thread, so they can share an `Rc`.
#[derive(Clone)]
pub struct Chip(Rc<Shared>);

impl Chip {
    fn new(geometry: Geometry, fences: Fences, lost_wake_ups: Arc<AtomicUsize>) -> Self {
        let word = |_| Word { flag: AtomicU32::new(0), bytes: Cell::new([0; WORD]) };
        let words = (0..geometry.bytes() / WORD).map(word).collect();
        let bells = (0..geometry.ranks()).map(|_| Bell::default()).collect();
        let fence_words = (0..geometry.ranks()).map(|_| AtomicU32::new(0)).collect();
        let busy_flag = None.into();
        Chip(Rc::new(Shared {
            geometry,
            words,
            bells,
            fences,
            fence_words,
            busy_flag,
            may_race: false.into(),
            lost_wake_ups,
        }))
    }

    pub fn attach(&self, rank: Rank) -> Result<Ep, Error> {
        let (geometry, port) = (self.0.geometry, self.port(rank));
        Endpoint::attach(self.clone(), Channels::new(), geometry, rank, port, Duration::MAX)
    }

    /// Attaches on one schedule only, which leaves the whole search to what follows.
    pub fn attach_all<const RANKS: usize>(&self) -> [Ep; RANKS] {
        // Loom has few threads to give, so this one is rank 0.
        self.set_up(|| {
            let others: [_; RANKS] = std::array::from_fn(|rank| {
                let chip = self.clone();
                (rank > 0).then(|| spawn(move || chip.attach(Rank(rank as u8))))
            });
            others.map(|other| match other {
                Some(other) => other.join().unwrap().unwrap(),
                None => self.attach(Rank(0)).unwrap(),
            })
        })
    }

    /// Runs `prelude` on one schedule only. Its rings cannot make up for a later one that is lost.
    pub fn set_up<T>(&self, prelude: impl FnOnce() -> T) -> T {
        loom::stop_exploring();
        let result = prelude();
        for bell in &self.0.bells {
            let mut rings = bell.rings.lock().unwrap();
            rings.forgotten = rings.count;
        }
        loom::explore();
        result
    }

    /// Says that `rank` will not be rung again. A sleep that no ring ends then counts as a lost
    /// wake-up and returns, where it would be a deadlock, which loom cannot go on from.
    pub fn stop_ringing(&self, rank: Rank) {
        let bell = &self.0.bells[rank.index()];
        bell.rings.lock().unwrap().are_over = true;
        bell.sleepers.notify_all();
    }

    pub fn allow_races(&self) {
        self.0.may_race.set(true);
    }

    pub fn has_been_busy(&self) -> bool {
        self.0.busy_flag.get().is_some()
    }

    pub fn port(&self, rank: Rank) -> Core {
        Core { chip: self.clone(), rank, rings_seen: 0 }
    }

    /// The flag lines follow the header. Only a lock or a later incarnation sets this bit too.
    fn says_busy(&self, at: Address, value: u32) -> bool {
        (1..=self.0.geometry.ranks()).contains(&(at.offset as usize / LINE)) && value & BUSY != 0
    }

    fn word(&self, rank: Rank, offset: usize) -> &Word {
        assert!(offset < self.mpb_len(rank));
        &self.0.words[(rank.index() * self.mpb_len(rank) + offset) / WORD]
    }
}

impl Memory for Chip {
    type Location = Address;

    #[expect(unsafe_code)]
    unsafe fn mpb(&self, rank: Rank) -> Address {
        Address { rank, offset: 0 }
    }

    fn mpb_len(&self, _: Rank) -> usize {
        self.0.geometry.mpb_size()
    }

    fn is_supervised(&self) -> bool {
        true
    }

    /// So that a dropped endpoint rings no one, which could make up for a lost wake-up.
    fn exit(&self, _: Rank) -> Option<mpb::Exit> {
        None
    }

    fn cache_line(&self) -> CacheLine {
        CacheLine::Coherent
    }

    fn load(&self, at: Address, order: Ordering) -> u32 {
        self.word(at.rank, at.offset as usize).flag.load(order)
    }

    fn store(&self, at: Address, mut value: u32, order: Ordering) {
        if self.says_busy(at, value) {
            self.0.busy_flag.set(Some(at));
        } else if self.0.fences == Fences::WithoutWithdrawal && self.0.busy_flag.get() == Some(at) {
            value |= BUSY;
        }
        self.word(at.rank, at.offset as usize).flag.store(value, order);
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        if self.0.may_race.get() {
            return into.copy_from_slice(&self.load(at, Relaxed).to_ne_bytes());
        }
        for (offset, byte) in (at.offset as usize..).zip(into) {
            *byte = self.word(at.rank, offset).bytes.get()[offset % WORD];
        }
    }

    fn write(&self, at: Address, bytes: &[u8]) {
        if self.0.may_race.get() {
            return self.store(at, u32::from_ne_bytes(bytes.try_into().unwrap()), Relaxed);
        }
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
}

/// Sleeps as soon as it is idle, and has no timer: a lost wake-up is a deadlock.
#[derive(Clone)]
pub struct Core {
    chip: Chip,
    rank: Rank,
    rings_seen: u32,
}

impl Port for Core {
    fn now(&self) -> Instant {
        unreachable!("no call has a deadline")
    }

    fn ring(&self, rank: Rank) {
        let bell = &self.chip.0.bells[rank.index()];
        bell.rings.lock().unwrap().count += 1;
        bell.sleepers.notify_all();
    }

    fn sleep(&mut self, _: &Wait) {
        let bell = &self.chip.0.bells[self.rank.index()];
        let mut rings = bell.rings.lock().unwrap();
        while rings.count == self.rings_seen.max(rings.forgotten) {
            if rings.are_over {
                if !std::mem::take(&mut rings.has_timer) {
                    self.chip.0.lost_wake_ups.fetch_add(1, Relaxed);
                }
                break;
            }
            rings = bell.sleepers.wait(rings).unwrap();
        }
        self.rings_seen = rings.count;
    }

    fn linger(&mut self, _: u32) -> bool {
        false
    }

    /// Either it comes before a heavy fence, which then sees all before it, or the other way round.
    /// Two light fences of different ranks order nothing.
    fn light_fence(&self) -> bool {
        let has_one = self.chip.0.fences != Fences::Symmetric;
        if has_one {
            self.chip.0.fence_words[self.rank.index()].fetch_add(1, AcqRel);
        }
        has_one
    }

    fn heavy_fence(&self) {
        let Shared { fences, bells, fence_words, .. } = &*self.chip.0;
        match fences {
            Fences::WithoutHeavyFence => {}
            Fences::TimedSleep => bells[self.rank.index()].rings.lock().unwrap().has_timer = true,
            _ => fence_words.iter().for_each(|word| _ = word.fetch_add(1, AcqRel)),
        }
    }
}

// SAFETY: loom's threads are coroutines on one real thread.
#[expect(unsafe_code)]
unsafe impl Send for Chip {}
// SAFETY: as above.
#[expect(unsafe_code)]
unsafe impl Sync for Chip {}

/// A rank takes its interrupts between its calls, and so is as good as masked inside them.
#[expect(unsafe_code)]
// SAFETY: each rank has one thread.
unsafe impl Interruptible for Core {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        section()
    }

    fn with_handler<R>(&self, _: &(dyn Fn() + Sync), _: impl FnOnce() -> R) -> R {
        unreachable!("a scenario serves by itself, after a sleep")
    }

    fn may_sleep(&self) -> bool {
        true
    }
}

/// Runs `scenario` on every schedule with at most `preemptions`, or `LOOM_MAX_PREEMPTIONS` if that
/// is set, and with every value that the memory model lets each load return.
pub fn check(geometry: Geometry, preemptions: usize, scenario: fn(Chip)) {
    assert_eq!(count_lost_wake_ups(geometry, Fences::Symmetric, preemptions, scenario), 0);
}

/// As `check`, for a scenario that calls [`Chip::stop_ringing`].
pub fn count_lost_wake_ups(
    geometry: Geometry,
    fences: Fences,
    preemptions: usize,
    scenario: fn(Chip),
) -> usize {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    let lost = Arc::new(AtomicUsize::new(0));
    let count = lost.clone();
    builder.check(move || scenario(Chip::new(geometry, fences, count.clone())));
    lost.load(Relaxed)
}
