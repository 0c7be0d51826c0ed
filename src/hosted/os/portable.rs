//! What `linux/` has for threads, on `std` alone.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use core::time::Duration;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::{process, time};

use crate::Instant;

pub(crate) fn page_size() -> usize {
    4096
}

pub(crate) fn now() -> Instant {
    static START: LazyLock<time::Instant> = LazyLock::new(time::Instant::now);
    Instant::from_nanos(0) + START.elapsed()
}

/// Where the sleepers on `word` wait, with those on some other words.
fn queue_of(word: &AtomicU32) -> &'static (Mutex<()>, Condvar) {
    static QUEUES: [(Mutex<()>, Condvar); 251] = [const { (Mutex::new(()), Condvar::new()) }; _];
    &QUEUES[ptr::from_ref(word).addr() % QUEUES.len()]
}

pub(crate) fn clear_and_wake(word: &AtomicU32, bit: u32) {
    let (lock, sleepers) = queue_of(word);
    let _held = lock.lock().unwrap_or_else(PoisonError::into_inner);
    word.fetch_and(!bit, SeqCst);
    sleepers.notify_all();
}

/// Sleeps if `word` has `value`, and may wake for no reason. `false` once `deadline` has passed.
pub(crate) fn wait_while(word: &AtomicU32, value: u32, deadline: Option<Instant>) -> bool {
    let (lock, sleepers) = queue_of(word);
    let held = lock.lock().unwrap_or_else(PoisonError::into_inner);
    let left = deadline.map_or(Duration::MAX, |deadline| deadline.since(now()));
    if word.load(SeqCst) == value {
        drop(sleepers.wait_timeout(held, left));
    }
    !left.is_zero()
}

/// `std` cannot tell.
pub(crate) fn current_cpu() -> Option<u32> {
    None
}

pub(crate) fn is_alive(process: u32) -> bool {
    process == process::id()
}

/// A run of words that threads share.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    all: Arc<[AtomicU32]>,
    words: Range<usize>,
}

impl Mapping {
    /// At least `len` bytes of zeros, from the start of a page.
    #[expect(unsafe_code)]
    pub fn zeroed(len: usize) -> Self {
        // SAFETY: zeros are atomics. They come from the allocator, so no page is touched.
        let all: Arc<[AtomicU32]> =
            unsafe { Arc::new_zeroed_slice((len + page_size()) / 4).assume_init() };
        Mapping { words: all.as_ptr().align_offset(page_size())..all.len(), all }
    }

    /// The words at these byte offsets.
    pub fn part(&self, bytes: Range<usize>) -> Mapping {
        let start = self.words.start;
        Mapping { all: self.all.clone(), words: start + bytes.start / 4..start + bytes.end / 4 }
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU32] {
        &self.all[self.words.clone()]
    }
}
