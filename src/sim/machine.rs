//! The clock, the doorbells, and the choice of which rank runs next.

use core::mem;
use core::task::Waker;
use core::time::Duration;
use std::collections::VecDeque;
use std::rc::Rc;
use std::vec::Vec;

use fastrand::Rng;

use super::caches::SharedMemory;
use super::model::Model;
use super::{Access, Cause, Event};
use crate::platform::handlers::Handlers;
use crate::{Exit, Geometry, Instant, Rank, Wait};

/// The simulated time that one step takes: an access to a line, a doorbell or a look at the clock.
/// The ranks share one clock, and take their steps one after another, unless there is a
/// [model](super::Sim::with_model).
pub const STEP: Duration = Duration::from_nanos(100);

/// Under a model: the least that a step takes, so that time passes whatever the prices;
const LEAST_STEP: Duration = Duration::from_nanos(1);
/// how far apart the seed may have the cores start;
const SKEW_NANOS: u64 = 1000;
/// and the idle polls before a sleep, which outlast a barrier of the whole SCC.
const PATIENCE: u32 = 256;

pub(super) const NEVER: Instant = Instant::from_nanos(u64::MAX);

/// What a core does next, once it is not in its program.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Start,
    Mark(Exit),
    Halt,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    /// Between programs.
    Idle,
    /// Telling the others that its program has ended, which nothing interrupts.
    Marking,
    Running,
    Asleep(Wait),
    /// Unwinding out of its program. What it does meanwhile has no effect.
    Dying,
}

pub(super) struct CoreState {
    pub activity: Activity,
    pub orders: VecDeque<Order>,
    /// How many times its program has started.
    pub starts: u32,
    pub rings: u64,
    /// The count of rings at which its sleep began.
    pub rings_seen: u64,
    pub wakers: Vec<Waker>,
    /// When the wakers are woken even with no ring.
    pub alarm: Instant,
    pub handlers: Rc<Handlers>,
    /// The count of rings when its handlers last began to run.
    pub rings_handled: u64,
    pub is_masked: bool,
    pub outer_call: Option<&'static str>,
    /// How many idle polls it makes before it sleeps.
    pub patience: u32,
    /// Under a model, this is its own clock between its turns.
    stalled_until: Instant,
    /// Its share of the turns.
    weight: u32,
}

impl CoreState {
    pub fn has_pending_interrupt(&self) -> bool {
        self.rings != self.rings_handled && !self.handlers.is_empty()
    }

    /// When it can next run, unless another rank or an event brings that forward.
    fn ready_at(&self) -> Instant {
        let wake_at = match self.activity {
            Activity::Idle if self.orders.is_empty() => NEVER,
            Activity::Asleep(wait) if self.rings == self.rings_seen => {
                wait.deadline.unwrap_or(NEVER).min(self.alarm)
            }
            _ => self.stalled_until,
        };
        wake_at.max(self.stalled_until)
    }
}

pub(super) struct Machine {
    /// The rank whose turn it is.
    pub running: Rank,
    pub geometry: Geometry,
    pub is_supervised: bool,
    pub memory: SharedMemory,
    pub cores: Vec<CoreState>,
    /// Under a model, the clock of the rank whose turn it is.
    pub now: Instant,
    pub failure: Option<Cause>,
    pub rng: Rng,
    /// Earliest first.
    events: VecDeque<(Instant, Event)>,
    steps: u64,
    step_limit: u64,
    longest_turn: u32,
    steps_left_in_turn: u32,
    model: Option<Model>,
    /// Under a model, when the next other rank is to run.
    turn_ends: Instant,
}

