//! What a sender and a receiver have in common: the way to their ring, and keeping up with the other side. None
//! of it knows the item's type, so both directions share the code.

use super::plan::Plan;
use crate::memory::lines::Lines;
use crate::platform::{Location, Memory};
use crate::ring::{Position, Ring};
use crate::spsc::doorbell::Doorbell;
use crate::spsc::error::Error;

pub(super) struct End<M: Memory, D> {
    pub plan: &'static Plan,
    pub region: M::Location,
    /// What this end has last written as its greeting.
    pub greeting: u32,
    /// Whether the incarnation that it has answered is alive, and agrees on the terms.
    pub has_met: bool,
    pub memory: M,
    pub doorbell: D,
}

impl<M: Memory, D: Doorbell> End<M, D> {
    /// Whether the greeting `at` is from an end that has emptied its ring for this very pair of incarnations.
    #[inline]
    fn is_answered(&self, at: usize) -> bool {
        self.lines().poll(self.region.plus(at)).rotate_left(16) == self.greeting
    }

    /// Keeps up with the other side, and says whether the ring's other end has answered. If that side is new, it
    /// calls `start_again`. It `WouldBlock` while that side is not known to be alive.
    #[inline]
    pub fn watch(&mut self, start_again: impl FnOnce()) -> Result<bool, Error> {
        if self.has_met && self.is_answered(self.plan.partner) {
            return Ok(true);
        }
        if Lines(&self.memory).glance(self.region.plus(self.plan.partner)) as u16
            != (self.greeting >> 16) as u16
        {
            start_again();
            self.answer()?;
        }
        self.meet()
    }

    #[cold]
    fn answer(&mut self) -> Result<(), Error> {
        self.greeting = self.plan.greet(Lines(&self.memory), self.region, self.greeting as u16);
        self.doorbell.notify();
        if core::mem::take(&mut self.has_met) { Err(Error::Restarted) } else { Ok(()) }
    }

    /// Either end of the other side can show that it is alive, so a sender need not wait for its receiver's next call.
    #[cold]
    fn meet(&mut self) -> Result<bool, Error> {
        let is_answered = self.is_answered(self.plan.partner);
        if !is_answered && !self.is_answered(self.plan.opposite) {
            return Err(Error::WouldBlock);
        } else if let Some(field) = self.plan.mismatch(Lines(&self.memory), self.region) {
            return Err(Error::Mismatch(field));
        }
        self.has_met = true;
        Ok(is_answered)
    }
}

impl<M: Memory, D: Doorbell> Ring for &End<M, D> {
    type Memory = M;

    const SLOT: u32 = Position::SLOT;
    const SLEEPS: bool = D::SLEEPS;

    #[inline]
    fn lines(&self) -> Lines<'_, M> {
        Lines(&self.memory)
    }

    #[inline]
    fn lap(self) -> u32 {
        self.plan.lap
    }

    #[inline]
    fn after(self, position: Position) -> Position {
        position.after_among(self.plan.slots.count, self.plan.lap)
    }

    /// A credit is the peer's claim, and may name an index that is skipped.
    #[inline]
    fn slot(self, position: Position) -> M::Location {
        let Plan { slots, lap, .. } = self.plan;
        self.region.plus(slots.start + position.index(*lap).min(slots.count - 1) * slots.size)
    }

    #[inline]
    fn flag(self) -> M::Location {
        self.region.plus(self.plan.flag)
    }

    #[inline]
    fn notify(self) {
        self.doorbell.notify();
    }
}
