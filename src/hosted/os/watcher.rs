//! A thread that sleeps on a doorbell on behalf of futures.

use core::task::Waker;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::{io, process};

use super::Controls;
use super::doorbell::{Doorbell, Listener};
use crate::{Instant, Rank};

#[derive(Debug)]
pub(super) struct Watcher {
    shared: Arc<Shared>,
    thread: Thread,
    /// The only one in which the thread exists.
    process: u32,
}

#[derive(Debug)]
struct Shared {
    controls: Controls,
    rank: Rank,
    orders: Mutex<Orders>,
}

#[derive(Debug)]
struct Orders {
    waker: Option<Waker>,
    /// When the waker is woken even with no ring.
    alarm: Option<Instant>,
    stop: bool,
}

impl Watcher {
    pub fn start(controls: Controls, rank: Rank) -> io::Result<Self> {
        let listener = Listener::new(&controls.of(rank).doorbell);
        let orders = Mutex::new(Orders { waker: None, alarm: None, stop: false });
        let shared = Arc::new(Shared { controls, rank, orders });
        let theirs = shared.clone();
        let thread = thread::Builder::new()
            .name("mpb doorbell".into())
            .spawn(move || theirs.watch(listener))?;
        Ok(Watcher { shared, thread: thread.thread().clone(), process: process::id() })
    }

    /// A ring that came while no waker was waiting wakes this one at once.
    pub fn wake_on_ring(&mut self, waker: &Waker) {
        let earlier = self.shared.orders().waker.replace(waker.clone());
        if earlier.is_none() {
            self.thread.unpark();
        }
    }

    /// An alarm stays set until it has passed, so a run of later deadlines costs nothing.
    pub fn wake_at(&mut self, deadline: Instant) {
        let mut orders = self.shared.orders();
        if orders.alarm.is_none_or(|alarm| deadline < alarm) {
            orders.alarm = Some(deadline);
            drop(orders);
            // The thread may be asleep already, until a later time.
            self.shared.doorbell().ring();
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if process::id() != self.process {
            // The thread may have held the lock at the fork.
            return;
        }
        self.shared.orders().stop = true;
        self.thread.unpark();
        self.shared.doorbell().ring();
    }
}

impl Shared {
    fn watch(&self, mut listener: Listener) {
        while !self.orders().stop {
            if self.orders().waker.is_none() {
                thread::park();
                continue;
            }
            let alarm = self.orders().alarm;
            listener.sleep(self.doorbell(), alarm);
            self.orders().alarm.take_if(|alarm| *alarm <= super::system::now());
            // Taken first, since waking may call back into `wake_on_ring`.
            let waker = self.orders().waker.take();
            if let Some(waker) = waker {
                waker.wake();
            }
        }
    }

    fn doorbell(&self) -> &Doorbell {
        &self.controls.of(self.rank).doorbell
    }

    fn orders(&self) -> MutexGuard<'_, Orders> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
