//! What a core does around its program: starting it, ending it, and starting it again.

use core::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::string::String;

use super::cores::Stopped;
use super::machine::{Activity, Order};
use super::{Cause, Core, fiber};
use crate::{Exit, mark};

impl Core {
    /// Follows orders until it is halted.
    pub(super) fn serve(&self, program: &dyn Fn(&Core)) {
        loop {
            let order = self.state().orders.pop_front();
            match order {
                None => fiber::suspend(),
                Some(Order::Halt) => return,
                Some(Order::Start) => self.run_program(program),
                Some(Order::Mark(exit)) => {
                    self.state().activity = Activity::Marking;
                    let geometry = self.machine.borrow().geometry;
                    mark(self, geometry, self.rank, self, exit);
                }
            }
            self.state().activity = Activity::Idle;
        }
    }

    fn run_program(&self, program: &dyn Fn(&Core)) {
        self.state().starts += 1;
        self.state().activity = Activity::Running;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| program(self)));
        self.state().wakers.clear();
        self.name_calls(None);
        let mut machine = self.machine.borrow_mut();
        machine.memory.power_off(self.rank);
        self.recording.of(self.rank).inspect(|ring| ring.end_spans(machine.now));
        match &outcome {
            Ok(_) if machine.is_supervised => {
                machine.cores[self.rank.index()].orders.push_front(Order::Mark(Exit::Left));
            }
            Err(payload) if !payload.is::<Stopped>() => {
                machine.fail(Cause::Panic { rank: self.rank, message: message_of(&**payload) });
            }
            _ => {}
        }
    }
}

pub(super) fn message_of(payload: &dyn Any) -> String {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message").into()
}
