//! Where the threads of a hosted rank record their events: a ring for each, in the job's memory.
//!
//! The launcher maps that too, and so has the rings however a rank ends.

use core::cell::RefCell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::process;
use std::sync::Arc;

use super::system::{self, Mapping};
use crate::trace::{Event, Ring};
use crate::{Instant, Rank};

/// A rank's first thread to make a call has a whole ring, and so many others share as much again.
const OTHER_THREADS: usize = 8;
const RINGS: usize = 1 + OTHER_THREADS;
/// A word for each ring, with the process that writes it or 0. Rings start on a line of their own.
const HOLDERS: usize = 32;

/// The rings of one rank.
#[derive(Clone, Debug)]
pub(crate) struct Tracks {
    words: Mapping,
    ranks: usize,
    events: usize,
}

/// A thread's hold on a ring, which ends with the thread.
struct Lease {
    /// Borrows from `tracks`, and never leaves here.
    ring: Ring<'static>,
    tracks: Arc<Tracks>,
    index: usize,
}

std::thread_local! {
    static LEASE: RefCell<Option<Lease>> = const { RefCell::new(None) };
}

impl Tracks {
    /// `events` is a power of two, or 0.
    pub fn bytes(ranks: usize, events: usize) -> usize {
        Self::start_of(RINGS, ranks, events).saturating_mul(size_of::<u32>())
    }

    fn start_of(index: usize, ranks: usize, events: usize) -> usize {
        let sizes = (0..index).map(|it| if it == 0 { events } else { events / OTHER_THREADS });
        let words = sizes.map(|events| Ring::words(ranks.next_multiple_of(8), events));
        words.fold(HOLDERS, usize::saturating_add)
    }

    pub fn new(words: Mapping, ranks: usize, events: usize) -> Self {
        Tracks { words, ranks, events }
    }

    fn place(&self, index: usize) -> &[AtomicU32] {
        let events = if index == 0 { self.events } else { self.events / OTHER_THREADS };
        let start = Self::start_of(index, self.ranks, self.events);
        &self.words.words()[start..][..Ring::words(self.ranks, events)]
    }

    fn holders(&self) -> &[AtomicU32] {
        &self.words.words()[..RINGS]
    }

    /// The rings that have been written.
    pub fn rings(&self) -> impl Iterator<Item = Ring<'_>> {
        (0..RINGS).filter_map(|index| Ring::open(self.place(index)).ok())
    }

    /// Comes once the rank's process has ended.
    pub fn end(&self) {
        self.rings().for_each(|ring| ring.end_spans(ticks()));
        self.holders().iter().for_each(|holder| holder.store(0, Release));
    }

    /// The events of each message get code of their own, which has no `match` to guess and takes no
    /// event through memory.
    #[inline]
    pub fn record(self: &Arc<Self>, rank: Rank, event: Event<'_>) {
        match event {
            Event::Call(name) => self.record_made(rank, move || Event::Call(name)),
            Event::End => self.record_made(rank, || Event::End),
            Event::Wait(peer) => self.record_made(rank, move || Event::Wait(peer)),
            Event::Sent(message) => self.record_made(rank, move || Event::Sent(message)),
            Event::Received(message) => self.record_made(rank, move || Event::Received(message)),
            _ => self.record_made(rank, move || event),
        }
    }

    #[inline(never)]
    fn record_made<'e>(self: &Arc<Self>, rank: Rank, event: impl Fn() -> Event<'e>) {
        let recorded = LEASE.try_with(|lease| {
            // A signal handler may have interrupted this very function.
            let lease = &mut *lease.try_borrow_mut().ok()?;
            match lease {
                Some(Lease { ring, tracks, .. }) if Arc::ptr_eq(tracks, self) => ring,
                _ => self.lease(rank, lease)?,
            }
            .record(event(), ticks);
            Some(())
        });
        if recorded != Ok(Some(())) {
            self.count_unrecorded(event());
        }
    }

    #[cold]
    fn lease<'l>(
        self: &Arc<Self>,
        rank: Rank,
        lease: &'l mut Option<Lease>,
    ) -> Option<&'l Ring<'l>> {
        *lease = None;
        // Partner: the `Release` with which its last holder let go.
        let take = |holder: &AtomicU32| holder.compare_exchange(0, process::id(), Acquire, Relaxed);
        let index =
            self.holders().iter().position(|it| it.load(Relaxed) == 0 && take(it).is_ok())?;
        #[expect(unsafe_code)]
        // SAFETY: the lease keeps the words mapped for as long as it has the ring.
        let words: &'static [AtomicU32] = unsafe { &*core::ptr::from_ref(self.place(index)) };
        let ring = Ring::open(words).or_else(|_| {
            // A page fault in the middle of the run would cost as much as a hundred events.
            words
                .iter()
                .step_by(system::page_size() / size_of::<u32>())
                .for_each(|word| word.store(0, Relaxed));
            Ring::new(words, rank, self.ranks)
        });
        let ring = ring.ok()?;
        ring.end_spans(ticks());
        Some(&lease.insert(Lease { ring, tracks: self.clone(), index }).ring)
    }

    #[cold]
    fn count_unrecorded(&self, event: Event<'_>) {
        if !matches!(event, Event::Wait(_) | Event::Full(_)) {
            self.rings().take(1).for_each(|ring| ring.count_unrecorded());
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A forked child leaves its parent's hold alone.
        _ = self.tracks.holders()[self.index].compare_exchange(process::id(), 0, Release, Relaxed);
    }
}

/// The time for an event. It is not in nanoseconds where a cheaper clock has half the cost.
#[inline]
pub(crate) fn ticks() -> Instant {
    cfg_select! {
        target_arch = "x86_64" => {
            #[expect(unsafe_code)]
            // SAFETY: every x86_64 CPU has the instruction.
            Instant::from_nanos(unsafe { core::arch::x86_64::_rdtsc() })
        }
        _ => system::now(),
    }
}

/// Finds the rate of [`ticks`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopwatch(Instant, Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Stopwatch(ticks(), system::now())
    }

    pub fn ticks_per_milli(self) -> u32 {
        let (ticks, time) = (ticks().since(self.0), system::now().since(self.1));
        (ticks.div_duration_f64(time) * 1e6).round() as u32
    }
}
