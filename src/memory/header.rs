//! The first line of an MPB, in which its owner says what it is and how it is.
//!
//! The first two words keep their places and meanings in every layout version, so that builds that
//! disagree on everything else can still find that out.

use super::geometry::Geometry;
use super::layout::WORD;
use super::lines::Lines;
use crate::platform::{Address, Memory};
use crate::{Error, LayoutField, Rank};

/// "MPB" in the upper three bytes of the first word; the version is the lowest.
const MAGIC: u32 = u32::from_be_bytes(*b"MPB\0");
const VERSION: u32 = 2;

const SIGNATURE: usize = 0;
const PRESENCE: usize = 1;
const GEOMETRY: usize = 2;
/// Apart from the presence, so that going to sleep cannot undo a mark.
const ASLEEP: usize = 5;

#[inline]
const fn word(rank: Rank, index: usize) -> Address {
    Address { rank, offset: (index * WORD) as u32 }
}

/// Tells one attachment of a rank from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Incarnation(pub u16);

impl Incarnation {
    pub fn next(self) -> Incarnation {
        Incarnation(self.0.wrapping_add(1))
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

/// A rank's incarnation and its phase, in one word so that one load tells both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Presence(u32);

impl Presence {
    /// What zeroed memory holds.
    pub const NONE: Presence = Presence(0);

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

    #[inline]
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
}

/// Whether the endpoint of `rank` wants its doorbell rung for whatever is written for it.
#[inline(always)]
pub(crate) fn is_asleep(memory: &impl Memory, rank: Rank) -> bool {
    memory.poll(word(rank, ASLEEP)) != 0
}

#[inline(always)]
pub(crate) fn set_asleep(memory: &impl Memory, rank: Rank, is_asleep: bool) {
    memory.signal(word(rank, ASLEEP), is_asleep.into());
}

/// The part of the header that is fixed for an incarnation: the signature, then the geometry.
#[derive(Debug)]
pub(crate) struct Description {
    signature: u32,
    geometry: [u32; 3],
}

impl Description {
    pub fn new(geometry: [u32; 3]) -> Self {
        Description { signature: MAGIC | VERSION, geometry }
    }

    /// The description that came with the presence last read from `rank`.
    pub fn of(memory: &impl Memory, rank: Rank) -> Self {
        let read = |index| memory.staged_word(word(rank, index));
        let geometry = [read(GEOMETRY), read(GEOMETRY + 1), read(GEOMETRY + 2)];
        Description { signature: read(SIGNATURE), geometry }
    }

    /// Writes the description for the next presence to carry along.
    pub fn stage(&self, memory: &impl Memory, rank: Rank) {
        memory.stage_word(word(rank, SIGNATURE), self.signature);
        memory.stage_word(word(rank, GEOMETRY), self.geometry[0]);
        memory.stage_word(word(rank, GEOMETRY + 1), self.geometry[1]);
        memory.stage_word(word(rank, GEOMETRY + 2), self.geometry[2]);
    }

    /// Whether any version of mpb could have written it.
    pub fn is_header(&self) -> bool {
        self.signature & !0xff == MAGIC
    }

    /// Word by word, as `==` on the array would bring `memcmp`.
    pub fn is_same(&self, other: &Description) -> bool {
        let ([a, b, c], [x, y, z]) = (self.geometry, other.geometry);
        (self.signature, a, b, c) == (other.signature, x, y, z)
    }

    /// The first field in which `rank` differs, unless its header is not a header at all.
    pub fn mismatch(&self, rank: Rank, theirs: &Description) -> Option<Error> {
        use LayoutField::*;
        if !theirs.is_header() {
            return None;
        }
        let fields = &[
            Version,
            Ranks,
            LineSize,
            MpbSize,
            UserLanes,
            Services,
            BoxDepth,
            WindowSize,
            DeepLaneDepth,
            DeepLane,
        ];
        for &field in fields {
            let (ours, theirs) = (self.get(field), theirs.get(field));
            if ours != theirs {
                return Some(Error::Mismatch { rank, field, ours, theirs });
            }
        }
        None
    }

    fn get(&self, field: LayoutField) -> u32 {
        let geometry = Geometry::from_words(self.geometry);
        (match field {
            LayoutField::Ranks => geometry.ranks,
            LayoutField::LineSize => geometry.line_size,
            LayoutField::MpbSize => geometry.mpb_size,
            LayoutField::UserLanes => geometry.user_lanes,
            LayoutField::Services => geometry.services.bits().into(),
            LayoutField::BoxDepth => geometry.max_box_depth,
            LayoutField::DeepLane => geometry.deep_lane.0.into(),
            LayoutField::DeepLaneDepth => geometry.deep_depth,
            LayoutField::WindowSize => geometry.window_size(),
            _ => self.signature as usize & 0xff,
        }) as u32
    }
}
