//! The memory that a user lends to a router.

use core::fmt;

use super::alarms::Alarm;
use super::declaration::Table;
use super::list::List;
use super::mux::Mux;
use super::peer::Peer;
use super::slots::{Address, Pair, Slot};
use super::waiters::{Semaphore, Waiter, Waiters};
use crate::{Error, Rank};

/// A record's tag has twelve bits for the place.
const MAX_ENTRIES: usize = 1 << 12;

/// The type of the [`Storage`](crate::tasks::Storage) for a table, in a job of up to `ranks` ranks,
/// with up to `tasks` futures that wait at once.
///
/// ```
/// use mpb::tasks::{Channel, Table};
///
/// const TICKS: Channel<u64> = Channel::new("ticks");
/// const TABLE: &Table = &[TICKS.entry()];
///
/// type Storage = mpb::storage!(TABLE, ranks = 4, tasks = 16);
/// assert!(size_of::<Storage>() < 4096);
/// ```
#[macro_export]
macro_rules! storage {
    ($table:expr, ranks = $ranks:expr, tasks = $tasks:expr $(,)?) => {
        $crate::tasks::Storage<
            { $ranks },
            { $tasks },
            { $table.len() },
            { $crate::tasks::Needs::of($table, $ranks).queues },
            { $crate::tasks::Needs::of($table, $ranks).slots },
            { $crate::tasks::Needs::of($table, $ranks).bytes },
        >
    };
}

/// What a table needs of a [`Storage`].
#[doc(hidden)]
#[derive(Debug)]
pub struct Needs {
    pub queues: usize,
    pub slots: usize,
    pub bytes: usize,
}

impl Needs {
    pub const fn of(table: &Table, ranks: usize) -> Needs {
        Needs::checked(table, ranks)
            .expect("a table has at most 4,096 entries, with 4 GiB of messages")
    }

    const fn checked(table: &Table, ranks: usize) -> Option<Needs> {
        let (mut rest, mut slots, mut bytes) = (table, 0, 0);
        while let [entry, others @ ..] = rest
            && bytes <= u32::MAX as u64
        {
            slots += ranks as u64 * Pair::slots(entry) as u64;
            bytes += ranks as u64 * Pair::bytes(entry);
            rest = others;
        }
        if table.len() > MAX_ENTRIES || bytes > u32::MAX as u64 {
            return None;
        }
        Some(Needs {
            queues: table.len() * (2 * ranks + 1),
            slots: slots as usize,
            bytes: bytes as usize,
        })
    }
}

/// The messages and the wakers of one [`Router`](super::Router). Name its type with
/// [`storage!`](crate::storage).
pub struct Storage<
    const RANKS: usize,
    const TASKS: usize,
    const ENTRIES: usize,
    const QUEUES: usize,
    const SLOTS: usize,
    const BYTES: usize,
> {
    peers: [Peer; RANKS],
    waiters: [Waiter; TASKS],
    alarms: [Alarm; TASKS],
    inboxes: [List; ENTRIES],
    pairs: [[Pair; RANKS]; ENTRIES],
    semaphores: [Semaphore; QUEUES],
    slots: [Slot; SLOTS],
    bytes: [u8; BYTES],
}

/// Any [`Storage`] for `RANKS` ranks.
pub trait Lend<const RANKS: usize> {
    #[doc(hidden)]
    fn lend<'s>(&'s mut self, table: &'s Table, ranks: usize) -> Result<Mux<'s>, Error>;
}

macro_rules! for_any_storage {
    ([$($trait:tt)*] $body:tt) => {
        impl<
            const RANKS: usize,
            const TASKS: usize,
            const ENTRIES: usize,
            const QUEUES: usize,
            const SLOTS: usize,
            const BYTES: usize,
        > $($trait)* Storage<RANKS, TASKS, ENTRIES, QUEUES, SLOTS, BYTES> $body
    };
}

for_any_storage!([] {
    /// Storage that is not in use. It can be a static, or be lent to one router after another.
    pub const fn new() -> Self {
        Storage {
            peers: [Peer::NEW; _],
            waiters: [Waiter::FREE; _],
            alarms: [Alarm::UNSET; _],
            inboxes: [List::EMPTY; _],
            pairs: [[Pair::UNUSED; _]; _],
            semaphores: [Semaphore::EMPTY; _],
            slots: [Slot::FREE; _],
            bytes: [0; _],
        }
    }
});

for_any_storage!([Lend<RANKS> for] {
    fn lend<'s>(&'s mut self, table: &'s Table, ranks: usize) -> Result<Mux<'s>, Error> {
        let peers = self.peers.get_mut(..ranks).ok_or(Error::TooManyRanks { ranks, capacity: RANKS })?;
        let fits = |it: Needs| it.queues <= QUEUES && it.slots <= SLOTS && it.bytes <= BYTES;
        if table.len() > ENTRIES || !Needs::checked(table, ranks).is_some_and(fits) {
            return Err(Error::StorageTooSmall);
        }
        peers.fill(Peer::NEW);
        self.inboxes.fill(List::EMPTY);
        let (pairs, slots) = (self.pairs.as_flattened_mut(), &mut self.slots);
        let (mut first_slot, mut offset) = (0, 0);
        for (channel, entry) in table.iter().enumerate() {
            for rank in Rank::all(ranks) {
                let address = Address { channel: channel as u16, rank };
                pairs[channel * ranks + rank.index()] = Pair::new(entry, address, slots, (first_slot, offset));
                first_slot += Pair::slots(entry);
                offset += Pair::bytes(entry) as usize;
            }
        }
        let waiters = Waiters::new(&mut self.waiters, &mut self.semaphores, &mut self.alarms);
        Ok(Mux::new(table, peers, &mut self.inboxes, pairs, slots, &mut self.bytes, waiters))
    }
});

for_any_storage!([Default for] {
    fn default() -> Self {
        Self::new()
    }
});

for_any_storage!([fmt::Debug for] {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("ranks", &RANKS).field("tasks", &TASKS).finish()
    }
});
