//! The loops that turn steps into calls.

use super::{Endpoint, Platform};
use crate::protocol::{Progress, Step, Wire};
use crate::{Error, Port, Source, Wait};

/// Something that a call waits for.
pub(crate) trait Task<P> {
    type Output;

    fn step(&mut self, platform: &mut P) -> Step<Self::Output>;

    /// Whom it is waiting for now.
    fn peer(&self, platform: &mut P) -> Source;

    /// Called if the call fails.
    fn abandon(&mut self, platform: &mut P) {
        let _ = platform;
    }
}

/// A task that waits for one source throughout and has nothing to undo.
pub(crate) struct Polling<F>(pub Source, pub F);

impl<P, T, F: FnMut(&mut P) -> Step<T>> Task<P> for Polling<F> {
    type Output = T;

    #[inline]
    fn step(&mut self, platform: &mut P) -> Step<T> {
        self.1(platform)
    }

    fn peer(&self, _: &mut P) -> Source {
        self.0
    }
}

/// How long a call has gone without progress, and what it has done about that.
#[derive(Default)]
struct Idleness {
    polls: u32,
    is_dozing: bool,
    is_overdue: bool,
}

/// Whether a call should step again.
enum Outlook {
    Hopeful,
    TimedOut,
    WaitsForItself,
}

impl<P: Platform> Endpoint<P> {
    /// Steps `task` and all pending work until it ends: spinning briefly, then asleep.
    #[inline(always)]
    pub(crate) fn block_on<T: Task<P>>(
        &mut self,
        call: &'static str,
        mut task: T,
    ) -> Result<T::Output, Error> {
        let mut idleness = Idleness::default();
        let error = loop {
            let advanced = match task.step(&mut self.platform) {
                // An exit of its own keeps the output in registers.
                Ok(Progress::Done(output)) => {
                    self.stop_waiting(idleness.is_dozing);
                    return Ok(output);
                }
                Ok(Progress::Advanced) => true,
                Ok(Progress::Idle) => false,
                Err(error) => break error,
            };
            let advanced = advanced | (!idleness.is_overdue && self.platform.advance());
            let peer = task.peer(&mut self.platform);
            match self.between_steps(call, peer, advanced, &mut idleness) {
                Outlook::Hopeful => {}
                Outlook::TimedOut => break Error::TimedOut(peer),
                Outlook::WaitsForItself => break Error::WaitsForItself,
            }
        };
        task.abandon(&mut self.platform);
        self.stop_waiting(idleness.is_dozing);
        Err(error)
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn stop_waiting(&mut self, is_dozing: bool) {
        if is_dozing {
            self.wire().rouse();
        }
        self.wire().settle();
    }

    #[inline]
    fn between_steps(
        &mut self,
        call: &'static str,
        peer: Source,
        advanced: bool,
        idleness: &mut Idleness,
    ) -> Outlook {
        let deadline = self.deadline;
        let wire = self.platform.wire_mut();
        if deadline.is_some_and(|deadline| wire.port().now() >= deadline) {
            if core::mem::replace(&mut idleness.is_overdue, true) {
                return Outlook::TimedOut;
            }
            // The task has the last word: a peer may turn out to be gone, which is the better
            // error, or pending work may have brought what it waits for.
            wire.watch(peer);
            self.platform.advance();
            return Outlook::Hopeful;
        }
        if advanced {
            idleness.polls = 0;
            if core::mem::take(&mut idleness.is_dozing) {
                wire.rouse();
            }
            return Outlook::Hopeful;
        }
        if wire.settle() {
            return Outlook::Hopeful;
        }
        if !idleness.is_dozing {
            if wire.port_mut().linger(idleness.polls) {
                idleness.polls = idleness.polls.saturating_add(1);
            } else {
                idleness.is_dozing = true;
                wire.doze();
            }
        } else if !wire.watch(Source::Any) {
            if deadline.is_none() && (peer == wire.rank().into() || wire.ranks() == 1) {
                return Outlook::WaitsForItself;
            }
            let mut wait = Wait { call, peer, deadline, shared: false };
            wire.before_sleep(&mut wait);
            wire.port_mut().sleep(&wait);
        }
        Outlook::Hopeful
    }

    /// Steps `task` for as long as it advances without waiting. It must be one that ends in a
    /// bounded number of steps.
    #[inline]
    pub(crate) fn try_once<T: Task<P>>(&mut self, mut task: T) -> Result<T::Output, Error> {
        // Each of these steps but the last discards a record, of which a lane holds only so many.
        let mut steps_left = self.platform.wire().records_per_lane() + 2;
        let mut has_looked_around = false;
        let result = loop {
            match task.step(&mut self.platform) {
                Ok(Progress::Done(output)) => break Ok(output),
                Err(error) => break Err(error),
                Ok(Progress::Advanced) if steps_left > 0 => steps_left -= 1,
                Ok(_) => {
                    let peer = task.peer(&mut self.platform);
                    if core::mem::replace(&mut has_looked_around, true)
                        || !(self.platform.advance() | self.wire().watch(peer))
                    {
                        break Err(Error::WouldBlock);
                    }
                }
            }
        };
        self.wire().settle();
        result
    }
}
