//! Access to flags and lines. Every ordering, flush and invalidation of the protocol is here.
//!
//! Words that share a line with a flag are *staged*. A cache that moves lines whole carries them
//! along with the flag. On any other they are flushed before it, and fetched again after it.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::data::{Data, Parts};
use crate::platform::{Address, CacheLine, Location, Memory};

pub(crate) const WORD: usize = size_of::<u32>();
pub(crate) const MIN_LINE: usize = 32;
pub(crate) const MAX_LINE: usize = 128;

/// The protocol's verbs on any [`Memory`].
pub(crate) struct Lines<'m, M>(pub &'m M);

impl<M> Copy for Lines<'_, M> {}

impl<M> Clone for Lines<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Memory> Lines<'_, M> {
    /// Resolves `at` for an access to `len` bytes, and panics unless those lie in an MPB.
    #[expect(unsafe_code)]
    pub fn locate(self, at: Address, len: usize) -> M::Location {
        let end = (at.offset as usize).saturating_add(len);
        assert!(end <= self.0.mpb_len(at.rank), "an access outside the MPBs");
        // SAFETY: the bytes are in bounds, and the caller uses the location at once.
        unsafe { self.0.mpb(at.rank) }.plus(at.offset as usize)
    }

    /// Reads a flag afresh. What was written before it was signalled can then be read.
    #[inline]
    pub fn poll(self, at: M::Location) -> u32 {
        self.0.invalidate(at, WORD);
        // Partner: the `Release` in `signal`.
        self.0.load(at, Acquire)
    }

    /// Reads a flag afresh, for its own sake: nothing else is read on the strength of it.
    #[inline]
    pub fn glance(self, at: M::Location) -> u32 {
        self.0.invalidate(at, WORD);
        self.0.load(at, Relaxed)
    }

    /// As `glance`, in a line that code which this call has interrupted may be writing.
    #[inline]
    pub fn glance_own(self, at: M::Location) -> u32 {
        self.write_back(at, WORD);
        self.glance(at)
    }

    /// As `poll`, in such a line.
    #[inline]
    pub fn poll_own(self, at: M::Location) -> u32 {
        self.write_back(at, WORD);
        self.poll(at)
    }

    /// Flushes whatever the code which this call has interrupted has written in these bytes.
    #[inline]
    pub fn write_back(self, at: M::Location, len: usize) {
        self.0.flush(at, len);
    }

    /// Publishes a flag, after all that this rank has read or written so far.
    #[inline]
    pub fn signal(self, at: M::Location, value: u32) {
        // Partner: the `Acquire` in `poll`.
        self.0.store(at, value, Release);
        self.0.flush(at, WORD);
    }

    /// Overwrites a word that its reader polls only after a flag that is yet to be signalled.
    #[inline]
    pub fn scrub(self, at: M::Location, value: u32) {
        self.0.store(at, value, Relaxed);
        self.0.flush(at, WORD);
    }

    /// Keeps a later `poll` from passing an earlier `signal` or `get`.
    #[inline]
    pub fn signal_before_poll(self) {
        // Partner: this same fence on the other rank. Of two ranks that each signal and then poll
        // what the other signals, at least one sees the other.
        self.0.fence(SeqCst);
    }

    /// Writes a word within the same `MIN_LINE` bytes as a flag that is yet to be signalled.
    #[inline]
    pub fn stage_word(self, at: M::Location, value: u32) {
        self.0.store(at, value, Relaxed);
        if !moves_whole_lines(self.0) {
            self.0.flush(at, WORD);
        }
    }

    /// As `stage_word`, for bytes from `offset` on in the line that `flag` starts.
    #[cfg_attr(for_speed, inline(always))]
    pub fn stage(self, flag: M::Location, offset: usize, data: impl Data) {
        write_parts(self.0, flag.plus(offset), data);
        if let Some((apart, len)) = apart_from_flag(self.0, offset, data.size()) {
            self.0.flush(flag.plus(apart), len);
        }
    }

    /// Reads a word that was staged for a flag that has been polled.
    #[inline]
    pub fn staged_word(self, at: M::Location) -> u32 {
        if !moves_whole_lines(self.0) {
            self.0.invalidate(at, WORD);
        }
        self.0.load(at, Relaxed)
    }

    /// As `staged_word`, for bytes from `offset` on in the line that `flag` starts.
    #[cfg_attr(for_speed, inline(always))]
    pub fn staged(self, flag: M::Location, offset: usize, into: &mut [u8]) {
        if let Some((apart, len)) = apart_from_flag(self.0, offset, into.len()) {
            self.0.invalidate(flag.plus(apart), len);
        }
        self.0.read(flag.plus(offset), into);
    }

    /// Makes ready to write in lines that another rank wrote last, so that the rest of those lines
    /// is not written back stale.
    #[inline]
    pub fn take_over(self, at: M::Location, len: usize) {
        self.0.invalidate(at, len);
    }

    /// Writes bytes that a flag in another line will announce.
    #[inline]
    pub fn put(self, at: M::Location, data: impl Data) {
        write_parts(self.0, at, data);
        self.0.flush(at, data.size());
    }

    /// Reads bytes that a flag in another line has announced.
    #[inline]
    pub fn get(self, at: M::Location, into: &mut [u8]) {
        self.0.invalidate(at, into.len());
        self.0.read(at, into);
    }

    /// As `put`, but moves only whole lines through a cache that is not coherent. The tail then goes
    /// through a padline, so that no byte past the end of `data` is read.
    #[inline]
    pub fn put_lines(self, at: M::Location, data: impl Data, line_size: usize) {
        if self.0.cache_line() == CacheLine::Coherent {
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

    /// As `get`, but moves only whole lines through a cache that is not coherent. The tail then goes
    /// through a padline, so that no byte past the end of `into` is written.
    #[inline]
    pub fn get_lines(self, at: M::Location, into: &mut [u8], line_size: usize) {
        if self.0.cache_line() == CacheLine::Coherent {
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

#[inline]
fn write_parts<M: Memory>(memory: &M, at: M::Location, data: impl Data) {
    let Parts { head, body } = data.parts();
    if !head.is_empty() {
        memory.write(at, head);
    }
    memory.write(at.plus(head.len()), body);
}

/// Copies as much as the shorter holds. `copy_from_slice` would bring formatting code for its panic.
#[inline]
fn copy(from: &[u8], into: &mut [u8]) {
    for (into, from) in into.iter_mut().zip(from) {
        *into = *from;
    }
}

/// Whether a flag is never seen without what was written before it in the same `MIN_LINE` bytes.
#[inline]
fn moves_whole_lines<M: Memory>(memory: &M) -> bool {
    matches!(memory.cache_line(), CacheLine::Coherent | CacheLine::Whole(MIN_LINE..))
}

/// The offset and length of those staged bytes that the cache may move apart from their flag. Even a
/// whole cache line may be shorter than the geometry's.
#[inline]
fn apart_from_flag<M: Memory>(memory: &M, offset: usize, len: usize) -> Option<(usize, usize)> {
    let with_flag = if moves_whole_lines(memory) { MIN_LINE - offset } else { 0 };
    (len > with_flag).then(|| (offset + with_flag, len - with_flag))
}
