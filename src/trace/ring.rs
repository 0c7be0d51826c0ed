//! Where a rank's events and counters are kept.
//!
//! ```text
//! header | what was sent to each rank | slots
//! ```
//!
//! A ring holds no pointer, so it can be read from a dump. It has one writer at a time, and so needs
//! only loads and stores.

use core::fmt;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::time::Duration;

use super::slot::{Kind, NAME_PIECE, NAME_START, Slot};
use super::statistics::{Statistics, Traffic};
use crate::platform::event::Event;
use crate::{Instant, Rank, Source};

/// "mpb-trace" and three bytes that text does not have.
const MAGIC: [u32; 3] = [0x2d62_706d, 0x6361_7274, 0xf3f2_f165];
const VERSION: u32 = 1;
const LONGEST_NAME: usize = 255;
/// What each printed line starts with, and the words in it.
const PREFIX: &str = "mpb-trace";
const WORDS_PER_LINE: usize = 16;

/// The header's words. Each of those from `Head` on is the lower half of a 64-bit number.
#[derive(Clone, Copy)]
enum Field {
    Version = 3,
    Rank = 4,
    Ranks = 5,
    /// A power of two, or 0.
    Slots = 6,
    TicksPerMilli = 7,
    /// The spans that are open.
    Depth = 8,
    /// One more than the depth of the wait that is under way, or 0.
    WaitDepth = 9,
    /// Whether the next message to be sent has been counted as having found its lane full.
    IsFull = 10,
    IsAttaching = 11,
    /// The slots ever written.
    Head = 12,
    /// Those of them that held the rest of a name.
    Names = 14,
    /// The events of other writers, for which there was no ring.
    Unrecorded = 16,
    WaitStart = 18,
    Waiting = 20,
    Sleeps = 22,
    Doorbells = 24,
    FullLanes = 26,
    ReceivedMessages = 28,
    ReceivedBytes = 30,
}

const HEADER: usize = 32;

/// Why words cannot be used as a [`Ring`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum RingError {
    /// There is no room for the counters or, in a dump, the ring is cut short.
    #[error("the trace ring needs {needed} words, but has {len}")]
    TooSmall { len: usize, needed: usize },
    /// The job has no such rank, or has too many.
    #[error("there is no rank {rank} in a job of {ranks}")]
    NoSuchRank { rank: Rank, ranks: usize },
    /// The words do not start as a ring does.
    #[error("this is not a trace ring")]
    NotARing,
    /// Another release wrote it.
    #[error("the trace ring has format version {0}, but this build reads version {VERSION}")]
    Version(u32),
}

/// The lengths, in words, that the header of a ring gives. See [`Ring::trim`].
#[cfg(feature = "trace")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// The ring as it was made.
    pub whole: usize,
    /// The start of the ring, up to the first slot that has never been written.
    pub written: usize,
    /// The smallest ring that holds the same events.
    pub trimmed: usize,
}

/// One rank's counters and its latest events, in words that you lend.
///
/// When it is full, each event takes the place of the oldest, and [`dropped`](Self::dropped) counts
/// those. An event takes four words, and a message about seven events.
///
/// ```
/// use core::sync::atomic::AtomicU32;
/// use mpb::trace::{Event, Ring};
/// use mpb::{Instant, Rank};
///
/// static WORDS: [AtomicU32; Ring::words(2, 4)] = [const { AtomicU32::new(0) }; _];
///
/// let ring = Ring::new(&WORDS, Rank(0), 2)?;
/// for nanos in 0..6 {
///     ring.record(Event::Doorbell(Rank(1)), || Instant::from_nanos(nanos));
/// }
/// assert_eq!((ring.statistics().doorbells, ring.dropped()), (6, 3));
/// # Ok::<(), mpb::trace::RingError>(())
/// ```
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    header: &'a [AtomicU32; HEADER],
    /// Messages and bytes.
    sent: &'a [[AtomicU32; 4]],
    slots: &'a [[AtomicU32; 4]],
}

impl<'a> Ring<'a> {
    /// The words that a ring of `events`, a power of two, takes in a job of `ranks`. With no events
    /// it only counts.
    pub const fn words(ranks: usize, events: usize) -> usize {
        (ranks.saturating_add(events).saturating_mul(4)).saturating_add(HEADER)
    }

    /// `events`, rounded up to what a ring can have.
    #[cfg(any(feature = "sim", feature = "trace"))]
    pub(crate) fn slots_for(events: usize) -> usize {
        if events == 0 { 0 } else { events.checked_next_power_of_two().unwrap_or(usize::MAX) }
    }

