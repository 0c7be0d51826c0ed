//! The first line of an MPB, in which its owner says what it is and how it is.
//!
//! The first two words keep their places and meanings in every layout version, so that builds that
//! disagree on everything else can still find that out.

use super::geometry::Geometry;
use super::layout::WORD;
use super::lines::Lines;
use crate::platform::{Address, Memory};
use crate::{Error, Exit, LayoutField, Rank};

/// "MPB" in the upper three bytes of the first word; the version is the lowest.
const MAGIC: u32 = u32::from_be_bytes(*b"MPB\0");
pub(crate) const VERSION: u32 = 3;

const SIGNATURE: usize = 0;
const PRESENCE: usize = 1;
const GEOMETRY: usize = 2;
/// Apart from the presence, so that going to sleep cannot undo a mark.
const REST: usize = 5;

#[inline]
const fn word(rank: Rank, index: usize) -> Address {
    Address { rank, offset: (index * WORD) as u32 }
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

    /// The rank comes and goes by itself. It runs without having met all the others, and if it has
    /// left it may return.
    const HOTPLUG: u32 = 1 << 15;

    #[inline(always)]
    pub fn new(incarnation: Incarnation, phase: Phase) -> Self {
        Presence(u32::from(incarnation.0) << 16 | phase as u32)
    }

    #[inline(always)]
    pub fn of(memory: &impl Memory, rank: Rank) -> Self {
        Presence(memory.poll(word(rank, PRESENCE)))
    }

    /// As `of`, for the rank that the caller is.
    #[inline(always)]
    pub fn own(memory: &impl Memory, rank: Rank) -> Self {
        Presence(memory.poll_own(word(rank, PRESENCE)))
    }

    #[inline(always)]
    pub fn announce(self, memory: &impl Memory, rank: Rank) {
        memory.signal(word(rank, PRESENCE), self.0);
    }

    #[inline(always)]
    pub fn incarnation(self) -> Incarnation {
        Incarnation((self.0 >> 16) as u16)
    }

    #[inline(always)]
    pub fn phase(self) -> Phase {
        match self.0 & 3 {
            0 => Phase::Attaching,
            1 => Phase::Running,
            2 => Phase::Left,
            _ => Phase::Failed,
        }
    }

    #[inline(always)]
    pub fn in_phase(self, phase: Phase) -> Self {
        Presence::new(self.incarnation(), phase)
    }

    #[inline(always)]
    pub fn with_hotplug(self) -> Self {
        Presence(self.0 | Self::HOTPLUG)
    }

    /// Whether it says `phase` and nothing else: neither hotplug nor bits that no rank sets.
    #[inline(always)]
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
    #[inline(always)]
    pub fn of(memory: &impl Memory, rank: Rank) -> Self {
        Rest::from_bits_retain(memory.poll(word(rank, REST)))
    }

    #[inline(always)]
    pub fn announce(self, memory: &impl Memory, rank: Rank) {
        memory.signal(word(rank, REST), self.bits());
    }
}

/// Whether any version of mpb has ever attached as `rank`. If none has, its header is garbage.
#[inline(always)]
pub(crate) fn has_header(memory: &impl Memory, rank: Rank) -> bool {
    Description::is_signature(memory.poll(word(rank, SIGNATURE)))
}

#[inline(always)]
pub(crate) fn is_asleep(memory: &impl Memory, rank: Rank) -> bool {
    Rest::of(memory, rank).contains(Rest::ASLEEP)
}

#[inline(always)]
pub(crate) fn set_asleep(memory: &impl Memory, rank: Rank, is_asleep: bool) {
    Rest::from_bits_retain(is_asleep.into()).announce(memory, rank);
}

/// The part of the header that is fixed for an incarnation: the signature, then the geometry.
#[derive(Debug)]
pub(crate) struct Description([u32; 4]);

impl Description {
    /// Where its words lie in the header.
    const PLACES: [u8; 4] =
        [SIGNATURE as u8, GEOMETRY as u8, GEOMETRY as u8 + 1, GEOMETRY as u8 + 2];

    pub fn new([counts, mpb_size, window_size]: [u32; 3]) -> Self {
        Description([MAGIC | VERSION, counts, mpb_size, window_size])
    }

    /// The description that came with the presence last read from `rank`.
    pub fn of(memory: &impl Memory, rank: Rank) -> Self {
        let mut words = [0; 4];
        for (index, read) in words.iter_mut().enumerate() {
            *read = memory.staged_word(word(rank, Self::PLACES[index].into()));
        }
        Description(words)
    }

    /// Writes the description for the next presence to carry along.
    pub fn stage(&self, memory: &impl Memory, rank: Rank) {
        for index in 0..4 {
            memory.stage_word(word(rank, Self::PLACES[index].into()), self.0[index]);
        }
    }

    /// Whether any version of mpb could have written it.
    pub fn is_header(&self) -> bool {
        Self::is_signature(self.0[0])
    }

    #[inline(always)]
    pub fn is_signature(word: u32) -> bool {
        word >> 8 == MAGIC >> 8
    }

    pub fn version(&self) -> u32 {
        self.0[0] & 0xff
    }

    /// It is unchecked, and means nothing in another version.
    pub fn geometry(&self) -> Geometry {
        Geometry::from_words([self.0[1], self.0[2], self.0[3]])
    }

    /// Word by word, as `==` on the array would bring `memcmp`.
    pub fn is_same(&self, other: &Description) -> bool {
        let ([a, b, c, d], [w, x, y, z]) = (self.0, other.0);
        (a ^ w) | (b ^ x) | (c ^ y) | (d ^ z) == 0
    }

    /// The first field in which `rank` differs, unless its header is not a header at all.
    pub fn mismatch(&self, rank: Rank, theirs: &Description) -> Option<Error> {
        if !theirs.is_header() {
            return None;
        }
        FIELDS.iter().find_map(|packed| {
            let (field, ours, theirs) = (packed.field, packed.get(self), packed.get(theirs));
            (ours != theirs).then_some(Error::Mismatch { rank, field, ours, theirs })
        })
    }
}

/// Where a field lies in a [`Description`]. Agrees with `Geometry::to_words`.
struct Packed {
    field: LayoutField,
    word: u8,
    /// The bits of that word above and below the field.
    above: u8,
    below: u8,
}

/// In the order in which a difference is best reported.
const FIELDS: &[Packed] = &[
    Packed::at(LayoutField::Version, 0, 0..8),
    Packed::at(LayoutField::Ranks, 1, 0..8),
    Packed::at(LayoutField::LineSize, 1, 11..16),
    Packed::at(LayoutField::MpbSize, 2, 0..32),
    Packed::at(LayoutField::UserLanes, 1, 16..20),
    Packed::at(LayoutField::Services, 1, 20..24),
    Packed::at(LayoutField::BoxDepth, 1, 24..28),
    Packed::at(LayoutField::WindowSize, 3, 0..32),
    Packed::at(LayoutField::DeepLaneDepth, 1, 28..32),
    Packed::at(LayoutField::DeepLane, 1, 8..11),
];

impl Packed {
    const fn at(field: LayoutField, word: u8, bits: core::ops::Range<u8>) -> Packed {
        Packed { field, word, above: 32 - bits.end, below: bits.start }
    }

    fn get(&self, description: &Description) -> u32 {
        let word = description.0[usize::from(self.word) % 4];
        let bits = word << self.above >> self.above >> self.below;
        match self.field {
            LayoutField::LineSize => bits << 3,
            LayoutField::BoxDepth | LayoutField::DeepLaneDepth => 1 << bits,
            _ => bits,
        }
    }
}
