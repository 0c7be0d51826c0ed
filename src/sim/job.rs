//! Setting up a simulated job, and running it.

use core::cell::{Cell, RefCell};
use core::ops::Add;
use core::time::Duration;
use std::env;
use std::rc::Rc;
use std::sync::Arc;
use std::vec::Vec;

use fastrand::Rng;

use super::caches::SharedMemory;
use super::cause::diagnose;
use super::failure::SEED_VARIABLE;
use super::fiber::Fiber;
use super::machine::{Machine, Order};
use super::model::Model;
use super::{Caches, Cause, Core, CostModel, Counts, Event, Failure, Recording, Simulated};
use crate::inspect::PostMortem;
use crate::inspect::deadlock::Diagnosis;
use crate::inspect::words::Words;
use crate::{Endpoint, Geometry, Instant, Rank};

const DEFAULT_STEP_LIMIT: u64 = 200_000_000;

/// What the ranks find when they start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Setting {
    Zeros,
    Garbage,
    Launcher,
}

/// A simulated job. Running it twice gives the same run twice.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is run"]
pub struct Sim {
    geometry: Geometry,
    caches: Caches,
    cache_line: usize,
    setting: Setting,
    events: Vec<(Duration, Event)>,
    step_limit: u64,
    seed: u64,
    model: Option<Model>,
    traced_events: Option<usize>,
}

/// A run in which nothing was detected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run<T> {
    /// What each rank's program returned; `None` for a rank that an [`Event`] ended.
    pub results: Vec<Option<T>>,
    /// What all the ranks did, attaching included.
    pub counts: Counts,
    /// The simulated time that it took.
    pub elapsed: Duration,
    /// What the ranks did, and when.
    pub trace: Recording,
}

impl Sim {
    /// A job on [`Caches::Scc`] over zeroed memory. Its seed is `MPB_SEED` from the environment, or 0.
    ///
    /// # Panics
    /// If the geometry cannot be laid out, or `MPB_SEED` is not a number.
    #[track_caller]
    pub fn new(geometry: Geometry) -> Self {
        if let Err(error) = geometry.check() {
            panic!("{error}");
        }
        Sim {
            geometry,
            caches: Caches::Scc,
            cache_line: geometry.line_size(),
            setting: Setting::Zeros,
            events: Vec::new(),
            step_limit: DEFAULT_STEP_LIMIT,
            seed: seed_to_replay().unwrap_or(0),
            model: None,
            traced_events: None,
        }
    }

    /// Sets how the caches behave.
    pub fn with_caches(self, caches: Caches) -> Self {
        Sim { caches, ..self }
    }

    /// Sets the bytes in a cache line, which are otherwise those of the geometry's line.
    /// Attaching refuses a longer one.
    ///
    /// # Panics
    /// Unless `bytes` is 16, 32, 64 or 128.
    #[track_caller]
    pub fn with_cache_line(self, bytes: usize) -> Self {
        assert!(
            matches!(bytes, 16 | 32 | 64 | 128),
            "a cache line has 16, 32, 64 or 128 bytes, not {bytes}"
        );
        Sim { cache_line: bytes, ..self }
    }

    /// Starts with random bytes in the MPBs, and no launcher.
    pub fn with_garbage(self) -> Self {
        Sim { setting: Setting::Garbage, ..self }
    }

    /// Acts as `mpbrun` does: the MPBs start as zeros, and a rank is marked when its program returns.
    pub fn with_launcher(self) -> Self {
        Sim { setting: Setting::Launcher, ..self }
    }

    /// Has `event` strike at `time` from the start. Events with one time strike in the order given.
    pub fn with_event(mut self, time: Duration, event: Event) -> Self {
        self.events.push((time, event));
        self
    }

    /// Sets the [steps](super::STEP) after which a run fails as a livelock. The default is 200 million.
    pub fn with_step_limit(self, step_limit: u64) -> Self {
        Sim { step_limit, ..self }
    }

    /// Gives each rank a clock of its own, which `model` advances for each access, so that the ranks
    /// run in parallel. Their computation is free unless they [`pause`](Core::pause) for it. The seed
    /// has them start up to a microsecond apart.
    ///
    /// ```
    /// use core::time::Duration;
    /// use mpb::Geometry;
    /// use mpb::sim::{SccMesh, Sim};
    ///
    /// let sim = Sim::new(Geometry::scc(8)).with_model(SccMesh);
    /// let run = sim.run(|ep| ep.port().pause(Duration::from_secs(1)));
    /// assert_eq!(run.elapsed.as_secs(), 1);
    /// ```
    pub fn with_model(self, model: impl CostModel) -> Self {
        Sim { model: Some(Model(Arc::new(model))), ..self }
    }

    /// Has each rank keep its statistics and its latest `events`, rounded up to a power of two, for
    /// [`Run::trace`] or [`Failure::trace`]. An event takes 16 bytes. The run stays the same.
    pub fn with_trace(self, events: usize) -> Self {
        Sim { traced_events: Some(events), ..self }
    }

    /// Sets the seed.
    pub fn with_seed(self, seed: u64) -> Self {
        Sim { seed, ..self }
    }