    /// Makes an empty ring for `rank` in a job of `ranks`. It holds the largest power of two of
    /// events that fits.
    pub fn new(words: &'a [AtomicU32], rank: Rank, ranks: usize) -> Result<Self, RingError> {
        let room = Self::divide(words, rank, ranks, 0).map(|_| words.len() - Self::words(ranks, 0));
        let slots = (room? / 4).checked_ilog2().map_or(0, |bits| 1 << bits.min(30));
        let ring = Self::divide(words, rank, ranks, slots)?;
        words[..Self::words(ranks, 0)].iter().for_each(|word| word.store(0, Relaxed));
        ring.set(Field::Version, VERSION);
        ring.set(Field::Rank, rank.0.into());
        ring.set(Field::Ranks, ranks as u32);
        ring.set(Field::Slots, slots as u32);
        ring.set(Field::TicksPerMilli, 1_000_000);
        ring.header.iter().zip(MAGIC).for_each(|(word, magic)| word.store(magic, Release));
        Ok(ring)
    }

    /// The ring that was made at the start of `words`, or of what they are a dump of.
    #[doc(hidden)]
    pub fn open(words: &'a [AtomicU32]) -> Result<Self, RingError> {
        let word = |index: usize| words.get(index).map_or(0, |word| word.load(Relaxed));
        if (0..MAGIC.len()).any(|index| word(index) != MAGIC[index]) {
            return Err(RingError::NotARing);
        }
        let [version, rank, ranks, slots] =
            [Field::Version, Field::Rank, Field::Ranks, Field::Slots].map(|it| word(it as usize));
        match u8::try_from(rank) {
            _ if version > 0xff || version == 0 => Err(RingError::NotARing),
            _ if version != VERSION => Err(RingError::Version(version)),
            Ok(rank) if slots.count_ones() <= 1 => {
                Self::divide(words, Rank(rank), ranks as usize, slots as usize)
            }
            _ => Err(RingError::NotARing),
        }
    }

    /// Makes a copy of a ring's `header` that of the smallest ring with the same events, so that a
    /// reader needs no memory for slots that were never written.
    #[cfg(feature = "trace")]
    #[doc(hidden)]
    pub fn trim(header: &[AtomicU32; HEADER]) -> Result<Extent, RingError> {
        let whole = match Ring::open(header) {
            Err(RingError::TooSmall { needed, .. }) => needed,
            other => other?.size_in_words(),
        };
        let ring = Ring { header, sent: &[], slots: &[] };
        let [ranks, slots] = [Field::Ranks, Field::Slots].map(|field| ring.get(field) as usize);
        let written = ring.count(Field::Head).min(slots as u64) as usize;
        // The slot at the head is never read, so a ring needs one more than it has events.
        let kept = Self::slots_for(written + 1).min(slots);
        ring.set(Field::Slots, kept as u32);
        let [written, trimmed] = [written, kept].map(|slots| Self::words(ranks, slots));
        Ok(Extent { whole, written, trimmed })
    }

    #[inline]
    fn divide(
        words: &'a [AtomicU32],
        rank: Rank,
        ranks: usize,
        slots: usize,
    ) -> Result<Self, RingError> {
        if rank.index() >= ranks || ranks > Rank::LIMIT {
            return Err(RingError::NoSuchRank { rank, ranks });
        }
        let needed = Self::words(ranks, slots);
        let parts = words.get(..needed).and_then(<[_]>::split_first_chunk);
        let (header, rest) = parts.ok_or(RingError::TooSmall { len: words.len(), needed })?;
        let (sent, slots) = rest.as_chunks().0.split_at(ranks);
        Ok(Ring { header, sent, slots })
    }

    /// The rank whose ring it is.
    #[doc(hidden)]
    pub fn rank(&self) -> Rank {
        Rank(self.get(Field::Rank) as u8)
    }

    /// The number of ranks in its job.
    #[doc(hidden)]
    pub fn ranks(&self) -> usize {
        self.sent.len()
    }

    /// The words that it takes.
    #[doc(hidden)]
    pub fn size_in_words(&self) -> usize {
        Self::words(self.sent.len(), self.slots.len())
    }

