//! The blocking and the try form of the poll.

use core::ops::ControlFlow;

use super::handle::Endpoint;
use super::poll::{Call, Limit, Next, Operation, Waiter, wait};
use crate::protocol::{Events, Layer};
use crate::trace::Event;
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
    pub(crate) fn run<O: Operation<L>>(
        &mut self,
        form: Form,
        mut operation: O,
    ) -> Result<O::Output, Error> {
        let waiter = &mut Waiter::default();
        let mut call = Call::new(self, &mut operation, waiter);
        loop {
            let polled = call.poll(|ep, waiter, peer, advanced| {
                match (ep.rest(waiter, form, peer, advanced), form) {
                    (Next::Again, _) => Ok(()),
                    (Next::Sleep, _) => Err(Error::WaitsForItself),
                    (Next::GiveUp, Form::Try) => Err(Error::WouldBlock),
                    (Next::GiveUp, Form::Blocking(_)) => Err(Error::TimedOut(peer)),
                }
            });
            if let ControlFlow::Break(output) = polled? {
                return Ok(output);
            }
        }
    }

    /// Pauses or sleeps as the poll says. It answers `Sleep` only if nothing could end one.
    #[inline]
    fn rest(&mut self, waiter: &mut Waiter, form: Form, peer: Source, advanced: bool) -> Next {
        let Form::Blocking(name) = form else {
            return waiter.next(&mut self.platform, peer, advanced, Limit::NotAtAll);
        };
        let next = waiter.next(&mut self.platform, peer, advanced, Limit::Deadline(self.deadline));
        let events = self.platform.transport_mut();
        match next {
            Next::Again => waiter.pause(events.port_mut()),
            Next::Sleep if self.deadline.is_some() || !events.is_alone_with(peer) => {
                let wait = wait(events, name, peer, self.deadline);
                events.port_mut().sleep(&wait);
            }
            _ => return next,
        }
        Next::Again
    }
}
