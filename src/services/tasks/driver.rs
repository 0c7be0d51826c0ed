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
    /// Whether a task had been woken and had not come, as of the latest step.
    has_woken: bool,
}

impl<'d, 's, P: Deliverable, const RANKS: usize> Driver<'d, 's, P, RANKS> {
    pub fn new(
        shared: &'d Shared<'s, P, RANKS>,
        is_future: bool,
        deadline: Option<Instant>,
    ) -> Endpoint<Self> {
        let port = shared.0.port().clone();
        let (may_be_asleep, has_woken) = (false, false);
        let platform =
            Driver { shared, port, is_future, may_be_asleep, steps: 0, alarm: None, has_woken };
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
            let has_moved = lane.advance(&driver.port) > 0;
            let waiters = &mut lane.mux.waiters;
            if waiters.earliest().is_some()
                && (driver.may_be_asleep || driver.steps.is_multiple_of(STEPS_PER_LOOK))
            {
                waiters.expire(driver.port.now());
            }
            if driver.steps.is_multiple_of(STEPS_PER_PASS) && waiters.has_woken() {
                waiters.pass_over(driver.port.now());
            }
            (driver.alarm, driver.has_woken) = (waiters.earliest(), waiters.has_woken());
            let has_advanced = has_moved || waiters.has_due();
            Ok(if self.0(lane) { Progress::Done(()) } else { Progress::advanced_if(has_advanced) })
        })?
    }

    #[inline]
    fn peer(&self, _: &mut Driver<'_, 's, P, RANKS>) -> Source {
        Source::Any
    }
}

impl<P: Deliverable, const RANKS: usize> Events for Driver<'_, '_, P, RANKS> {
    type Port = PortOf<P>;

    #[inline]
    fn port(&self) -> &Self::Port {
        &self.port
    }

    #[inline]
    fn port_mut(&mut self) -> &mut Self::Port {
        &mut self.port
    }

    /// Waking also runs when going to sleep has unwound before it could count this sleeper.
    fn set_asleep(&mut self, is_asleep: bool) {
        _ = self.shared.0.try_with(|lane| {
            if core::mem::replace(&mut self.may_be_asleep, is_asleep) != is_asleep {
                lane.state.set_asleep(is_asleep);
            }
        });
    }

    fn before_sleep(&mut self, wait: &mut Wait) {
        wait.shared = true;
        if self.has_woken {
            _ = self.shared.with(true, |lane, _| lane.mux.waiters.pass_over(self.port.now()));
            // A sleep that is over at once lets the other tasks run before the next pass.
            *wait = wait.ending_by(Instant::from_nanos(0));
        } else if let Some(alarm) =
            self.alarm.filter(|&alarm| !(self.is_future && self.port.wake_at(alarm)))
        {
            *wait = wait.ending_by(alarm);
        }
    }
}
