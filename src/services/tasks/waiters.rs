//! The tasks that wait, and the fair semaphores that they wait on.
//!
//! A permit is a message or the room for one. These rules say who gets it:
//!
//! 1. A permit that comes is promised to the first waiter in the queue, which is woken. No other wait
//!    takes a promised permit, so a task that has just been served goes to the back.
//! 2. A try has no place in the queue, and so takes any permit, promised or not. The last look of a
//!    wait, at its deadline, is a try.
//! 3. A promise lapses if its waiter does not come, as that may have been forgotten or have lost a
//!    `select`. The first lasts until the router has yielded once and has nothing else to do. After a
//!    lapse the next lasts a millisecond longer, and that time doubles with each further lapse.
//! 4. A waiter that was woken, and finds no permit, goes ahead of all that have never been woken.
//! 5. `ready` takes no permit and leaves its own unpromised, for the `try_send` that follows. It wakes
//!    the next waiter with no promise, in case none follows.

use core::task::Waker;
use core::time::Duration;

use super::alarms::{Alarm, Alarms};
use super::error::Cause;
use super::list::{Id, Linked, Links, List};
use crate::Instant;

/// How much longer a promise lasts after one lapse.
const FIRST_GRACE_NANOS: u32 = 1_000_000;
/// The grace stops doubling at about a second.
const MAX_LAPSES: u8 = 11;

/// The place of a semaphore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Queue(pub u32);

#[derive(Clone, Copy, Debug)]
pub(super) struct Semaphore {
    permits: u32,
    /// It exceeds `permits` when a try has taken a promised permit.
    promised: u32,
    /// The queue is the waiters that were woken in vain, and then the others.
    returned: List,
    queued: List,
}

impl Semaphore {
    pub const EMPTY: Semaphore =
        Semaphore { permits: 0, promised: 0, returned: List::EMPTY, queued: List::EMPTY };

    #[inline]
    fn first(&self) -> Option<Id> {
        self.returned.first().or(self.queued.first())
    }

    /// The first waiter, if there is a permit for it.
    #[inline]
    fn next_in_turn(&self) -> Option<Id> {
        self.first().filter(|_| self.permits > self.promised)
    }
}

#[derive(Debug)]
pub(super) struct Waiter {
    links: Links,
    state: State,
    /// The semaphore that it waits on, from when it joins the queue until it finds a permit.
    queue: Option<Queue>,
    has_promise: bool,
    lapses: u8,
    /// Whether its handle has a deadline.
    is_timed: bool,
    waker: Option<Waker>,
}

/// Says which list a waiter is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// It is free, or waits for a `wake`, or has been passed over.
    Unlisted,
    Queued,
    Returned,
    /// Its waker has yet to be called.
    Due,
    /// Its waker has been called, and it has left a queue for that.
    Woken,
    /// It is still in the list of the woken, after one `pass_over`.
    Late,
    /// It is in no list, and its promise lapses at its alarm.
    InGrace,
}

impl Waiter {
    pub const FREE: Waiter = Waiter {
        links: Links::NONE,
        state: State::Unlisted,
        queue: None,
        has_promise: false,
        lapses: 0,
        is_timed: false,
        waker: None,
    };
}

impl Linked for Waiter {
    #[inline]
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

pub(super) struct Waiters<'s> {
    all: &'s mut [Waiter],
    semaphores: &'s mut [Semaphore],
    alarms: Alarms<'s>,
    free: List,
    due: List,
    woken: List,
    /// No alarm is earlier. It outlasts its waiter, so that later deadlines disturb no sleeper.
    earliest: Option<Instant>,
    /// How many waiters are timed.
    timed: u32,
}

impl<'s> Waiters<'s> {
    pub fn new(
        all: &'s mut [Waiter],
        semaphores: &'s mut [Semaphore],
        alarms: &'s mut [Alarm],
    ) -> Self {
        let (mut free, due, woken) = (List::EMPTY, List::EMPTY, List::EMPTY);
        for index in 0..all.len() {
            all[index] = Waiter::FREE;
            free.push(all, Id::new(index));
        }
        semaphores.fill(Semaphore::EMPTY);
        let alarms = Alarms::new(alarms);
        Waiters { all, semaphores, alarms, free, due, woken, earliest: None, timed: 0 }
    }

