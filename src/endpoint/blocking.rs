//! The blocking and the try form of the poll.

use core::ops::ControlFlow;

use super::handle::Endpoint;
use super::poll::{Call, Failure, Next, Operation, Waiter, is_due, wait};
use crate::platform::event::Event;
use crate::protocol::{Events, Fault, Layer};
use crate::{Error, Port, Source};

/// How long a call goes on.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// Until it ends: spinning briefly, then asleep. A report of a deadlock has its name.
    Blocking(&'static str),
    /// For as long as it advances without waiting.
    Try,
}

impl<L: Layer> Endpoint<L> {
    /// Polls `operation` to its end, as one span of the timeline.
    #[inline]
    pub(crate) fn block_on<O: Operation<L>>(
        &mut self,
        name: &'static str,
        operation: O,
    ) -> Result<O::Output, Error> {
        self.begin(Event::Call(name)).0.run(Form::Blocking(name), operation)
    }

    #[inline]
    pub(crate) fn try_once<O: Operation<L>>(&mut self, operation: O) -> Result<O::Output, Error> {
        self.run(Form::Try, operation)
    }

    /// Polls `operation`, within a span that has begun if there is to be one.
    #[inline]
    pub(crate) fn run<O: Operation<L, E>, E: Failure>(
        &mut self,
        form: Form,
        operation: O,
    ) -> Result<O::Output, E> {
        self.resume(form, Waiter::default(), operation)
    }

    /// As `run`, for a wait that may have begun.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn resume<O: Operation<L, E>, E: Failure>(
        &mut self,
        form: Form,
        mut waiter: Waiter,
        mut operation: O,
    ) -> Result<O::Output, E> {
        let mut call = Call::new(self, &mut operation, &mut waiter);
        loop {
            let polled = call.poll(|ep, waiter, peer, advanced| {
                match form {
                    Form::Blocking(name) => ep.rest(waiter, name, peer, advanced),
                    Form::Try if waiter.retries(&mut ep.platform, peer, advanced) => Ok(()),
                    Form::Try => Err(Fault::WouldBlock),
                }
                .map_err(|fault| E::of_wait(fault, peer))
            });
            if let ControlFlow::Break(output) = polled? {
                return Ok(output);
            }
        }
    }

    /// Pauses or sleeps as the poll says, or fails if the call must end.
    #[inline(never)]
    fn rest(
        &mut self,
        waiter: &mut Waiter,
        name: &'static str,
        peer: Source,
        advanced: bool,
    ) -> Result<(), Fault> {
        let is_due = is_due(self.deadline, self.platform.transport().port());
        let next = waiter.next(&mut self.platform, peer, advanced, is_due);
        let events = self.platform.transport_mut();
        match next {
            Next::GiveUp => return Err(Fault::TimedOut),
            Next::Again => waiter.pause(events.port_mut()),
            Next::Sleep if self.deadline.is_none() && events.is_alone_with(peer) => {
                return Err(Fault::WaitsForItself);
            }
            Next::Sleep => {
                let wait = wait(events, name, peer, self.deadline);
                events.port_mut().sleep(&wait);
            }
        }
        Ok(())
    }
}
