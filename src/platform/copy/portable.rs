//! Copies for any architecture: a machine word at a time, and bytes at the ragged ends.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

use super::Span;

const WORD: usize = size_of::<usize>();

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

    pub fn prepare_to_write(self, _: &AtomicU32) {}
}

// The flag that announces the bytes orders these accesses, so they are all relaxed.
impl Copier {
    pub fn read(self, from: Span<'_>, into: &mut [u8]) {
        let (head, words, tail) = split(from);
        let mut into = into;
        for (shared, private) in head.iter().zip(take(&mut into, head.len())) {
            *private = shared.load(Relaxed);
        }
        let (whole, _) = take(&mut into, size_of_val(words)).as_chunks_mut::<WORD>();
        for (shared, private) in words.iter().zip(whole) {
            *private = shared.load(Relaxed).to_ne_bytes();
        }
        for (shared, private) in tail.iter().zip(into) {
            *private = shared.load(Relaxed);
        }
    }

    pub fn write(self, to: Span<'_>, bytes: &[u8]) {
        let (head, words, tail) = split(to);
        let (first, rest) = bytes.split_at(head.len().min(bytes.len()));
        let (whole, last) = rest.as_chunks::<WORD>();
        for (shared, private) in head.iter().zip(first) {
            shared.store(*private, Relaxed);
        }
        for (shared, private) in words.iter().zip(whole) {
            shared.store(usize::from_ne_bytes(*private), Relaxed);
        }
        for (shared, private) in tail.iter().zip(last) {
            shared.store(*private, Relaxed);
        }
    }
}

fn take<'a>(bytes: &mut &'a mut [u8], len: usize) -> &'a mut [u8] {
    bytes.split_off_mut(..len).unwrap_or_default()
}

fn split(span: Span<'_>) -> (&[AtomicU8], &[AtomicUsize], &[AtomicU8]) {
    // SAFETY: any initialised, interior-mutable bytes make a valid `AtomicUsize`.
    unsafe { span.0.align_to() }
}