    /// Counts `event` and keeps it. `now` is called at most once.
    ///
    /// Calls that overlap may garble the trace, and nothing else. [`Traced`](super::Traced) masks
    /// interrupts for each.
    #[inline]
    #[doc(hidden)]
    pub fn record(&self, event: Event<'_>, now: impl FnOnce() -> Instant) {
        let (depth, wait_depth) = (self.get(Field::Depth), self.get(Field::WaitDepth));
        // What an interrupt handler does inside a wait is deeper, and does not end it.
        let mut ends_wait = wait_depth > depth;
        let (mut name, mut depth_after) = (&[][..], depth);
        let slot = match event {
            Event::Call(text) | Event::Span(text) => {
                let kind = if matches!(event, Event::Call(_)) { Kind::Call } else { Kind::Span };
                name = &text.as_bytes()[..text.floor_char_boundary(LONGEST_NAME)];
                (ends_wait, depth_after) = (false, depth.wrapping_add(1));
                Slot::named(kind, name)
            }
            Event::Copy => {
                depth_after = depth.wrapping_add(1);
                Slot::new(Kind::Copy)
            }
            Event::Sleep => {
                self.add(Field::Sleeps, 1);
                (ends_wait, depth_after) = (false, depth.wrapping_add(1));
                Slot::new(Kind::Sleep)
            }
            Event::End => {
                depth_after = depth.saturating_sub(1);
                Slot::new(Kind::End)
            }
            Event::Wait(_) if wait_depth != 0 => return,
            Event::Wait(peer) => return self.begin_wait(peer, depth, now()),
            Event::Sent(message) => {
                if let Some([messages @ .., _, _]) = self.sent.get(message.peer.index()) {
                    add(messages, 1);
                }
                if let Some([_, _, bytes @ ..]) = self.sent.get(message.peer.index()) {
                    add(bytes, message.len.into());
                }
                self.set(Field::IsFull, 0);
                Slot::of_message(Kind::Sent, message)
            }
            Event::Received(message) => {
                self.add(Field::ReceivedMessages, 1);
                self.add(Field::ReceivedBytes, message.len.into());
                Slot::of_message(Kind::Received, message)
            }
            Event::Attaching(begins) => return self.set(Field::IsAttaching, begins.into()),
            Event::Full(_) if self.get(Field::IsFull) != 0 => return,
            Event::Full(peer) => {
                self.set(Field::IsFull, 1);
                self.add(Field::FullLanes, 1);
                ends_wait = false;
                Slot::about(Kind::Full, peer)
            }
            Event::Doorbell(peer) => {
                self.add(Field::Doorbells, 1);
                ends_wait = false;
                Slot::about(Kind::Doorbell, peer)
            }
        };
        self.set(Field::Depth, depth_after);
        if self.slots.is_empty() && !ends_wait {
            return;
        }
        let now = now().as_nanos();
        if ends_wait {
            self.end_wait(now);
        }
        self.push(slot.at(now, ends_wait));
        for piece in name.get(NAME_START..).unwrap_or_default().chunks(NAME_PIECE) {
            self.push(Slot::of_name(piece));
            self.add(Field::Names, 1);
        }
    }

    #[inline]
    fn begin_wait(&self, peer: Source, depth: u32, now: Instant) {
        self.set(Field::WaitDepth, depth.wrapping_add(1));
        store(self.pair(Field::WaitStart), now.as_nanos());
        let slot = match peer {
            Source::Rank(peer) => Slot::about(Kind::Wait, peer),
            Source::Any => Slot::new(Kind::WaitForAny),
        };
        self.push(slot.at(now.as_nanos(), false));
    }

    #[inline]
    fn end_wait(&self, now: u64) {
        self.set(Field::WaitDepth, 0);
        if self.get(Field::IsAttaching) == 0 {
            self.add(Field::Waiting, now.saturating_sub(self.count(Field::WaitStart)));
        }
    }

    #[inline]
    fn push(&self, Slot(words): Slot) {
        let index = self.get(Field::Head) as usize & self.slots.len().wrapping_sub(1);
        if let Some(slot) = self.slots.get(index) {
            // A rank that is killed halfway leaves only the slot at the head torn, which is not read.
            slot.iter().zip(words).for_each(|(word, value)| word.store(value, Release));
            self.add(Field::Head, 1);
        }
    }

    /// Ends all spans, and any wait. It is for a ring whose writer has stopped without doing that.
    #[doc(hidden)]
    pub fn end_spans(&self, now: Instant) {
        if self.get(Field::WaitDepth) != 0 {
            self.end_wait(now.as_nanos());
        }
        if self.get(Field::Depth) != 0 {
            self.set(Field::Depth, 0);
            self.push(Slot::new(Kind::Start).at(now.as_nanos(), false));
        }
    }

    /// Its counters. A wait counts once it has ended.
    pub fn statistics(&self) -> Statistics {
        Statistics {
            sent: Rank::all(self.ranks()).map(|peer| self.sent_to(peer)).sum(),
            received: Traffic {
                messages: self.count(Field::ReceivedMessages),
                bytes: self.count(Field::ReceivedBytes),
            },
            waiting: Duration::from_nanos(self.to_nanos(self.count(Field::Waiting))),
            sleeps: self.count(Field::Sleeps),
            doorbells: self.count(Field::Doorbells),
            full_lanes: self.count(Field::FullLanes),
        }
    }

