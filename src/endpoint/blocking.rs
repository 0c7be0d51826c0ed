//! The blocking and the try form of the poll.

use core::ops::ControlFlow;

use super::handle::Endpoint;
use super::poll::{Call, Limit, Next, Operation, Waiter, wait};
use crate::protocol::{Events, Layer};
use crate::trace::Event;
use crate::{Error, Port, Source};

/// How long a call goes on.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// Until it ends: spinning briefly, then asleep. A report of a deadlock has its name.
    Blocking(&'static str),
    /// For as long as it advances without waiting.
    Try,
}

impl<L: Layer> Endpoint<L> {
    #[inline(always)]
    pub(crate) fn block_on<O: Operation<L>>(
        &mut self,
        name: &'static str,
        operation: O,
    ) -> Result<O::Output, Error> {
        self.run(Form::Blocking(name), operation)
    }

    /// As `block_on`, for an operation that seldom ends in its first step. It makes less code.
    #[inline(always)]
    pub(crate) fn wait_for<O: Operation<L>>(
        &mut self,
        name: &'static str,
        operation: O,
    ) -> Result<O::Output, Error> {
        self.begin(Event::Call(name)).0.wait_inside(name, operation)
    }

    /// As `wait_for`, for one of several operations of a call whose span has begun.
    #[inline(always)]
    pub(crate) fn wait_inside<O: Operation<L>>(
        &mut self,
        name: &'static str,
        mut operation: O,
    ) -> Result<O::Output, Error> {
        self.poll_to_end(Form::Blocking(name), &mut operation)
    }

    #[inline(always)]
    pub(crate) fn try_once<O: Operation<L>>(&mut self, operation: O) -> Result<O::Output, Error> {
        self.run(Form::Try, operation)
    }

    #[inline(always)]
    pub(super) fn run<O: Operation<L>>(
        &mut self,
        form: Form,
        operation: O,
    ) -> Result<O::Output, Error> {
        match form {
            Form::Blocking(name) => self.begin(Event::Call(name)).0.run_inside(form, operation),
            // A loop of them would fill the trace with spans in which nothing happens.
            Form::Try => self.run_inside(form, operation),
        }
    }

    #[inline(always)]
    fn run_inside<O: Operation<L>>(
        &mut self,
        form: Form,
        mut operation: O,
    ) -> Result<O::Output, Error> {
        match self.start(&mut operation) {
            Some(result) => result,
            None => self.poll_to_end(form, &mut { operation }),
        }
    }

    /// It borrows the operation. Copying one that has just been made would stall the CPU.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    fn poll_to_end<O: Operation<L>>(
        &mut self,
        form: Form,
        operation: &mut O,
    ) -> Result<O::Output, Error> {
        let waiter = &mut Waiter::default();
        let mut call = Call::new(self, operation, waiter);
        loop {
            let polled = call.poll(
                #[inline(always)]
                |ep, waiter, peer, advanced| match (
                    ep.between_steps(waiter, form, peer, advanced),
                    form,
                ) {
                    (Next::Again, _) => Ok(()),
                    (Next::Sleep, _) => Err(Error::WaitsForItself),
                    (Next::GiveUp, Form::Try) => Err(Error::WouldBlock),
                    (Next::GiveUp, Form::Blocking(_)) => Err(Error::TimedOut(peer)),
                },
            );
            if let ControlFlow::Break(output) = polled? {
                return Ok(output);
            }
        }
    }

    #[inline(always)]
    fn between_steps(
        &mut self,
        waiter: &mut Waiter,
        form: Form,
        peer: Source,
        advanced: bool,
    ) -> Next {
        match form {
            Form::Blocking(name) => self.rest(waiter, name, peer, advanced),
            Form::Try => waiter.next_try(&mut self.platform, peer, advanced),
        }
    }

    /// Pauses or sleeps as the poll says. It answers `Sleep` only if nothing could end one.
    #[inline]
    fn rest(
        &mut self,
        waiter: &mut Waiter,
        name: &'static str,
        peer: Source,
        advanced: bool,
    ) -> Next {
        let next = waiter.next(&mut self.platform, peer, advanced, Limit::Deadline(self.deadline));
        let events = self.platform.transport_mut();
        match next {
            Next::Again => waiter.pause_on(events),
            Next::Sleep if self.deadline.is_some() || !events.is_alone_with(peer) => {
                let wait = wait(events, name, peer, self.deadline);
                events.port_mut().sleep(&wait);
            }
            _ => return next,
        }
        Next::Again
    }
}
