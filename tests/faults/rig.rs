//! Ranks on real memory that run one at a time, in an order that the test decides.
//!
//! The test's own thread uses any endpoint that it holds. A call that has to wait for the test runs
//! in the [`Background`]. Time passes only when no one can run, so no timer hides a lost wake-up.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::time::Duration;
use std::{iter, thread};

use mpb::memory::{Direct, Map, Memory};
use mpb::{Channels, Endpoint, Error, Geometry, Instant, Local, Port, Rank, Wait};

/// Real time, after which a rank that neither sleeps nor returns fails the test.
const PATIENCE: Duration = Duration::from_secs(60);

pub type Ep<M = Direct<Mpbs>> = Endpoint<Local<M, Core, Channels<32>>>;

/// Each MPB is an allocation of its own, so nothing past its end belongs to another.
#[derive(Clone)]
pub struct Mpbs(Arc<[Box<[AtomicU32]>]>);

impl Mpbs {
    pub fn new(geometry: Geometry) -> Self {
        let mpb = || iter::repeat_with(AtomicU32::default).take(geometry.mpb_size() / 4).collect();
        Mpbs(iter::repeat_with(mpb).take(geometry.ranks()).collect())
    }
}

#[expect(unsafe_code)]
// SAFETY: the clones share one allocation.
unsafe impl Map for Mpbs {
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        self.0.get(rank.index()).map_or(&[], |mpb| mpb)
    }
}

#[derive(Clone, Copy, Default)]
struct Bell {
    is_rung: bool,
    /// Set while the rank sleeps in the background.
    sleep: Option<Wait>,
}

struct Turns {
    /// The rank that runs in the background; if none does, the test runs.
    running: Option<Rank>,
    bells: Vec<Bell>,
}

#[derive(Clone)]
pub struct Rig {
    pub geometry: Geometry,
    pub mpbs: Mpbs,
    turns: Arc<(Mutex<Turns>, Condvar)>,
}

impl Rig {
    pub fn new(geometry: Geometry) -> Self {
        let turns = Turns { running: None, bells: vec![Bell::default(); geometry.ranks()] };
        Rig { geometry, mpbs: Mpbs::new(geometry), turns: Arc::new((turns.into(), Condvar::new())) }
    }

    pub fn memory(&self) -> Direct<Mpbs> {
        Direct::new(self.mpbs.clone())
    }

    pub fn port(&self, rank: Rank) -> Core {
        Core { rig: self.clone(), rank, clock: Cell::new(Instant::from_nanos(0)) }
    }

    pub fn attach<M: Memory>(
        &self,
        memory: M,
        rank: Rank,
        timeout: Duration,
    ) -> Result<Ep<M>, Error> {
        Endpoint::attach(memory, Channels::new(), self.geometry, rank, self.port(rank), timeout)
    }

    /// Begins to attach, with no deadline.
    pub fn start(&self, rank: Rank) -> Background<Ep> {
        self.start_on(self.memory(), rank)
    }

