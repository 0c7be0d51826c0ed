//! The blocking and the try form of the poll.

use super::handle::Endpoint;
use super::poll::{Call, Next, Operation, Waiter, failed};
use crate::protocol::{Events, Layer, Progress};
use crate::{Error, Port};

impl<L: Layer> Endpoint<L> {
    /// Polls `operation` until it ends: spinning briefly, then asleep.
    #[inline(always)]
    pub(crate) fn block_on<O: Operation<L>>(
        &mut self,
        name: &'static str,
        operation: O,
    ) -> Result<O::Output, Error> {
        self.step_first(
            operation,
            #[inline(always)]
            |ep, operation| ep.wait_for(name, operation),
        )
    }

    /// Polls `operation` for as long as it advances without waiting.
    #[inline(always)]
    pub(crate) fn try_once<O: Operation<L>>(&mut self, operation: O) -> Result<O::Output, Error> {
        self.step_first(operation, Self::look_for)
    }

    /// Most calls end in their first step. Made here, it keeps the operation in registers.
    #[inline(always)]
    fn step_first<O: Operation<L>>(
        &mut self,
        mut operation: O,
        then: impl FnOnce(&mut Self, O) -> Result<O::Output, Error>,
    ) -> Result<O::Output, Error> {
        // A microcontroller would rather have the code space.
        if usize::BITS >= 64 {
            match operation.step(&mut self.platform) {
                Ok(Progress::Done(output)) => {
                    self.platform.transport_mut().check_liveness();
                    return Ok(output);
                }
                Err(error) => return Err(self.give_up(operation, error)),
                Ok(_) => {}
            }
        }
        then(self, operation)
    }

    #[cold]
    fn give_up<O: Operation<L>>(&mut self, operation: O, error: Error) -> Error {
        let waiter = &mut { Waiter::PATIENT };
        let call = Call { layer: &mut self.platform, operation, waiter };
        failed(call.layer, &call.operation, error)
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    fn wait_for<O: Operation<L>>(
        &mut self,
        name: &'static str,
        operation: O,
    ) -> Result<O::Output, Error> {
        let waiter = &mut { Waiter::PATIENT };
        let mut call = Call { layer: &mut self.platform, operation, waiter };
        loop {
            match call.poll(&self.deadline) {
                Next::Ready(result) => return result,
                Next::Again => {}
                Next::Sleep => {
                    let wait = Waiter::wait(call.layer, &call.operation, name, self.deadline);
                    let events = call.layer.transport_mut();
                    if self.deadline.is_none() && events.is_alone_with(wait.peer) {
                        return Err(call.operation.report(Error::WaitsForItself));
                    }
                    events.port_mut().sleep(&wait);
                }
            }
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    fn look_for<O: Operation<L>>(&mut self, operation: O) -> Result<O::Output, Error> {
        let waiter = &mut { Waiter::IMPATIENT };
        let mut call = Call { layer: &mut self.platform, operation, waiter };
        loop {
            match call.waiter.poll(call.layer, &mut call.operation, &None) {
                Next::Ready(Err(Error::TimedOut(_))) => return Err(Error::WouldBlock),
                Next::Ready(result) => return result,
                Next::Again | Next::Sleep => {}
            }
        }
    }
}
