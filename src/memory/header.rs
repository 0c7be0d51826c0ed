//! The first line of an MPB, in which its owner says what it is and how it is.
//!
//! The first two words keep their places and meanings in every layout version, so that builds that
//! disagree on everything else can still find that out.

use super::geometry::Geometry;
use super::lines::{Lines, MIN_LINE, WORD};
use crate::platform::{Address, Location, Memory};
use crate::{Error, Exit, LayoutField, Rank};

/// "MPB" in the upper three bytes of the first word; the version is the lowest.
const MAGIC: u32 = u32::from_be_bytes(*b"MPB\0");
pub(crate) const VERSION: u32 = 3;

const SIGNATURE: usize = 0;
const PRESENCE: usize = WORD;
const GEOMETRY: usize = 2 * WORD;
/// Apart from the presence, so that going to sleep cannot undo a mark.
const REST: usize = 5 * WORD;
/// A word that is left to the locks.
pub(crate) const LOCKS: usize = 6 * WORD;

/// Where the header of `rank` starts. It panics if there is no such rank.
#[inline]
pub(crate) fn header_of<M: Memory>(memory: &M, rank: Rank) -> M::Location {
    Lines(memory).locate(Address { rank, offset: 0 }, MIN_LINE)
}

/// Tells one attachment of a rank from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incarnation(pub u16);

impl Incarnation {
    /// What zeroed memory holds. No rank picks it.
    pub const NONE: Incarnation = Incarnation(0);

    pub fn next(self) -> Incarnation {
        Incarnation(self.0.wrapping_add(1).max(1))
    }

    pub fn previous(self) -> Incarnation {
        Incarnation(if self.0 > 1 { self.0 - 1 } else { u16::MAX })
    }
}

/// How far an incarnation has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(crate) enum Phase {
    Attaching = 0,
    Running = 1,
    Left = 2,
    Failed = 3,
}

impl From<Exit> for Phase {
    fn from(exit: Exit) -> Phase {
        match exit {
            Exit::Left => Phase::Left,
            Exit::Failed => Phase::Failed,
        }
    }
}

/// A rank's incarnation and its phase, in one word so that one load tells both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Presence(u32);

impl Presence {
    /// What zeroed memory holds.
    pub const NONE: Presence = Presence(0);

    /// What no rank announces.
    pub const NEVER: Presence = Presence(u32::MAX);

    /// The rank comes and goes by itself. It runs without having met all the others, and if it has
    /// left it may return.
    const HOTPLUG: u32 = 1 << 15;

    #[inline]
    pub fn new(incarnation: Incarnation, phase: Phase) -> Self {
        Presence(u32::from(incarnation.0) << 16 | phase as u32)
    }

    #[inline]
    pub fn of<M: Memory>(memory: &M, header: M::Location) -> Self {
        Presence(Lines(memory).poll(header.plus(PRESENCE)))
    }

    /// Whether `header` still says this.
    #[inline]
    pub fn is_in<M: Memory>(self, memory: &M, header: M::Location) -> bool {
        Lines(memory).glance(header.plus(PRESENCE)) == self.0
    }

    /// As `of`, for the rank that the caller is.
    #[inline]
    pub fn own<M: Memory>(memory: &M, header: M::Location) -> Self {
        Presence(Lines(memory).glance_own(header.plus(PRESENCE)))
    }

    #[inline]
    pub fn announce<M: Memory>(self, memory: &M, header: M::Location) {
        Lines(memory).signal(header.plus(PRESENCE), self.0);
    }

    #[inline]
    pub fn incarnation(self) -> Incarnation {
        Incarnation((self.0 >> 16) as u16)
    }

    #[inline]
    pub fn phase(self) -> Phase {
        match self.0 & 3 {
            0 => Phase::Attaching,
            1 => Phase::Running,
            2 => Phase::Left,
            _ => Phase::Failed,
        }
    }

    #[inline]
    pub fn in_phase(self, phase: Phase) -> Self {
        Presence::new(self.incarnation(), phase)
    }

    #[inline]
    pub fn with_hotplug(self) -> Self {
        Presence(self.0 | Self::HOTPLUG)
    }

    /// Whether it says `phase` and nothing else: neither hotplug nor bits that no rank sets.
    #[inline]
    pub fn is_only(self, phase: Phase) -> bool {
        self.0 as u16 == phase as u16
    }
}

bitflags::bitflags! {
    /// What an endpoint says while it does nothing.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Rest: u32 {
        /// It wants its doorbell rung for whatever is written for it.
        const ASLEEP = 1 << 0;
        /// The credit of each ring to it is just how far it has read.
        const PUBLISHED = 1 << 1;
    }
}

impl Rest {
    #[inline]
    pub fn of<M: Memory>(memory: &M, header: M::Location) -> Self {
        Rest::from_bits_retain(Lines(memory).poll(header.plus(REST)))
    }

    #[inline]
    pub fn announce<M: Memory>(self, memory: &M, header: M::Location) {
        Lines(memory).signal(header.plus(REST), self.bits());
    }
}

