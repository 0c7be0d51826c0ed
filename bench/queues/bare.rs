//! Two rings with no handshake, errors or sleep, which show what this machine allows.
//!
//! Each still loads one word after a send, as a channel must that can wake its receiver.
#![expect(unsafe_code)]

use std::hint::black_box;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, compiler_fence};

use crate::batch::{Apart, End};
use crate::plain::{DEPTH, crossed, spin};

const LINE: usize = 64;
/// A stamp and a length.
const HEADER: usize = 8;
/// As many as a fast box of the default geometry has.
const LINES: u32 = 256;

#[repr(C)]
struct Shared {
    credit: Apart<AtomicU32>,
    doorbell: Apart<AtomicU32>,
    words: [AtomicU32; 1 << 15],
}

/// One direction, as one of its ends sees it. It counts in slots or in lines.
pub struct Cursor {
    shared: &'static Shared,
    next: u32,
    limit: u32,
    count: u32,
}

impl Cursor {
    fn pair(count: u32) -> (Cursor, Cursor) {
        // SAFETY: zeros are valid atomics.
        let shared = &*Box::leak(unsafe { Box::<Shared>::new_zeroed().assume_init() });
        let end = || Cursor { shared, next: 0, limit: count, count: black_box(count) };
        (end(), end())
    }

    /// The stamp at byte `offset`, and the item behind it.
    #[inline(always)]
    fn at<const N: usize>(&self, offset: usize) -> (&'static AtomicU32, *mut [u8; N]) {
        let start = self.shared.words.as_ptr().wrapping_byte_add(offset);
        // SAFETY: the largest ring, and a record that runs over its end, fit in `words`.
        (unsafe { &*start }, start.wrapping_byte_add(HEADER).cast_mut().cast())
    }

    #[inline(always)]
    fn put<const N: usize>(&mut self, offset: usize, step: u32, item: &[u8; N], has_length: bool) {
        spin(|| {
            if self.limit - self.next < step {
                self.limit = self.shared.credit.0.load(Acquire) + self.count;
            }
            (self.limit - self.next >= step).then_some(())
        });
        let (stamp, place) = self.at(offset);
        self.next += step;
        // SAFETY: the credit has given these bytes to this end.
        unsafe {
            place.write(*item);
            has_length.then(|| place.cast::<u32>().sub(1).write(N as u32));
        }
        stamp.store(self.next, Release);
        compiler_fence(SeqCst);
        assert!(self.shared.doorbell.0.load(Relaxed) == 0);
    }

    #[inline(always)]
    fn get<const N: usize>(&mut self, offset: usize, step: u32, has_length: bool) -> [u8; N] {
        let (stamp, place) = self.at::<N>(offset);
        self.next += step;
        spin(|| (stamp.load(Acquire) == self.next).then_some(()));
        // SAFETY: the stamp has given these bytes to this end.
        unsafe {
            assert!(!has_length || place.cast::<u32>().sub(1).read() == N as u32);
            place.read()
        }
    }
}

/// Slots whose size and number the compiler knows, with credit for each.
struct Slots((Cursor, Cursor));

pub fn slots<const N: usize>() -> [impl End<N>; 2] {
    crossed(|| Cursor::pair(DEPTH as u32)).map(Slots)
}

/// No slot of a line or less lies in two lines, and each larger one starts a line.
#[inline(always)]
fn slot_at<const N: usize>(number: u32) -> usize {
    let size = (HEADER + N).next_power_of_two().min((HEADER + N).next_multiple_of(LINE));
    number as usize % DEPTH * size
}

impl<const N: usize> End<N> for Slots {
    #[inline(always)]
    fn send(&mut self, item: &[u8; N]) {
        let (to, _) = &mut self.0;
        to.put(slot_at::<N>(to.next), 1, item, false);
    }

    #[inline(always)]
    fn recv(&mut self, item: &mut [u8; N]) {
        let (_, from) = &mut self.0;
        *item = from.get(slot_at::<N>(from.next), 1, false);
        from.shared.credit.0.store(from.next, Release);
    }
}

/// Records of whole lines in a ring whose size the compiler does not know, with credit for each half lap.
pub struct Records((Cursor, Cursor));

pub fn records() -> [Records; 2] {
    crossed(|| Cursor::pair(LINES)).map(Records)
}

impl<const N: usize> End<N> for Records {
    #[inline(never)]
    fn send(&mut self, item: &[u8; N]) {
        let ((to, _), lines) = (&mut self.0, (HEADER + N).div_ceil(LINE) as u32);
        to.put((to.next & (to.count - 1)) as usize * LINE, lines, item, true);
    }

    #[inline(never)]
    fn recv(&mut self, item: &mut [u8; N]) {
        let ((_, from), lines) = (&mut self.0, (HEADER + N).div_ceil(LINE) as u32);
        let first = from.next;
        *item = from.get((first & (from.count - 1)) as usize * LINE, lines, true);
        if first ^ from.next >= from.count / 2 {
            from.shared.credit.0.store(from.next, Release);
        }
    }
}