    /// The waiter in `ticket`, which is given one if it has none.
    #[inline]
    pub fn enlist(&mut self, ticket: &mut Option<Id>) -> Result<Id, Cause> {
        *ticket = ticket.or_else(|| self.free.pop(self.all));
        ticket.ok_or(Cause::TooManyTasks { capacity: self.all.len() })
    }

    /// Gives a waiter what it is woken with and by when. The caller drops the waker that it returns.
    #[inline]
    pub fn listen(
        &mut self,
        id: Id,
        waker: &Waker,
        alarm: Option<Instant>,
        is_timed: bool,
    ) -> Option<Waker> {
        self.set_alarm(id, alarm);
        let waiter = &mut self.all[id.index()];
        self.timed += u32::from(is_timed && !core::mem::replace(&mut waiter.is_timed, true));
        let is_same = waiter.waker.as_ref().is_some_and(|held| held.will_wake(waker));
        if is_same { None } else { waiter.waker.replace(waker.clone()) }
    }

    /// Frees a waiter, and passes its promise on. The caller drops the waker that it returns.
    #[inline]
    pub fn release(&mut self, id: Id) -> Option<Waker> {
        self.pass_on(id);
        self.alarms.set(id, None);
        let waiter = core::mem::replace(&mut self.all[id.index()], Waiter::FREE);
        self.timed -= u32::from(waiter.is_timed);
        self.free.push(self.all, id);
        waiter.waker
    }

    /// Whether the holder of `ticket` may take a permit. Either way, it has used up its promise.
    #[inline]
    pub fn has_permit(&mut self, queue: Queue, ticket: Option<Id>, is_try: bool) -> bool {
        let Semaphore { permits, promised, .. } = self.semaphores[queue.0 as usize];
        let Some(id) = ticket else { return permits > if is_try { 0 } else { promised } };
        let Waiter { state, has_promise, .. } = self.all[id.index()];
        if matches!(state, State::Queued | State::Returned) && !is_try {
            return false;
        }
        self.unlist(id);
        self.end_promise(id);
        let has_permit = permits > if is_try || has_promise { 0 } else { promised };
        self.all[id.index()].queue.take_if(|_| has_permit);
        has_permit
    }

    /// Puts a waiter in a queue, unless it has a place there. `has_permit` has just said no.
    #[inline]
    pub fn enqueue(&mut self, id: Id, queue: Queue) {
        if matches!(self.all[id.index()].state, State::Queued | State::Returned) {
            return;
        }
        self.unlist(id);
        let (waiter, semaphore) =
            (&mut self.all[id.index()], &mut self.semaphores[queue.0 as usize]);
        let list;
        (waiter.state, list) = match waiter.queue.replace(queue) == Some(queue) {
            true => (State::Returned, &mut semaphore.returned),
            false => (State::Queued, &mut semaphore.queued),
        };
        list.push(self.all, id);
    }

    #[inline]
    pub fn permits(&self, queue: Queue) -> u32 {
        self.semaphores[queue.0 as usize].permits
    }

    /// Adds or takes permits, and wakes a waiter for each that is not promised.
    #[inline]
    pub fn change_permits(&mut self, queue: Queue, change: i32) {
        let semaphore = &mut self.semaphores[queue.0 as usize];
        semaphore.permits = semaphore.permits.saturating_add_signed(change);
        while let semaphore = &mut self.semaphores[queue.0 as usize]
            && let Some(id) = semaphore.next_in_turn()
        {
            semaphore.promised += 1;
            self.all[id.index()].has_promise = true;
            self.wake(id);
        }
    }

    /// Wakes the next waiter for a permit that has been found and not taken, and promises it nothing.
    pub fn offer(&mut self, queue: Queue) {
        self.semaphores[queue.0 as usize].next_in_turn().into_iter().for_each(|id| self.wake(id));
    }

    /// Has the waiter's waker called.
    #[inline]
    pub fn wake(&mut self, id: Id) {
        if self.all[id.index()].state != State::Due {
            self.unlist(id);
            self.all[id.index()].state = State::Due;
            self.due.push(self.all, id);
        }
    }

    pub fn wake_queue(&mut self, queue: Queue) {
        while let Some(id) = self.semaphores[queue.0 as usize].first() {
            self.wake(id);
        }
    }

