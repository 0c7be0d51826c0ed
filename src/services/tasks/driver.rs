//! Keeping a router's lane moving: an operation for the one poll, and the wait that it runs in.

use super::lane::{Lane, Shared};
use crate::endpoint::poll::Operation;
use crate::protocol::{Events, Progress, Step};
use crate::services::delivery::drain::{Deliverable, PortOf};
use crate::{Endpoint, Error, Instant, Port, Source, Wait};

/// A driver that is awake looks at the clock once in so many steps,
const STEPS_PER_LOOK: u32 = 16;
/// and passes over the tasks that it woke in vain once in so many.
const STEPS_PER_PASS: u32 = 4096;

/// What the poll waits on. Each step watches the peers, so it has no news of its own.
pub(super) struct Driver<'d, 's, P: Deliverable, const RANKS: usize> {
    shared: &'d Shared<'s, P, RANKS>,
    port: PortOf<P>,
    is_future: bool,
    may_be_asleep: bool,
    steps: u32,
    /// The earliest deadline of a task, as of the latest step.
    alarm: Option<Instant>,
}

impl<'d, 's, P: Deliverable, const RANKS: usize> Driver<'d, 's, P, RANKS> {
    pub fn new(
        shared: &'d Shared<'s, P, RANKS>,
        is_future: bool,
        deadline: Option<Instant>,
    ) -> Endpoint<Self> {
        let port = shared.0.port().clone();
        let platform =
            Driver { shared, port, is_future, may_be_asleep: false, steps: 0, alarm: None };
        Endpoint { platform, deadline }
    }
}

/// Drives until its closure is satisfied.
pub(super) struct Until<F>(pub F);

impl<'s, P: Deliverable, const RANKS: usize, F> Operation<Driver<'_, 's, P, RANKS>> for Until<F>
where
    F: FnMut(&mut Lane<'s, P, RANKS>) -> bool,
{
    type Output = ();

    #[inline]
    fn step(&mut self, driver: &mut Driver<'_, 's, P, RANKS>) -> Step<()> {
        driver.steps = driver.steps.wrapping_add(1);
        driver.shared.with(driver.may_be_asleep, |lane, is_attached| {
            if !is_attached {
                return Err(Error::Detached);
            }
            let has_moved = lane.advance(&driver.port);
            let waiters = &mut lane.mux.waiters;
            if waiters.earliest().is_some()
                && (driver.may_be_asleep || driver.steps.is_multiple_of(STEPS_PER_LOOK))
            {
                waiters.expire(driver.port.now());
            }
            if driver.may_be_asleep || driver.steps.is_multiple_of(STEPS_PER_PASS) {
                waiters.pass_over_woken();
            }
            driver.alarm = waiters.earliest();
            let has_advanced = has_moved || waiters.has_due();
            Ok(if self.0(lane) { Progress::Done(()) } else { Progress::advanced_if(has_advanced) })
        })
    }

    #[inline(always)]
    fn peer(&self, _: &mut Driver<'_, 's, P, RANKS>) -> Source {
        Source::Any
    }
}

impl<P: Deliverable, const RANKS: usize> Events for Driver<'_, '_, P, RANKS> {
    type Port = PortOf<P>;

    #[inline(always)]
    fn port(&self) -> &Self::Port {
        &self.port
    }

    #[inline(always)]
    fn port_mut(&mut self) -> &mut Self::Port {
        &mut self.port
    }

    #[inline(always)]
    fn watch(&mut self, _: Source) -> bool {
        false
    }

    #[inline(always)]
    fn check_liveness(&mut self) -> bool {
        false
    }

    /// The next step unmutes the lane, and then looks once more.
    fn enable_notifications(&mut self) {
        self.may_be_asleep = true;
        self.shared.0.with(|lane| lane.state.sleepers += 1);
    }

    fn disable_notifications(&mut self) {
        self.may_be_asleep = false;
        self.shared.0.with(|lane| {
            lane.state.sleepers -= 1;
            lane.state.mute_if_unwanted();
        });
    }

    fn before_sleep(&mut self, wait: &mut Wait) {
        wait.shared = true;
        if let Some(alarm) =
            self.alarm.filter(|&alarm| !(self.is_future && self.port.wake_at(alarm)))
        {
            *wait = wait.ending_by(alarm);
        }
    }

    #[inline(always)]
    fn is_alone_with(&self, _: Source) -> bool {
        false
    }
}