    pub fn start_on<M: Memory + Send + 'static>(&self, memory: M, rank: Rank) -> Background<Ep<M>> {
        let rig = self.clone();
        self.spawn(rank, move || rig.attach(memory, rank, Duration::MAX).unwrap())
    }

    pub fn attach_all<const RANKS: usize>(&self) -> [Ep; RANKS] {
        std::array::from_fn(|rank| self.start(Rank(rank as u8))).map(Background::finish)
    }

    /// Runs `body` as `rank` until it first sleeps.
    pub fn spawn<T: Send + 'static>(
        &self,
        rank: Rank,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> Background<T> {
        let (rig, (report, outcome)) = (self.clone(), mpsc::channel());
        thread::spawn(move || {
            drop(rig.await_turn(rig.turns(), Some(rank)));
            let _ = report.send(panic::catch_unwind(AssertUnwindSafe(body)));
            rig.give_turn(&mut rig.turns(), None);
        });
        self.run(rank);
        Background { rig: self.clone(), rank, outcome }
    }

    /// Runs the background ranks for as long as any has been rung.
    pub fn run_rung(&self) {
        while let Some(rank) = self.sleeper(|bell| bell.is_rung.then_some(())) {
            self.run(rank);
        }
    }

    /// The rank asleep in the background that has the least `key`.
    fn sleeper<K: Ord>(&self, key: impl Fn(&Bell) -> Option<K>) -> Option<Rank> {
        let turns = self.turns();
        let asleep = turns.bells.iter().zip(0..).filter(|(bell, _)| bell.sleep.is_some());
        asleep.filter_map(|(bell, rank)| Some((key(bell)?, Rank(rank)))).min().map(|(_, rank)| rank)
    }

    fn run(&self, rank: Rank) {
        let mut turns = self.turns();
        self.give_turn(&mut turns, Some(rank));
        let is_running = |turns: &mut Turns| turns.running.is_some();
        let waited = self.turns.1.wait_timeout_while(turns, PATIENCE, is_running).unwrap().1;
        assert!(!waited.timed_out(), "rank {rank} neither sleeps nor returns");
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.0.lock().unwrap()
    }

    fn give_turn(&self, turns: &mut Turns, to: Option<Rank>) {
        turns.running = to;
        self.turns.1.notify_all();
    }

    fn await_turn<'r>(
        &self,
        turns: MutexGuard<'r, Turns>,
        who: Option<Rank>,
    ) -> MutexGuard<'r, Turns> {
        self.turns.1.wait_while(turns, |turns| turns.running != who).unwrap()
    }
}

/// A rank that runs only when the test lets it, or waits itself.
#[must_use]
pub struct Background<T> {
    rig: Rig,
    rank: Rank,
    outcome: mpsc::Receiver<thread::Result<T>>,
}

impl<T> Background<T> {
    /// Runs this rank alone, until it sleeps with no ring waiting for it.
    pub fn resume(&self) {
        while matches!(self.bell(), Bell { is_rung: true, sleep: Some(_) }) {
            self.rig.run(self.rank);
        }
    }

    /// Runs all the background ranks until this one returns.
    #[track_caller]
    pub fn finish(self) -> T {
        loop {
            self.rig.run_rung();
            let Some(wait) = self.bell().sleep else { break };
            let Some(earliest) = self.rig.sleeper(|bell| bell.sleep?.deadline) else {
                panic!("nothing will wake rank {} from {wait:?}", self.rank)
            };
            self.rig.run(earliest);
        }
        self.outcome.recv().unwrap().unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Stops this rank for good, where it sleeps.
    pub fn kill(self) {
        self.rig.turns().bells[self.rank.index()].sleep = None;
    }

    fn bell(&self) -> Bell {
        self.rig.turns().bells[self.rank.index()]
    }
}

/// A port that never spins. Its clock jumps to the deadline of a sleep that no ring ends.
#[derive(Clone)]
pub struct Core {
    rig: Rig,
    rank: Rank,
    clock: Cell<Instant>,
}

impl Core {
    /// What each reading adds to the clock, so that a busy rank too reaches its deadline.
    pub const TICK: Duration = Duration::from_micros(1);
}

impl Port for Core {
    fn now(&self) -> Instant {
        self.clock.replace(self.clock.get() + Self::TICK)
    }

    fn ring(&self, rank: Rank) {
        self.rig.turns().bells[rank.index()].is_rung = true;
    }

    fn sleep(&mut self, wait: &Wait) {
        let (rig, me) = (&self.rig, self.rank.index());
        if rig.turns().running.is_none() {
            rig.run_rung();
        } else {
            let mut turns = rig.turns();
            turns.bells[me].sleep = Some(*wait);
            rig.give_turn(&mut turns, None);
            rig.await_turn(turns, Some(self.rank)).bells[me].sleep = None;
        }
        if !std::mem::take(&mut rig.turns().bells[me].is_rung) {
            let never = || panic!("nothing will wake rank {me} from {wait:?}");
            self.clock.set(wait.deadline.unwrap_or_else(never).max(self.clock.get()));
        }
    }

    fn linger(&mut self, _: u32) -> bool {
        false
    }
}