impl Machine {
    pub fn new(
        geometry: Geometry,
        is_supervised: bool,
        memory: SharedMemory,
        step_limit: u64,
        mut rng: Rng,
    ) -> Self {
        let now = Instant::from_nanos(0);
        let core = |_| CoreState {
            activity: Activity::Idle,
            orders: [Order::Start].into(),
            starts: 0,
            rings: 0,
            rings_seen: 0,
            wakers: Vec::new(),
            alarm: NEVER,
            handlers: Rc::default(),
            rings_handled: 0,
            is_masked: false,
            outer_call: None,
            patience: rng.u32(0..3),
            stalled_until: now,
            weight: 1,
        };
        let cores = (0..geometry.ranks()).map(core).collect();
        let mut machine = Machine {
            running: Rank(0),
            geometry,
            is_supervised,
            memory,
            cores,
            now,
            failure: None,
            rng,
            events: VecDeque::new(),
            steps: 0,
            step_limit,
            longest_turn: 1,
            steps_left_in_turn: 0,
            model: None,
            turn_ends: now,
        };
        machine.change_pace();
        machine
    }

    /// Some races need ranks in lockstep, and others need one that is far ahead.
    fn change_pace(&mut self) {
        self.longest_turn = 2 << (2 * self.rng.u32(0..5));
        for core in &mut self.cores {
            core.weight = 1 << (2 * self.rng.u32(0..3));
        }
    }

    /// Gives each core a clock of its own. The one that is furthest behind runs next, so accesses
    /// still happen in the order of their times.
    pub fn set_model(&mut self, model: Model) {
        (self.model, self.memory.unpaid) = (Some(model), Some(Vec::new()));
        for core in &mut self.cores {
            (core.patience, core.stalled_until) =
                (PATIENCE, Instant::from_nanos(self.rng.u64(..SKEW_NANOS)));
        }
    }

    /// Lets a step's time pass, and says whether that ends the turn.
    pub fn step(&mut self) -> bool {
        self.steps += 1;
        let is_over = if self.model.is_some() {
            self.now = self.now + LEAST_STEP;
            self.now > self.turn_ends || self.steps >= self.step_limit
        } else {
            self.now = self.now + STEP;
            self.steps_left_in_turn = self.steps_left_in_turn.saturating_sub(1);
            self.steps_left_in_turn == 0
        };
        is_over || self.next_event_at() <= self.now
    }

    /// Under a model, has `rank` pay for an `access` that it has just made, and for the lines that
    /// have moved.
    #[inline]
    pub fn charge(&mut self, rank: Rank, access: Access) {
        if let (Some(Model(model)), Some(unpaid)) = (&self.model, &mut self.memory.unpaid) {
            let cost: Duration =
                unpaid.drain(..).chain([access]).map(|it| model.cost(rank, it)).sum();
            self.now = self.now + cost.saturating_sub(LEAST_STEP);
        }
    }

    /// Returns the wakers of `rank`, for the caller to wake.
    pub fn ring(&mut self, rank: Rank) -> Vec<Waker> {
        let Some(core) = self.cores.get_mut(rank.index()) else { return Vec::new() };
        let wakes = matches!(core.activity, Activity::Asleep(_)) && core.rings == core.rings_seen;
        core.rings += 1;
        if self.model.is_some() && wakes {
            core.stalled_until = core.stalled_until.max(self.now);
            self.turn_ends = self.turn_ends.min(core.stalled_until);
        }
        mem::take(&mut core.wakers)
    }

    /// The time at which the last core stopped.
    pub fn end(&self) -> Instant {
        let clocks = self.cores.iter().map(|core| core.stalled_until);
        clocks.filter(|&it| self.model.is_some() && it != NEVER).fold(self.now, Instant::max)
    }

    /// The rank whose turn it is; `None` once the run is over.
    pub fn next_turn(&mut self) -> Option<Rank> {
        let rank = if self.model.is_some() { self.earliest_rank() } else { self.random_rank() };
        match rank {
            None if self.failure.is_none() => self.check_for_deadlock(),
            Some(rank) if self.steps >= self.step_limit => {
                self.fail(Cause::Livelock { rank, steps: self.step_limit });
            }
            _ => {}
        }
        self.running = rank.filter(|_| self.failure.is_none())?;
        rank
    }