    /// The seed, from which a test can also derive its own choices.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// This job with each of `count` seeds from its own on; or only with `MPB_SEED`, if that is set.
    pub fn seeds(self, count: u64) -> impl Iterator<Item = Sim> {
        let (first, count) = seed_to_replay().map_or((self.seed, count), |seed| (seed, 1));
        (0..count).map(move |index| self.clone().with_seed(first.wrapping_add(index)))
    }

    /// Attaches every rank, and runs `program` on each.
    ///
    /// # Panics
    /// With the [`Failure`], if there is one; and if an event names a rank or bytes that do not exist.
    #[track_caller]
    pub fn run<T>(&self, program: impl Fn(&mut Endpoint<Simulated>) -> T) -> Run<T> {
        match self.try_run(program) {
            Ok(run) => run,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// As [`run`](Self::run), but returns the failure.
    #[track_caller]
    pub fn try_run<T>(
        &self,
        program: impl Fn(&mut Endpoint<Simulated>) -> T,
    ) -> Result<Run<T>, Failure> {
        self.boot(|core| {
            let mut result = None;
            self.attached(core, &mut |endpoint| result = Some(program(endpoint)));
            result.expect("it has run")
        })
    }

    fn attached(&self, core: &Core, program: &mut dyn FnMut(&mut Endpoint<Simulated>)) {
        match core.attach(self.geometry, Duration::MAX) {
            Ok(mut endpoint) => program(&mut endpoint),
            Err(error) => panic!("cannot attach: {error}"),
        }
    }

    /// As [`try_run`](Self::try_run), for a program that [attaches](Core::attach) by itself, if at all.
    #[track_caller]
    pub fn boot<T>(&self, program: impl Fn(&Core) -> T) -> Result<Run<T>, Failure> {
        let results = Vec::from_iter(Rank::all(self.geometry.ranks()).map(|_| Cell::new(None)));
        let Run { counts, elapsed, trace, .. } = self.simulate(&|core| {
            let result = &results[core.rank.index()];
            // Only the latest incarnation counts.
            result.set(None);
            result.set(Some(program(core)));
        })?;
        let results = results.into_iter().map(Cell::into_inner).collect();
        Ok(Run { results, counts, elapsed, trace })
    }

    /// Not generic, so that each test does not compile the simulator anew.
    #[track_caller]
    fn simulate(&self, program: &dyn Fn(&Core)) -> Result<Run<()>, Failure> {
        let machine = Rc::new(RefCell::new(self.machine()));
        let ranks = Rank::all(self.geometry.ranks());
        let trace = self
            .traced_events
            .map(|events| Recording::new(ranks.len(), events))
            .unwrap_or_default();
        let fibers = ranks.clone().map(|rank| {
            let core = Core::new(machine.clone(), rank, trace.clone());
            Fiber::new(move || core.serve(program))
        });
        let mut fibers: Vec<_> = fibers.collect();

        let next_turn = || machine.borrow_mut().next_turn();
        while let Some(rank) = next_turn() {
            fibers[rank.index()].resume();
        }
        let (end, diagnosis) = (machine.borrow().end(), Self::diagnose(&machine.borrow()));
        machine.borrow_mut().now = end;
        for (rank, mut fiber) in ranks.zip(fibers) {
            machine.borrow_mut().stop(rank, Some(Order::Halt));
            while !fiber.has_returned() {
                fiber.resume();
            }
        }

        let mut machine = machine.borrow_mut();
        match machine.failure.take() {
            Some(cause) => Err(Failure { trace, diagnosis, ..self.failure(cause) }),
            None => Ok(Run {
                results: Vec::new(),
                counts: machine.memory.counts.iter().copied().fold(Counts::default(), Add::add),
                elapsed: machine.now.since(Instant::from_nanos(0)),
                trace,
            }),
        }
    }

    pub(super) fn failure(&self, cause: Cause) -> Failure {
        let (seed, setting) = (self.seed, (self.geometry, self.caches).into());
        Failure { cause, seed, trace: Recording::default(), setting, diagnosis: None }
    }

    fn diagnose(Machine { failure, geometry, memory, .. }: &Machine) -> Option<Diagnosis> {
        let Some(Cause::Deadlock(waits)) = failure else { return None };
        let words = Words { geometry: *geometry, read: |at| memory.peek(at) };
        Some(diagnose(waits).with_unread(&PostMortem::new(words, *geometry).ok()?))
    }

    #[track_caller]
    pub(super) fn machine(&self) -> Machine {
        let Sim { geometry, caches, cache_line, setting, step_limit, seed, .. } = *self;
        let mut rng = Rng::with_seed(seed);
        let is_garbage = setting == Setting::Garbage;
        let memory = SharedMemory::new(geometry, caches, cache_line, is_garbage, rng.fork());
        let mut machine =
            Machine::new(geometry, setting == Setting::Launcher, memory, step_limit, rng);
        self.model.iter().for_each(|model| machine.set_model(model.clone()));
        for (time, event) in &self.events {
            machine.schedule(*time, event.clone());
        }
        machine
    }
}

fn seed_to_replay() -> Option<u64> {
    let text = env::var_os(SEED_VARIABLE)?;
    let seed = text.to_str().and_then(|text| text.parse().ok());
    Some(seed.unwrap_or_else(|| panic!("{SEED_VARIABLE} must be a whole number, not {text:?}")))
}