/// Whether any version of mpb has ever written this header. If none has, it is garbage.
#[inline]
pub(crate) fn has_header<M: Memory>(memory: &M, header: M::Location) -> bool {
    Description::is_signature(Lines(memory).glance(header.plus(SIGNATURE)))
}

#[inline]
pub(crate) fn is_asleep<M: Memory>(memory: &M, header: M::Location) -> bool {
    Lines(memory).glance(header.plus(REST)) & Rest::ASLEEP.bits() != 0
}

/// The part of the header that is fixed for an incarnation: the signature, then the geometry.
/// Its words are in their places, so the second is unused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Description([u32; 5]);

impl Description {
    pub const fn new([counts, mpb_size, window_size]: [u32; 3]) -> Self {
        Description([MAGIC | VERSION, 0, counts, mpb_size, window_size])
    }

    /// The description that came with the presence last read from `header`.
    pub fn of<M: Memory>(memory: &M, header: M::Location) -> Self {
        Description(core::array::from_fn(|index| {
            Lines(memory).staged_word(header.plus(index * WORD))
        }))
    }

    /// Writes the description for the next presence to carry along.
    #[inline]
    pub fn stage<M: Memory>(&self, memory: &M, header: M::Location) {
        Lines(memory).stage_word(header.plus(SIGNATURE), self.0[0]);
        for index in GEOMETRY / WORD..self.0.len() {
            Lines(memory).stage_word(header.plus(index * WORD), self.0[index]);
        }
    }

    pub const fn geometry_words(&self) -> [u32; 3] {
        [self.0[2], self.0[3], self.0[4]]
    }

    /// Whether any version of mpb could have written it.
    pub fn is_header(&self) -> bool {
        Self::is_signature(self.0[0])
    }

    #[inline]
    pub fn is_signature(word: u32) -> bool {
        word >> 8 == MAGIC >> 8
    }

    pub fn version(&self) -> u32 {
        self.0[0] & 0xff
    }

    /// It is unchecked, and means nothing in another version.
    pub fn geometry(&self) -> Geometry {
        Geometry::from_words(self.geometry_words())
    }

    /// The first field in which `rank` differs, unless its header is not a header at all.
    pub fn mismatch(&self, rank: Rank, theirs: &Description) -> Option<Error> {
        let field = self.difference(|index| theirs.0[index]).filter(|_| theirs.is_header())?;
        Some(self.error(rank, field, |index| theirs.0[index]))
    }

    /// The first field that differs in the words that `read` gives by their index.
    #[inline]
    pub fn difference(&self, read: impl Fn(usize) -> u32) -> Option<&'static Field> {
        FIELDS.iter().find(|it| (self.0[it.word as usize] ^ read(it.word as usize)) & it.mask != 0)
    }

    /// Names `field`, and its value here and in the words that `read` gives.
    #[inline]
    pub fn error(&self, rank: Rank, field: &Field, read: impl Fn(usize) -> u32) -> Error {
        let index = field.word as usize;
        let (ours, theirs) = (field.value(self.0[index]), field.value(read(index)));
        Error::Mismatch { rank, field: field.name, ours, theirs }
    }
}

/// Where a field lies in a [`Description`]. Agrees with `Geometry::to_words`.
pub(crate) struct Field {
    name: LayoutField,
    word: Word,
    mask: u32,
    shift: u8,
}

#[derive(Clone, Copy)]
enum Word {
    Signature = 0,
    Counts = 2,
    MpbSize = 3,
    WindowSize = 4,
}

/// In the order in which a difference is best reported.
const FIELDS: &[Field] = &[
    Field::at(LayoutField::Version, Word::Signature, 0..8),
    Field::at(LayoutField::Ranks, Word::Counts, 0..8),
    Field::at(LayoutField::LineSize, Word::Counts, 11..16).times(8),
    Field::at(LayoutField::MpbSize, Word::MpbSize, 0..32),
    Field::at(LayoutField::UserLanes, Word::Counts, 16..20),
    Field::at(LayoutField::Services, Word::Counts, 20..24),
    Field::at(LayoutField::BoxDepth, Word::Counts, 24..28),
    Field::at(LayoutField::WindowSize, Word::WindowSize, 0..32),
    Field::at(LayoutField::DeepLaneDepth, Word::Counts, 28..32),
    Field::at(LayoutField::DeepLane, Word::Counts, 8..11),
];

impl Field {
    const fn at(name: LayoutField, word: Word, bits: core::ops::Range<u8>) -> Field {
        Field {
            name,
            word,
            mask: u32::MAX >> (32 - bits.end) & u32::MAX << bits.start,
            shift: bits.start,
        }
    }

    const fn times(self, unit: u8) -> Field {
        Field { shift: self.shift - unit.ilog2() as u8, ..self }
    }

    /// The last two fields of the counts are depths, which are kept as their logarithms.
    #[inline(always)]
    fn value(&self, word: u32) -> u32 {
        let bits = (word & self.mask) >> self.shift;
        if self.shift >= 24 { 1 << bits } else { bits }
    }
}
