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
const VERSION: u32 = 1;

const SIGNATURE: usize = 0;
const PRESENCE: usize = 1;
const GEOMETRY: usize = 2;

#[inline]
const fn word(rank: Rank, index: usize) -> Address {
    Address { rank, offset: (index * WORD) as u32 }
}

/// Tells one attachment of a rank from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Life(pub u16);

impl Life {
    pub fn next(self) -> Life {
        Life(self.0.wrapping_add(1))
    }
}

/// How far a rank is through its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Attaching = 0,
    Running = 1,
    Left = 2,
    Failed = 3,
}

/// A rank's life, its phase and whether it sleeps, in one word so that one load tells all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Presence(u32);

impl Presence {
    const ASLEEP: u32 = 1 << 2;

    #[inline]
    pub fn new(life: Life, phase: Phase) -> Self {
        Presence(u32::from(life.0) << 16 | phase as u32)
    }

    #[inline]
    pub fn of(memory: &impl Memory, rank: Rank) -> Self {
        Presence(memory.poll(word(rank, PRESENCE)))
    }

    pub fn announce(self, memory: &impl Memory, rank: Rank) {
        memory.signal(word(rank, PRESENCE), self.0);
    }

    #[inline]
    pub fn life(self) -> Life {
        Life((self.0 >> 16) as u16)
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
    pub fn is_running(self, life: Life) -> bool {
        self.with_asleep(false) == Presence::new(life, Phase::Running)
    }

    #[inline]
    pub fn is_asleep(self) -> bool {
        self.0 & Self::ASLEEP != 0
    }

    #[inline]
    pub fn with_asleep(self, asleep: bool) -> Self {
        Presence(if asleep { self.0 | Self::ASLEEP } else { self.0 & !Self::ASLEEP })
    }
}

/// The part of the header that is fixed for a life: the signature, then the geometry.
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
        for index in 0..3 {
            memory.stage_word(word(rank, GEOMETRY + index), self.geometry[index]);
        }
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
        let fields =
            &[Version, Ranks, LineSize, MpbSize, UserLanes, Services, BoxDepth, WindowSize];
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
            LayoutField::WindowSize => geometry.window_size(),
            _ => self.signature as usize & 0xff,
        }) as u32
    }
}
