//! The tasks that wait, their deadlines, and the fair semaphores that they wait on.
//!
//! A permit is a message or the room for one. It wakes the first waiter of its semaphore, and is then
//! promised to that waiter. No step here depends on how many wait, but finding those that are due.

use core::task::Waker;

use super::error::Cause;
use super::list::{Id, Linked, Links, List};
use crate::Instant;

/// The place of a semaphore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Queue(pub u32);

#[derive(Clone, Copy, Debug)]
pub(super) struct Semaphore {
    permits: u32,
    /// While any waiter is queued, this is at least `permits`.
    promised: u32,
    queued: List,
}

impl Semaphore {
    pub const EMPTY: Semaphore = Semaphore { permits: 0, promised: 0, queued: List::EMPTY };
}

#[derive(Debug)]
pub(super) struct Waiter {
    links: Links,
    state: State,
    /// The semaphore that has promised it a permit.
    promise: Option<Queue>,
    deadline: Option<Instant>,
    waker: Option<Waker>,
}

/// Says which list a waiter is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// It is free, or waits for a `wake`, or has been woken with no promise.
    Unlisted,
    Queued(Queue),
    /// Its waker has yet to be called.
    Due,
    /// Its waker has been called for a promise.
    Woken,
}

impl Waiter {
    pub const FREE: Waiter = Waiter {
        links: Links::NONE,
        state: State::Unlisted,
        promise: None,
        deadline: None,
        waker: None,
    };
}

impl Linked for Waiter {
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

pub(super) struct Waiters<'s> {
    all: &'s mut [Waiter],
    semaphores: &'s mut [Semaphore],
    free: List,
    due: List,
    woken: List,
    /// No deadline is earlier, though that one's waiter may have gone.
    earliest: Option<Instant>,
}

impl<'s> Waiters<'s> {
    pub fn new(all: &'s mut [Waiter], semaphores: &'s mut [Semaphore]) -> Self {
        let mut free = List::EMPTY;
        for index in 0..all.len() {
            all[index] = Waiter::FREE;
            free.push(all, Id::new(index));
        }
        semaphores.fill(Semaphore::EMPTY);
        Waiters { all, semaphores, free, due: List::EMPTY, woken: List::EMPTY, earliest: None }
    }

    /// The waiter in `ticket`, which is given one if it has none.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn enlist(&mut self, ticket: &mut Option<Id>) -> Result<Id, Cause> {
        *ticket = ticket.or_else(|| self.free.pop(self.all));
        ticket.ok_or(Cause::TooManyTasks { capacity: self.all.len() })
    }

    /// Gives a waiter what it is woken with and by when. The caller drops the waker that it returns.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn listen(&mut self, id: Id, waker: &Waker, deadline: Option<Instant>) -> Option<Waker> {
        self.bring_forward(deadline);
        let waiter = &mut self.all[id.index()];
        waiter.deadline = deadline;
        let is_same = waiter.waker.as_ref().is_some_and(|held| held.will_wake(waker));
        if is_same { None } else { waiter.waker.replace(waker.clone()) }
    }

    /// Frees a waiter, and passes its promise on. The caller drops the waker that it returns.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn release(&mut self, id: Id) -> Option<Waker> {
        self.pass_on(id);
        self.free.push(self.all, id);
        let waiter = &mut self.all[id.index()];
        waiter.deadline = None;
        waiter.waker.take()
    }

    /// Whether a permit is there for the holder of `ticket`, who has then used up its promise.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn has_permit(&mut self, queue: Queue, ticket: Option<Id>) -> bool {
        if let Some(id) = ticket.filter(|id| self.all[id.index()].state != State::Queued(queue)) {
            self.unlist(id);
            self.take_promise(id);
        }
        let semaphore = &self.semaphores[queue.0 as usize];
        semaphore.permits > semaphore.promised
    }

    /// Puts a waiter last in a queue, unless it has a place there. `has_permit` has just said no.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn enqueue(&mut self, id: Id, queue: Queue) {
        if self.all[id.index()].state == State::Unlisted {
            self.all[id.index()].state = State::Queued(queue);
            self.semaphores[queue.0 as usize].queued.push(self.all, id);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn permits(&self, queue: Queue) -> u32 {
        self.semaphores[queue.0 as usize].permits
    }

    /// Adds or takes permits, and wakes a waiter for each that is not promised.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn change_permits(&mut self, queue: Queue, change: i32) {
        let semaphore = &mut self.semaphores[queue.0 as usize];
        semaphore.permits = semaphore.permits.saturating_add_signed(change);
        while let semaphore = &mut self.semaphores[queue.0 as usize]
            && semaphore.permits > semaphore.promised
            && let Some(id) = semaphore.queued.first()
        {
            semaphore.promised += 1;
            self.all[id.index()].promise = Some(queue);
            self.wake(id);
        }
    }

    /// Has the waiter's waker called.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn wake(&mut self, id: Id) {
        self.unlist(id);
        self.all[id.index()].state = State::Due;
        self.due.push(self.all, id);
    }

    pub fn wake_queue(&mut self, queue: Queue) {
        while let Some(id) = self.semaphores[queue.0 as usize].queued.first() {
            self.wake(id);
        }
    }

    pub fn wake_all(&mut self) {
        for index in 0..self.all.len() {
            if self.all[index].waker.is_some() {
                self.wake(Id::new(index));
            }
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn earliest(&self) -> Option<Instant> {
        self.earliest
    }

    /// Wakes each waiter whose deadline has come.
    pub fn expire(&mut self, now: Instant) {
        if self.earliest.take_if(|earliest| *earliest <= now).is_none() {
            return;
        }
        for index in 0..self.all.len() {
            if self.all[index].deadline.take_if(|deadline| *deadline <= now).is_some() {
                self.wake(Id::new(index));
            }
            self.bring_forward(self.all[index].deadline);
        }
    }

    /// Takes back the promises to waiters that have not come for them, as one may be forgotten.
    pub fn pass_over_woken(&mut self) {
        while let Some(id) = self.woken.first() {
            self.pass_on(id);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn has_due(&self) -> bool {
        self.due.first().is_some()
    }

    /// The next waker to call.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn next_due(&mut self) -> Option<Waker> {
        loop {
            let id = self.due.pop(self.all)?;
            let waiter = &mut self.all[id.index()];
            let waker = waiter.waker.take();
            waiter.state = if waiter.promise.is_some() { State::Woken } else { State::Unlisted };
            if waiter.state == State::Woken {
                self.woken.push(self.all, id);
            }
            if waker.is_some() {
                return waker;
            }
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn bring_forward(&mut self, deadline: Option<Instant>) {
        if deadline.is_some() && (self.earliest.is_none() || deadline < self.earliest) {
            self.earliest = deadline;
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn pass_on(&mut self, id: Id) {
        self.unlist(id);
        if let Some(queue) = self.take_promise(id) {
            self.change_permits(queue, 0);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn take_promise(&mut self, id: Id) -> Option<Queue> {
        self.all[id.index()]
            .promise
            .take()
            .inspect(|it| self.semaphores[it.0 as usize].promised -= 1)
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn unlist(&mut self, id: Id) {
        let list = match core::mem::replace(&mut self.all[id.index()].state, State::Unlisted) {
            State::Unlisted => return,
            State::Queued(queue) => &mut self.semaphores[queue.0 as usize].queued,
            State::Due => &mut self.due,
            State::Woken => &mut self.woken,
        };
        list.remove(self.all, id);
    }
}
