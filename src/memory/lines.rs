//! Access to flags and lines. Every ordering, flush and invalidation of the protocol is here.
//!
//! Words that share a line with a flag are *staged*. A cache that moves lines whole carries them
//! along with the flag. On any other they are flushed before it, and fetched again after it.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::data::{Data, Parts};
use super::layout::{MAX_LINE, MIN_LINE, WORD};
use crate::platform::{Address, CacheLine, Memory};

/// The protocol's verbs on any [`Memory`].
pub(crate) trait Lines {
    /// Reads a flag afresh. What was written before it was signalled can then be read.
    fn poll(&self, at: Address) -> u32;

    /// As `poll`, in a line that code which this call has interrupted may be writing.
    fn poll_own(&self, at: Address) -> u32;

    /// Flushes whatever the code which this call has interrupted has written in these bytes.
    fn write_back(&self, at: Address, len: usize);

    /// Publishes a flag, after all that this rank has read or written so far.
    fn signal(&self, at: Address, value: u32);

    /// Keeps a later `poll` from passing an earlier `signal` or `get`.
    fn signal_before_poll(&self);

    /// Writes a word within the same `MIN_LINE` bytes as a flag that is yet to be signalled.
    fn stage_word(&self, at: Address, value: u32);

    /// As `stage_word`, for bytes anywhere in the line that the flag starts.
    fn stage(&self, at: Address, data: impl Data);

    /// Reads a word that was staged for a flag that has been polled.
    fn staged_word(&self, at: Address) -> u32;

    /// As `staged_word`, for bytes.
    fn staged(&self, at: Address, into: &mut [u8]);

    /// Whether a record's first line is moved apart from the rest. That saves time and cache
    /// maintenance, but a microcontroller that needs none would rather have the code space.
    fn favours_first_line(&self) -> bool;

    /// Makes ready to write in lines that another rank wrote last, so that the rest of those lines
    /// is not written back stale.
    fn take_over(&self, at: Address, len: usize);

    /// Writes bytes that a flag in another line will announce.
    fn put(&self, at: Address, data: impl Data);

    /// Reads bytes that a flag in another line has announced.
    fn get(&self, at: Address, into: &mut [u8]);

    /// As `put`, but moves only whole lines through a cache that is not coherent. The tail then goes
    /// through a padline, so that no byte past the end of `data` is read.
    fn put_lines(&self, at: Address, data: impl Data, line_size: usize);

    /// As `get`, but moves only whole lines through a cache that is not coherent. The tail then goes
    /// through a padline, so that no byte past the end of `into` is written.
    fn get_lines(&self, at: Address, into: &mut [u8], line_size: usize);
}

impl<M: Memory + ?Sized> Lines for M {
    #[inline]
    fn poll(&self, at: Address) -> u32 {
        self.invalidate(at, WORD);
        // Partner: the `Release` in `signal`.
        self.load(at, Acquire)
    }

    #[inline(always)]
    fn poll_own(&self, at: Address) -> u32 {
        self.write_back(at, WORD);
        self.poll(at)
    }

    #[inline(always)]
    fn write_back(&self, at: Address, len: usize) {
        self.flush(at, len);
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    fn signal(&self, at: Address, value: u32) {
        // Partner: the `Acquire` in `poll`.
        self.store(at, value, Release);
        self.flush(at, WORD);
    }

    #[inline]
    fn signal_before_poll(&self) {
        // Partner: this same fence on the other rank. Of two ranks that each signal and then poll
        // what the other signals, at least one sees the other.
        self.fence(SeqCst);
    }

    #[inline]
    fn stage_word(&self, at: Address, value: u32) {
        self.store(at, value, Relaxed);
        if !moves_whole_lines(self) {
            self.flush(at, WORD);
        }
    }

    #[inline(always)]
    fn stage(&self, at: Address, data: impl Data) {
        write_parts(self, at, data);
        if let Some((apart, len)) = apart_from_flag(self, at, data.size()) {
            self.flush(apart, len);
        }
    }

    #[inline]
    fn staged_word(&self, at: Address) -> u32 {
        if !moves_whole_lines(self) {
            self.invalidate(at, WORD);
        }
        self.load(at, Relaxed)
    }

    #[inline(always)]
    fn staged(&self, at: Address, into: &mut [u8]) {
        if let Some((apart, len)) = apart_from_flag(self, at, into.len()) {
            self.invalidate(apart, len);
        }
        self.read(at, into);
    }

    #[inline(always)]
    fn favours_first_line(&self) -> bool {
        usize::BITS >= 64 || self.cache_line() != CacheLine::Coherent
    }

    #[inline]
    fn take_over(&self, at: Address, len: usize) {
        self.invalidate(at, len);
    }

    #[inline(always)]
    fn put(&self, at: Address, data: impl Data) {
        write_parts(self, at, data);
        self.flush(at, data.size());
    }

    #[inline(always)]
    fn get(&self, at: Address, into: &mut [u8]) {
        self.invalidate(at, into.len());
        self.read(at, into);
    }

    #[inline]
    fn put_lines(&self, at: Address, data: impl Data, line_size: usize) {
        if self.cache_line() == CacheLine::Coherent {
            return self.put(at, data);
        }
        let (whole, tail) = data.divide(data.size() & !(line_size - 1));
        self.put(at, whole);
        if tail.size() > 0 {
            let mut padline = [0; MAX_LINE];
            let Parts { head, body } = tail.parts();
            copy(head, &mut padline);
            copy(body, &mut padline[head.len()..]);
            self.put(at.plus(whole.size()), &padline[..line_size]);
        }
    }

    #[inline]
    fn get_lines(&self, at: Address, into: &mut [u8], line_size: usize) {
        if self.cache_line() == CacheLine::Coherent {
            return self.get(at, into);
        }
        let (whole, tail) = into.split_at_mut(into.len() & !(line_size - 1));
        self.get(at, whole);
        if !tail.is_empty() {
            let mut padline = [0; MAX_LINE];
            self.get(at.plus(whole.len()), &mut padline[..line_size]);
            copy(&padline, tail);
        }
    }
}

#[inline(always)]
fn write_parts<M: Memory + ?Sized>(memory: &M, at: Address, data: impl Data) {
    let Parts { head, body } = data.parts();
    if !head.is_empty() {
        memory.write(at, head);
    }
    memory.write(at.plus(head.len()), body);
}

/// Copies as much as the shorter holds. `copy_from_slice` would bring formatting code for its panic.
#[inline(always)]
fn copy(from: &[u8], into: &mut [u8]) {
    for (into, from) in into.iter_mut().zip(from) {
        *into = *from;
    }
}

/// Whether a flag is never seen without what was written before it in the same `MIN_LINE` bytes.
#[inline(always)]
fn moves_whole_lines<M: Memory + ?Sized>(memory: &M) -> bool {
    matches!(memory.cache_line(), CacheLine::Coherent | CacheLine::Whole(MIN_LINE..))
}

/// Those of the staged bytes that the cache may move apart from the flag at the start of their line.
/// Even a whole cache line may be shorter than the geometry's.
#[inline(always)]
fn apart_from_flag<M: Memory + ?Sized>(
    memory: &M,
    at: Address,
    len: usize,
) -> Option<(Address, usize)> {
    let with_flag =
        if moves_whole_lines(memory) { MIN_LINE - at.offset as usize % MIN_LINE } else { 0 };
    (len > with_flag).then(|| (at.plus(with_flag), len - with_flag))
}