    fn earliest_rank(&mut self) -> Option<Rank> {
        let clock = &mut self.cores[self.running.index()].stalled_until;
        *clock = self.now.max(*clock);
        while self.failure.is_none() {
            let (mut first, mut second) = ((NEVER, Rank(0)), NEVER);
            for turn in self.cores.iter().map(CoreState::ready_at).zip(Rank::all(self.cores.len()))
            {
                (first, second) = (first.min(turn), second.min(first.max(turn).0));
            }
            let Some((at, event)) =
                self.events.pop_front_if(|(at, _)| *at <= first.0 && *at != NEVER)
            else {
                return (first.0 != NEVER).then(|| {
                    (self.now, self.turn_ends) = (first.0, second);
                    first.1
                });
            };
            self.now = at;
            self.strike(event);
        }
        None
    }

    fn random_rank(&mut self) -> Option<Rank> {
        while self.failure.is_none() {
            while let Some((_, event)) = self.events.pop_front_if(|(at, _)| *at <= self.now) {
                self.strike(event);
            }
            if let Some(rank) = self.draw_ready_rank() {
                self.steps_left_in_turn = self.rng.u32(1..=self.longest_turn);
                if self.rng.u32(..64) == 0 {
                    self.change_pace();
                }
                return Some(rank);
            }
            let ready_at = self.cores.iter().map(CoreState::ready_at);
            match ready_at.fold(self.next_event_at(), Instant::min) {
                NEVER => break,
                next => self.now = next,
            }
        }
        None
    }

    fn draw_ready_rank(&mut self) -> Option<Rank> {
        let now = self.now;
        let weight = |core: &CoreState| if core.ready_at() <= now { core.weight } else { 0 };
        let mut ticket = self.rng.choice(0..self.cores.iter().map(weight).sum())?;
        let holds_ticket =
            |core| ticket.checked_sub(weight(core)).map(|rest| ticket = rest).is_none();
        self.cores.iter().position(holds_ticket).map(|index| Rank(index as u8))
    }

    fn check_for_deadlock(&mut self) {
        let cores = Rank::all(self.cores.len()).zip(&self.cores);
        let waits = cores.filter_map(|(rank, core)| match core.activity {
            Activity::Asleep(wait) if core.stalled_until != NEVER => Some((rank, wait)),
            _ => None,
        });
        let waits: Vec<_> = waits.collect();
        if !waits.is_empty() {
            self.fail(Cause::Deadlock(waits));
        }
    }

    pub fn fail(&mut self, cause: Cause) {
        self.failure.get_or_insert(cause);
    }

    fn next_event_at(&self) -> Instant {
        self.events.front().map_or(NEVER, |(at, _)| *at)
    }

    /// # Panics
    /// If the event names a rank or bytes that do not exist.
    #[track_caller]
    pub fn schedule(&mut self, delay: Duration, event: Event) {
        let exists = match event {
            Event::Crash(rank)
            | Event::Kill(rank)
            | Event::Restart(rank)
            | Event::Stall(rank, _) => rank.index() < self.cores.len(),
            Event::Overwrite(at, ref bytes) => self.memory.contains(at, bytes.len()),
            Event::Scribble => true,
        };
        assert!(exists, "{event:?} is outside a job of {:?}", self.geometry);
        let at = self.now + delay;
        self.events.insert(self.events.partition_point(|(other, _)| *other <= at), (at, event));
    }

    fn strike(&mut self, event: Event) {
        match event {
            Event::Crash(rank) => self.stop(rank, None),
            Event::Kill(rank) => self.stop(rank, Some(Order::Mark(Exit::Failed))),
            Event::Restart(rank) => self.stop(rank, Some(Order::Start)),
            Event::Stall(rank, time) => self.cores[rank.index()].stalled_until = self.now + time,
            Event::Overwrite(at, bytes) => self.memory.overwrite(at, &bytes),
            Event::Scribble => self.memory.scribble(),
        }
    }

    /// Ends the program of `rank`, if it is in one or about to start one.
    pub fn stop(&mut self, rank: Rank, then: Option<Order>) {
        let core = &mut self.cores[rank.index()];
        core.orders.retain(|order| !matches!(order, Order::Start));
        core.orders.extend(then);
        core.stalled_until = self.now;
        if matches!(core.activity, Activity::Running | Activity::Asleep(_)) {
            core.activity = Activity::Dying;
        }
    }
}
