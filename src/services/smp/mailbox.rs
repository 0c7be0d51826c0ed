//! The ring from one core to another. It has one slot, as a core makes one call at a time.
//!
//! As on a lane of [calls](crate::calls), the credit is the answer. With one slot, both ends are always
//! at the credit's position, so neither keeps any state, and nothing is lost when a core goes offline.
#![expect(unsafe_code)]

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::{MaybeUninit, needs_drop, transmute};
use core::sync::atomic::{AtomicU32, Ordering};

use super::kernel::Kernel;
use crate::Rank;
use crate::memory::lines::Lines;
use crate::platform::{CacheLine, Direct, Memory, RawLocation};
use crate::ring::{Consumer, Flag, Kind, Next, Position, Producer, Ring, Signals};

/// A call's closure, which is told the core that it runs on.
pub(super) type Closure<'c> = dyn Fn(Rank) + 'c;

/// A closure that runs only where its core could take an interrupt,
pub(super) const DEFAULT: Kind = Kind(0);
/// and one that may also run in masked code.
pub(super) const ANYWHERE: Kind = Kind(1);

/// A `T` with cache lines of its own, on the architectures that have coherent caches.
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"),
    repr(align(64))
)]
pub(super) struct Apart<T>(pub T);

/// The call and its answer share a line, which then crosses between the cores only twice.
pub(super) struct Slot {
    stamp: AtomicU32,
    credit: AtomicU32,
    closure: UnsafeCell<MaybeUninit<&'static Closure<'static>>>,
    room: UnsafeCell<MaybeUninit<Room>>,
}

/// The rest of the line, for a small closure.
type Room = [usize; 4];

// SAFETY: the functions that reach the cells leave it to their callers to keep those accesses apart.
unsafe impl Sync for Slot {}
// SAFETY: a slot is moved only while no call borrows it, and its closure is then never read.
unsafe impl Send for Slot {}

impl Slot {
    pub const fn new() -> Self {
        let (closure, room) =
            (UnsafeCell::new(MaybeUninit::uninit()), UnsafeCell::new(MaybeUninit::uninit()));
        Slot { stamp: AtomicU32::new(0), credit: AtomicU32::new(0), closure, room }
    }

    #[cfg(any(feature = "hosted", feature = "sim"))]
    pub fn reset(&self) {
        [&self.stamp, &self.credit].into_iter().for_each(|word| word.store(0, Ordering::Relaxed));
    }
}

pub(super) struct Mailbox<'s, K>(&'s Slot, Words<K>);

impl<'s, K: Kernel> Mailbox<'s, K> {
    #[inline]
    pub fn of(Apart(slot): &'s Apart<Slot>) -> Self {
        Mailbox(slot, Words(PhantomData))
    }

    /// A quick look, which may take a ring for busy whose call was retracted.
    #[inline]
    pub fn is_idle(&self) -> bool {
        Consumer::is_idle(self)
    }

    /// The target's latest answer. All that it did before can be read.
    #[inline]
    pub fn answer(&self) -> Flag {
        Producer::flag(self)
    }

    /// The kind of the call that follows `answer`, if there is one.
    #[inline]
    pub fn call_after(&self, answer: Flag) -> Option<Kind> {
        match Consumer::at(answer.credit()).peek(self) {
            Next::Full(kind) => Some(kind),
            Next::Empty | Next::Cut => None,
        }
    }

