//! The static, and what it keeps for each core.

use core::fmt;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::error::Error;
use super::kernel::Kernel;
use super::mailbox::{Apart, Mailbox, Slot};
use crate::Rank;

/// The kinds of kick.
pub(super) const KICKS: usize = 8;
/// The callers of a core fall into at most so many groups. With no more cores than this, there are none.
pub(super) const GROUPS: usize = 8;

/// Calls, kicks and hotplug for the cores from 0 up to `CORES`, of which there are 1 to 255.
///
/// Any thread may use it, whether or not it is pinned. A new one is all zeros, so it takes no space in an image.
pub struct Smp<K, const CORES: usize> {
    /// The [name] of the core that stops all others for good.
    pub(super) stopper: AtomicU32,
    /// What stands in for the two tables where `CORES` is 0.
    lent: Option<(&'static [Core], &'static [Apart<Slot>])>,
    cores: [Core; CORES],
    /// By target, then by caller.
    slots: [[Apart<Slot>; CORES]; CORES],
    kernel: PhantomData<fn() -> K>,
}

/// Its three parts are read and written by different cores, at different times.
pub(super) struct Core {
    /// A [`Presence`], which only this core writes.
    pub presence: Apart<AtomicU32>,
    pub own: Apart<Own>,
    pub requests: Apart<Requests>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Offline = 0,
    Online,
    Stopped,
}

/// What only this core writes, and others seldom read.
pub(super) struct Own {
    /// 1 while this core is in a call of its own.
    pub is_calling: AtomicU32,
    /// For each kind of closure, the [name] of the caller whose one this core has begun. A default
    /// closure may poll, and so run one of the other kind.
    pub running: [AtomicU32; 2],
    /// How far the stop of the world has got that this core leads, and how far this core has followed another's.
    pub phase: AtomicU32,
    pub progress: AtomicU32,
    /// This core's place in the queue for each lock, or 0.
    pub tickets: [AtomicU32; 3],
}

/// Words that any core may set to 1, and that only this core clears.
pub(super) struct Requests {
    pub kicks: [AtomicU32; KICKS],
    /// Says that a caller in that group may have a call out, so that a target need not look at all rings.
    pub groups: [AtomicU32; GROUPS],
}

/// How a word names `core`, as 0 names none.
#[inline]
pub(super) fn name(core: Rank) -> u32 {
    u32::from(core.0) + 1
}

impl Core {
    const fn new() -> Self {
        const fn zeros<const N: usize>() -> [AtomicU32; N] {
            [const { AtomicU32::new(0) }; N]
        }
        let [presence, is_calling, phase, progress] = zeros();
        Core {
            presence: Apart(presence),
            own: Apart(Own { is_calling, running: zeros(), phase, progress, tickets: zeros() }),
            requests: Apart(Requests { kicks: zeros(), groups: zeros() }),
        }
    }
}

impl<K, const CORES: usize> Smp<K, CORES> {
    /// One in which every core is offline.
    pub const fn new() -> Self {
        const { assert!(CORES >= 1 && CORES <= Rank::LIMIT, "there are 1 to 255 cores") };
        Self::with_tables(None)
    }

    const fn with_tables(lent: Option<(&'static [Core], &'static [Apart<Slot>])>) -> Self {
        Smp {
            stopper: AtomicU32::new(0),
            lent,
            cores: [const { Core::new() }; _],
            slots: [const { [const { Apart(Slot::new()) }; _] }; _],
            kernel: PhantomData,
        }
    }
}

/// The C library learns the number of cores at run time.
#[doc(hidden)]
impl<K> Smp<K, 0> {
    /// The bytes that hold the tables for so many `cores`, at any alignment.
    pub const fn bytes(cores: usize) -> usize {
        cores * (size_of::<Core>() + cores * size_of::<Apart<Slot>>()) + align_of::<Core>() - 1
    }

    /// One for 1 to 255 `cores`, unless `room` is too small.
    pub fn in_memory(mut room: &'static mut [MaybeUninit<u8>], cores: usize) -> Option<Self> {
        (1..=Rank::LIMIT).contains(&cores).then_some(())?;
        let table = crate::memory::region::fill(&mut room, cores, Core::new)?;
        let slots = crate::memory::region::fill(&mut room, cores * cores, || Apart(Slot::new()))?;
        Some(Self::with_tables(Some((table, slots))))
    }
}

/// In place of indexing, whose panic would link in the formatting of numbers.
#[inline]
fn found<T>(entry: Option<T>) -> T {
    entry.unwrap_or_else(|| panic!("there is no such core"))
}

impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    #[inline]
    #[expect(unsafe_code)]
    fn tables(&self) -> (&[Core], &[Apart<Slot>]) {
        match CORES {
            // SAFETY: only `in_memory` makes one for 0 cores.
            0 => unsafe { self.lent.unwrap_unchecked() },
            _ => (&self.cores, self.slots.as_flattened()),
        }
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.tables().0.len()
    }

    #[inline]
    pub(super) fn core(&self, core: Rank) -> &Core {
        found(self.tables().0.get(core.index()))
    }

    /// The rings to `target`, by caller.
    #[inline]
    pub(super) fn slots(&self, target: Rank) -> &[Apart<Slot>] {
        let first = target.index() * self.count();
        found(self.tables().1.get(first..first + self.count()))
    }

    #[inline]
    pub(super) fn mailbox(&self, target: Rank, caller: Rank) -> Mailbox<'_, K> {
        Mailbox::of(found(self.slots(target).get(caller.index())))
    }

    /// The callers in each group.
    #[inline]
    pub(super) fn group_size(&self) -> usize {
        self.count().div_ceil(GROUPS)
    }

    /// The calling core, if it is in range.
    #[inline]
    pub(super) fn me(&self) -> Option<Rank> {
        Some(K::core()).filter(|&core| core < self.count()).map(|core| Rank(core as u8))
    }

    /// Runs `body` with interrupts masked, which keeps the thread on its core. `body` is told that core, and
    /// leaves any error in its second argument.
    #[inline]
    pub(super) fn pinned(
        &self,
        body: impl FnOnce(Rank, &mut Result<(), Error>),
    ) -> Result<(), Error> {
        let mut result = Ok(());
        K::masked(|_| match (K::core(), self.count()) {
            (core, cores) if core < cores => body(Rank(core as u8), &mut result),
            (core, cores) => result = Err(Error::NoSuchCore { core, cores }),
        });
        result
    }

    #[inline]
    pub(super) fn is(&self, core: Rank, presence: Presence) -> bool {
        K::load(&self.core(core).presence.0, Relaxed) == presence as u32
    }
}

#[cfg(any(feature = "hosted", feature = "sim"))]
impl<K: Kernel, const CORES: usize> Smp<K, CORES> {
    /// Makes it as new, for a run on cores that are stand-ins. Nothing else uses it meanwhile.
    pub(crate) fn reset(&self) {
        let (cores, slots) = self.tables();
        for Core { presence, own: Apart(own), requests: Apart(Requests { kicks, groups }) } in cores
        {
            let Own { is_calling, running, phase, progress, tickets } = own;
            let single = [&self.stopper, &presence.0, is_calling, phase, progress];
            let words = [&running[..], tickets, kicks, groups].into_iter().flatten().chain(single);
            words.for_each(|word| word.store(0, Relaxed));
        }
        slots.iter().for_each(|Apart(slot)| slot.reset());
    }
}

impl<K, const CORES: usize> Default for Smp<K, CORES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, const CORES: usize> fmt::Debug for Smp<K, CORES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Smp<{CORES}>")
    }
}