    /// Wakes every waiter, or only those with no deadline.
    pub fn wake_all(&mut self, wakes_timed: bool) {
        for id in (0..self.all.len()).map(Id::new) {
            let waiter = &self.all[id.index()];
            if waiter.waker.is_some() && (wakes_timed || !waiter.is_timed) {
                self.wake(id);
            }
        }
    }

    /// Whether a task waits with a deadline, and so will run again.
    pub fn has_timed(&self) -> bool {
        self.timed > 0
    }

    #[inline]
    pub fn earliest(&self) -> Option<Instant> {
        self.earliest
    }

    /// Wakes each waiter whose deadline has come, and ends each grace that is over.
    pub fn expire(&mut self, now: Instant) {
        while self.earliest.is_some_and(|earliest| earliest <= now) {
            if let Some((_, id)) = self.alarms.first().filter(|&(time, _)| time <= now) {
                self.alarms.set(id, None);
                match self.all[id.index()].state {
                    State::InGrace => self.lapse(id),
                    _ => self.wake(id),
                }
            }
            self.earliest = self.alarms.first().map(|(time, _)| time);
        }
    }

    /// Whether a waiter has left its queue, and has yet to come or to be passed over.
    #[inline]
    pub fn has_woken(&self) -> bool {
        self.woken.first().is_some()
    }

    /// Passes over the waiters that were woken before the last call and have not come. The caller lets
    /// other tasks run between two calls.
    pub fn pass_over(&mut self, now: Instant) {
        let mut next = self.woken.first();
        while let Some(id) = next {
            let waiter = &mut self.all[id.index()];
            next = waiter.links.next();
            match (waiter.state, waiter.lapses) {
                (State::Woken, _) => waiter.state = State::Late,
                (_, 0) => self.lapse(id),
                (_, lapses) => {
                    self.unlist(id);
                    self.all[id.index()].state = State::InGrace;
                    let grace = Duration::new(0, FIRST_GRACE_NANOS << (lapses - 1));
                    self.set_alarm(id, Some(now + grace));
                }
            }
        }
    }

    #[inline]
    pub fn has_due(&self) -> bool {
        self.due.first().is_some()
    }

    /// The next waker to call.
    #[inline]
    pub fn next_due(&mut self) -> Option<Waker> {
        loop {
            let id = self.due.pop(self.all)?;
            let waiter = &mut self.all[id.index()];
            let waker = waiter.waker.take();
            waiter.state = if waiter.queue.is_some() { State::Woken } else { State::Unlisted };
            if waiter.state == State::Woken {
                self.woken.push(self.all, id);
            }
            if waker.is_some() {
                return waker;
            }
        }
    }

    #[inline]
    fn set_alarm(&mut self, id: Id, time: Option<Instant>) {
        self.alarms.set(id, time);
        if time.is_some() && (self.earliest.is_none() || time < self.earliest) {
            self.earliest = time;
        }
    }

    fn lapse(&mut self, id: Id) {
        let lapses = &mut self.all[id.index()].lapses;
        *lapses = MAX_LAPSES.min(*lapses + 1);
        self.pass_on(id);
    }

    /// Lets the next waiter have what this one was woken for.
    #[inline]
    fn pass_on(&mut self, id: Id) {
        self.unlist(id);
        if let Some(queue) = self.all[id.index()].queue {
            self.end_promise(id);
            self.change_permits(queue, 0);
        }
    }

    #[inline]
    fn end_promise(&mut self, id: Id) {
        let waiter = &mut self.all[id.index()];
        if let Some(queue) = waiter.queue.filter(|_| core::mem::take(&mut waiter.has_promise)) {
            self.semaphores[queue.0 as usize].promised -= 1;
        }
    }

    #[inline]
    fn unlist(&mut self, id: Id) {
        let waiter = &mut self.all[id.index()];
        let list = match (core::mem::replace(&mut waiter.state, State::Unlisted), waiter.queue) {
            (State::Queued, Some(queue)) => &mut self.semaphores[queue.0 as usize].queued,
            (State::Returned, Some(queue)) => &mut self.semaphores[queue.0 as usize].returned,
            (State::Due, _) => &mut self.due,
            (State::Woken | State::Late, _) => &mut self.woken,
            _ => return,
        };
        list.remove(self.all, id);
    }
}