    /// Moves a small `closure` into the slot, so that its target need not fetch a line of the caller's stack,
    /// and gives where it is now.
    ///
    /// # Safety
    ///
    /// The caller is this ring's, and has no call out. It uses the result only until its next call, and
    /// `closure` no more.
    #[inline]
    pub unsafe fn hold<F>(self, closure: &'s F) -> &'s F {
        if size_of::<F>() > size_of::<Room>()
            || align_of::<F>() > align_of::<Room>()
            || needs_drop::<F>()
        {
            return closure;
        }
        let room = self.0.room.get().cast::<F>();
        // SAFETY: it fits, and the target reads the room only for a call that is out. A copy of what needs no
        // drop, and is not used again, is a move.
        unsafe {
            room.copy_from_nonoverlapping(closure, 1);
            &*room
        }
    }

    /// # Safety
    ///
    /// The caller is this ring's, and has no call out. It keeps `closure` alive until it is answered, or
    /// until it is retracted and the target is not running it. The closure may run on that core.
    #[inline]
    pub unsafe fn send(&self, kind: Kind, closure: &Closure<'_>) {
        // SAFETY: the caller's promise. The target reads the cell only for a call that is out.
        unsafe {
            let closure = transmute::<&Closure<'_>, &'static Closure<'static>>(closure);
            self.0.closure.get().write(MaybeUninit::new(closure));
        }
        Producer::at(self.answer().credit()).publish(self, self.slot(Position::ZERO), kind, 1);
    }

    /// Takes back the call that follows `answer`, if there is one. The target may have begun it.
    #[inline]
    pub fn retract(&self, answer: Flag) {
        Producer::at(answer.credit()).retract(self);
    }

    /// # Safety
    ///
    /// A call is out, and its caller waits for as long as the result is used.
    #[inline]
    pub unsafe fn closure(&self) -> &Closure<'_> {
        // SAFETY: the caller's promise.
        unsafe { self.0.closure.get().read().assume_init() }
    }

    /// Answers the call that follows `answer`. One that `has_panicked` is rejected.
    #[inline]
    pub fn finish(&self, answer: Flag, has_panicked: bool) {
        let mut consumer = Consumer::at(self.after(answer.credit()));
        consumer.set(Signals::REJECTING, has_panicked);
        consumer.write_signals(self);
    }
}

impl<K: Kernel> Ring for &Mailbox<'_, K> {
    type Memory = Words<K>;

    const SLOT: u32 = Position::SLOT;
    // A caller spins, and sends its IPIs once all its calls are out.
    const SLEEPS: bool = false;

    #[inline]
    fn lines(&self) -> Lines<'_, Words<K>> {
        Lines(&self.1)
    }

    #[inline]
    fn lap(self) -> u32 {
        Self::SLOT
    }

    #[inline]
    fn slot(self, _: Position) -> RawLocation {
        // SAFETY: the ends only load and store the word, and only while they borrow the slot.
        unsafe { RawLocation::of(&self.0.stamp) }
    }

    #[inline]
    fn flag(self) -> RawLocation {
        // SAFETY: as above.
        unsafe { RawLocation::of(&self.0.credit) }
    }
}

/// Coherent memory with no MPBs, whose words are reached as the kernel says.
pub(super) struct Words<K>(PhantomData<fn() -> K>);

impl<K: Kernel> Memory for Words<K> {
    type Location = RawLocation;

    #[inline]
    fn load(&self, at: RawLocation, order: Ordering) -> u32 {
        K::load(at.word(), order)
    }

    #[inline]
    fn store(&self, at: RawLocation, value: u32, order: Ordering) {
        K::store(at.word(), value, order);
    }

    fn fence(&self, order: Ordering) {
        K::fence(order);
    }

    unsafe fn mpb(&self, rank: Rank) -> RawLocation {
        // SAFETY: the caller's promise.
        unsafe { Direct::UNMAPPED.mpb(rank) }
    }

    fn mpb_len(&self, _: Rank) -> usize {
        0
    }

    fn is_supervised(&self) -> bool {
        false
    }

    fn cache_line(&self) -> CacheLine {
        CacheLine::Coherent
    }

    fn read(&self, at: RawLocation, into: &mut [u8]) {
        Direct::UNMAPPED.read(at, into);
    }

    fn write(&self, at: RawLocation, bytes: &[u8]) {
        Direct::UNMAPPED.write(at, bytes);
    }

    #[inline]
    fn flush(&self, _: RawLocation, _: usize) {}

    #[inline]
    fn invalidate(&self, _: RawLocation, _: usize) {}
}
