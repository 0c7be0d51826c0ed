//! Copies for any architecture: a machine word at a time, and bytes at the ragged ends.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use super::Span;

/// There is only one way to copy here.
#[derive(Clone, Copy, Debug)]
pub(in crate::platform) struct Copier;

#[cfg_attr(target_arch = "x86_64", expect(dead_code, reason = "only the tests' yardstick"))]
impl Copier {
    pub fn without_vectors() -> Self {
        Copier
    }

    #[cfg(feature = "hosted")]
    pub fn widest() -> Self {
        Copier
    }
}

// The flag that announces the bytes orders these accesses, so they are all relaxed.
impl Copier {
    pub fn read(self, from: Span<'_>, mut into: &mut [u8]) {
        let mut from = from.0;
        while let Some(byte) = from.first() {
            let words = leading_words(from);
            for (shared, private) in words.iter().zip(into.as_chunks_mut().0) {
                *private = shared.load(Relaxed).to_ne_bytes();
            }
            if words.is_empty() {
                into[0] = byte.load(Relaxed);
            }
            let done = size_of_val(words).max(1);
            (from, into) = (&from[done..], &mut into[done..]);
        }
    }

    pub fn write(self, to: Span<'_>, mut bytes: &[u8]) {
        let mut to = to.0;
        while let Some(byte) = to.first() {
            let words = leading_words(to);
            for (shared, private) in words.iter().zip(bytes.as_chunks().0) {
                shared.store(usize::from_ne_bytes(*private), Relaxed);
            }
            if words.is_empty() {
                byte.store(bytes[0], Relaxed);
            }
            let done = size_of_val(words).max(1);
            (to, bytes) = (&to[done..], &bytes[done..]);
        }
    }
}

/// The whole words that `bytes` start with: none if they are not aligned.
#[inline(always)]
fn leading_words(bytes: &[AtomicU8]) -> &[AtomicUsize] {
    let start = bytes.as_ptr().cast::<AtomicUsize>();
    if !start.is_aligned() {
        return &[];
    }
    // SAFETY: the words lie in `bytes`, and any initialised, interior-mutable bytes make valid ones.
    unsafe { core::slice::from_raw_parts(start, bytes.len() / size_of::<usize>()) }
}
