//! One line of an MPB, and each rank's copy of it.

use core::ops::Range;
use std::vec::Vec;

use crate::Rank;
use crate::memory::Address;
use crate::memory::layout::MAX_LINE;

/// One bit for each byte of a line.
pub(super) type Mask = u128;

pub(super) fn mask(bytes: Range<usize>) -> Mask {
    Mask::MAX >> (MAX_LINE - bytes.len()) << bytes.start
}

pub(super) fn copy_masked(to: &mut [u8; MAX_LINE], from: &[u8; MAX_LINE], mut bytes: Mask) {
    while bytes != 0 {
        let start = bytes.trailing_zeros() as usize;
        let run = start..start + (bytes >> start).trailing_ones() as usize;
        to[run.clone()].copy_from_slice(&from[run.clone()]);
        bytes &= !mask(run);
    }
}

pub(super) struct Line {
    pub start: Address,
    pub bytes: [u8; MAX_LINE],
    /// Counts the writes that have reached it, from 1.
    pub version: u64,
    pub writer: Option<Rank>,
    /// Whether its writer is halfway through a flush.
    pub is_torn: bool,
    pub copies: Vec<Cached>,
    /// For each rank, one more than the place of its copy in `copies`; 0 if it has none.
    pub places: [u8; Rank::LIMIT],
}

/// What one rank has of a line.
pub(super) struct Cached {
    pub bytes: [u8; MAX_LINE],
    /// Whether the bytes that are not dirty may be read without fetching them.
    pub is_valid: bool,
    pub dirty: Mask,
    /// What has arrived of a fill that is under way.
    pub filled: Mask,
    pub fetched_version: u64,
    pub counted_version: u64,
}

impl Cached {
    const EMPTY: Cached = Cached {
        bytes: [0; MAX_LINE],
        is_valid: false,
        dirty: 0,
        filled: 0,
        fetched_version: 0,
        counted_version: 0,
    };
}

impl Line {
    /// Where the copy of `rank` is in `copies`.
    #[inline]
    pub fn copy_of(&mut self, rank: Rank) -> usize {
        let place = &mut self.places[rank.index()];
        if *place == 0 {
            self.copies.push(Cached::EMPTY);
            *place = self.copies.len() as u8;
        }
        usize::from(*place) - 1
    }

    /// Empties the copy of `rank`, if it has one.
    pub fn forget(&mut self, rank: Rank) {
        if let Some(place) = self.places[rank.index()].checked_sub(1) {
            self.copies[usize::from(place)] = Cached::EMPTY;
        }
    }

    /// The copy of `rank`, which is fetched only if it is not valid.
    pub fn fetch(&mut self, rank: Rank) -> &mut Cached {
        let index = self.copy_of(rank);
        let copy = &mut self.copies[index];
        if !copy.is_valid {
            copy_masked(&mut copy.bytes, &self.bytes, !(copy.dirty | copy.filled));
            (copy.is_valid, copy.filled, copy.fetched_version) = (true, 0, self.version);
        }
        copy
    }
}
