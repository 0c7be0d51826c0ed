//! When each waiter is next due: a binary heap in which any waiter's time can be changed.

use super::list::Id;
use crate::Instant;

/// Element `n` holds place `n` of the heap, and also says which place waiter `n` has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alarm {
    time: Instant,
    waiter: Option<Id>,
    place: Option<Id>,
}

impl Alarm {
    pub const UNSET: Alarm = Alarm { time: Instant::from_nanos(0), waiter: None, place: None };
}

/// No place among the first `len` has an earlier time than its parent, at `(place - 1) / 2`.
pub(super) struct Alarms<'s> {
    all: &'s mut [Alarm],
    len: usize,
}

impl<'s> Alarms<'s> {
    pub fn new(all: &'s mut [Alarm]) -> Self {
        all.fill(Alarm::UNSET);
        Alarms { all, len: 0 }
    }

    /// The earliest time, and its waiter.
    pub fn first(&self) -> Option<(Instant, Id)> {
        let first = self.all.first().filter(|_| self.len > 0)?;
        Some((first.time, first.waiter?))
    }

    /// Sets, moves or clears the alarm of `waiter`.
    #[inline]
    pub fn set(&mut self, waiter: Id, time: Option<Instant>) {
        if let Some(place) = self.all[waiter.index()].place.take() {
            self.len -= 1;
            let last = self.all[self.len];
            if place.index() < self.len {
                self.settle(place.index(), last.time, last.waiter);
            }
        }
        if let Some(time) = time {
            self.len += 1;
            self.settle(self.len - 1, time, Some(waiter));
        }
    }

    /// Moves the vacant `place` up or down to where `time` belongs, and puts `waiter` there.
    fn settle(&mut self, mut place: usize, time: Instant, waiter: Option<Id>) {
        loop {
            let (parent, left) = (place.saturating_sub(1) / 2, 2 * place + 1);
            let is_right = left + 1 < self.len && self.all[left + 1].time < self.all[left].time;
            let child = left + usize::from(is_right);
            let next = if place > 0 && time < self.all[parent].time {
                parent
            } else if child < self.len && self.all[child].time < time {
                child
            } else {
                return self.put(place, time, waiter);
            };
            self.put(place, self.all[next].time, self.all[next].waiter);
            place = next;
        }
    }

    fn put(&mut self, place: usize, time: Instant, waiter: Option<Id>) {
        (self.all[place].time, self.all[place].waiter) = (time, waiter);
        if let Some(waiter) = waiter {
            self.all[waiter.index()].place = Some(Id::new(place));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_is_always_the_earliest() {
        let (mut rng, all) = (fastrand::Rng::with_seed(1), &mut [Alarm::UNSET; 20]);
        let (mut alarms, mut model) = (Alarms::new(all), [None; 20]);
        for _ in 0..20_000 {
            let first = alarms.first().map(|(_, id)| id.index()).filter(|_| rng.bool());
            let index = first.unwrap_or(rng.usize(..model.len()));
            model[index] = (rng.u8(..4) > 0).then(|| Instant::from_nanos(rng.u64(..50)));
            alarms.set(Id::new(index), model[index]);
            assert_eq!(alarms.first().map(|it| it.0), model.into_iter().flatten().min());
            assert!(alarms.first().is_none_or(|(time, id)| model[id.index()] == Some(time)));
        }
    }
}