    /// What its rank has sent to `peer`.
    pub(crate) fn sent_to(&self, peer: Rank) -> Traffic {
        let Some([messages, bytes]) = self.sent.get(peer.index()).map(|it| it.as_chunks().0) else {
            return Traffic::default();
        };
        Traffic { messages: load(messages), bytes: load(bytes) }
    }

    /// How many events it has had no room for.
    pub fn dropped(&self) -> u64 {
        let kept = self.slots().filter(|slot| !slot.is(Kind::Name)).count() as u64;
        let events = self.count(Field::Head).saturating_sub(self.count(Field::Names));
        events.saturating_sub(kept).saturating_add(self.count(Field::Unrecorded))
    }

    /// Gives `print_line` all of the ring as lines of text, which `mpbinspect trace` finds in a
    /// console's log. Those of several ranks may be mixed. Each has at most 160 bytes.
    pub fn print(&self, mut print_line: impl FnMut(fmt::Arguments<'_>)) {
        let used = self.count(Field::Head).min(self.slots.len() as u64) as usize;
        let (mut offset, rank) = (0, self.rank());
        for part in [self.header, self.sent.as_flattened(), self.slots[..used].as_flattened()] {
            for words in part.chunks(WORDS_PER_LINE) {
                let hex = fmt::from_fn(|f| {
                    words.iter().try_for_each(|word| write!(f, "{:08x}", word.load(Relaxed)))
                });
                print_line(format_args!("{PREFIX} {rank} {offset} {hex};"));
                offset += words.len();
            }
        }
        print_line(format_args!("{PREFIX} {rank} {offset} end {};", self.size_in_words()));
    }

    /// From the oldest to the latest.
    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> + use<'a> {
        let (head, slots) = (self.count(Field::Head), self.slots);
        let first = head.saturating_sub(slots.len().saturating_sub(1) as u64);
        (first..head).map(move |index| {
            Slot(slots[index as usize & (slots.len() - 1)].each_ref().map(|it| it.load(Relaxed)))
        })
    }

    pub(super) fn to_nanos(self, ticks: u64) -> u64 {
        let per_milli = u64::from(self.get(Field::TicksPerMilli).max(1));
        let whole = (ticks / per_milli).saturating_mul(1_000_000);
        whole.saturating_add(ticks % per_milli * 1_000_000 / per_milli)
    }

    /// For a ring whose times are not nanoseconds.
    #[cfg(feature = "trace")]
    pub(crate) fn set_ticks_per_milli(&self, ticks: u32) {
        self.set(Field::TicksPerMilli, ticks);
    }

    /// Any thread may call it at any time.
    #[cfg(feature = "trace")]
    pub(crate) fn count_unrecorded(&self) {
        let [lower, upper] = self.pair(Field::Unrecorded);
        upper.fetch_add((lower.fetch_add(1, Relaxed) == u32::MAX).into(), Relaxed);
    }

    #[inline]
    fn get(&self, field: Field) -> u32 {
        self.header[field as usize].load(Relaxed)
    }

    #[inline]
    fn set(&self, field: Field, value: u32) {
        self.header[field as usize].store(value, Relaxed);
    }

    #[inline]
    fn pair(&self, field: Field) -> &[AtomicU32; 2] {
        &self.header.as_chunks().0[field as usize / 2]
    }

    #[inline]
    fn count(&self, field: Field) -> u64 {
        load(self.pair(field))
    }

    #[inline]
    fn add(&self, field: Field, amount: u64) {
        add(self.pair(field), amount);
    }
}

#[inline]
fn load([lower, upper]: &[AtomicU32; 2]) -> u64 {
    u64::from(upper.load(Relaxed)) << 32 | u64::from(lower.load(Relaxed))
}

#[inline]
fn store([lower, upper]: &[AtomicU32; 2], value: u64) {
    lower.store(value as u32, Release);
    upper.store((value >> 32) as u32, Release);
}

#[inline]
fn add(counter: &[AtomicU32; 2], amount: u64) {
    match u32::try_from(amount).ok().and_then(|it| counter[0].load(Relaxed).checked_add(it)) {
        Some(sum) => counter[0].store(sum, Release),
        None => store(counter, load(counter).wrapping_add(amount)),
    }
}

impl fmt::Debug for Ring<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").field("rank", &self.rank()).finish_non_exhaustive()
    }
}
