//! The MPBs, and each rank's private copies of their lines.

use core::ops::{Add, Range, Sub};
use std::vec;
use std::vec::Vec;

use fastrand::Rng;

use super::Cause;
use crate::memory::Address;
use crate::memory::layout::{MAX_LINE, WORD};
use crate::{Geometry, Rank};

/// How the simulated caches behave. With either, a line that was read stays as it was until the
/// reader invalidates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Caches {
    /// As on Intel's SCC: writes wait in a one-line write-combine buffer until the line is full,
    /// another line is written, or they are flushed.
    Scc,
    /// As on AMP boards: writes stay in the cache until the whole line is flushed or evicted. Lines
    /// are evicted and prefetched at random.
    WriteBack,
}

impl Caches {
    /// Every kind.
    pub const ALL: &[Caches] = &[Caches::Scc, Caches::WriteBack];
}

/// What ranks have done. Subtract two readings to get the cost of what lay between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Transfers of a line from a cache to an MPB.
    pub lines_written: u64,
    /// Transfers of a line from an MPB that brought a rank something that it had not read yet.
    /// Polling a line that has not changed does not count.
    pub lines_read: u64,
    /// Doorbells rung.
    pub doorbells: u64,
}

impl Counts {
    fn zip(self, other: Counts, combine: fn(u64, u64) -> u64) -> Counts {
        Counts {
            lines_written: combine(self.lines_written, other.lines_written),
            lines_read: combine(self.lines_read, other.lines_read),
            doorbells: combine(self.doorbells, other.doorbells),
        }
    }
}

impl Add for Counts {
    type Output = Counts;

    fn add(self, other: Counts) -> Counts {
        self.zip(other, u64::add)
    }
}

impl Sub for Counts {
    type Output = Counts;

    fn sub(self, earlier: Counts) -> Counts {
        self.zip(earlier, u64::sub)
    }
}

/// One bit for each byte of a line.
type Mask = u128;

fn mask(bytes: Range<usize>) -> Mask {
    Mask::MAX >> (MAX_LINE - bytes.len()) << bytes.start
}

fn copy_masked(to: &mut [u8; MAX_LINE], from: &[u8; MAX_LINE], mut bytes: Mask) {
    while bytes != 0 {
        let start = bytes.trailing_zeros() as usize;
        let run = start..start + (bytes >> start).trailing_ones() as usize;
        to[run.clone()].copy_from_slice(&from[run.clone()]);
        bytes &= !mask(run);
    }
}

struct Line {
    start: Address,
    bytes: [u8; MAX_LINE],
    /// Counts the writes that have reached it, from 1.
    version: u64,
    writer: Option<Rank>,
    copies: Vec<Cached>,
}

/// What one rank has of a line.
struct Cached {
    rank: Rank,
    bytes: [u8; MAX_LINE],
    /// Whether the bytes that are not dirty may be read without fetching them.
    is_valid: bool,
    dirty: Mask,
    fetched_version: u64,
    counted_version: u64,
}

impl Line {
    /// Where the copy of `rank` is in `copies`.
    fn copy_of(&mut self, rank: Rank) -> usize {
        self.copies.binary_search_by_key(&rank, |copy| copy.rank).unwrap_or_else(|index| {
            let (fetched_version, counted_version) = (0, 0);
            let (bytes, is_valid, dirty) = ([0; MAX_LINE], false, 0);
            let copy = Cached { rank, bytes, is_valid, dirty, fetched_version, counted_version };
            self.copies.insert(index, copy);
            index
        })
    }

    /// The copy of `rank`, which is fetched only if it is not valid.
    fn fetch(&mut self, rank: Rank) -> &mut Cached {
        let index = self.copy_of(rank);
        let copy = &mut self.copies[index];
        if !copy.is_valid {
            copy_masked(&mut copy.bytes, &self.bytes, !copy.dirty);
            (copy.is_valid, copy.fetched_version) = (true, self.version);
        }
        copy
    }
}

/// Every access lies within one line, and is known to be in bounds.
pub(super) struct SharedMemory {
    caches: Caches,
    geometry: Geometry,
    pub line_size: usize,
    starts_as_garbage: bool,
    rng: Rng,
    /// A write-back cache evicts or prefetches on one access in this many.
    calm: u32,
    /// For each line of each MPB, one more than its place in `lines`; 0 until it is used.
    places: Vec<u32>,
    lines: Vec<Line>,
    /// For each rank, the places of its dirty lines.
    dirty: Vec<Vec<usize>>,
    pub counts: Vec<Counts>,
}

impl SharedMemory {
    pub fn new(
        geometry: Geometry,
        caches: Caches,
        line_size: usize,
        starts_as_garbage: bool,
        mut rng: Rng,
    ) -> Self {
        let ranks = geometry.ranks();
        SharedMemory {
            caches,
            geometry,
            line_size,
            starts_as_garbage,
            calm: 2 << (3 * rng.u32(0..3)),
            rng,
            places: vec![0; ranks * geometry.mpb_size().div_ceil(line_size)],
            lines: Vec::new(),
            dirty: vec![Vec::new(); ranks],
            counts: vec![Counts::default(); ranks],
        }
    }

    pub fn contains(&self, at: Address, len: usize) -> bool {
        at.rank.index() < self.geometry.ranks()
            && (at.offset as usize).saturating_add(len) <= self.geometry.mpb_size()
    }

    pub fn read(&mut self, rank: Rank, at: Address, into: &mut [u8]) {
        let (place, bytes) = self.locate(at, into.len());
        let copy = self.lines[place].fetch(rank);
        into.copy_from_slice(&copy.bytes[bytes]);
        if copy.counted_version != copy.fetched_version {
            copy.counted_version = copy.fetched_version;
            self.counts[rank.index()].lines_read += 1;
        }
        self.stir(rank, at);
    }

    pub fn write(&mut self, rank: Rank, at: Address, data: &[u8]) -> Result<(), Cause> {
        let (place, bytes) = self.locate(at, data.len());
        self.claim(rank, place)?;
        if self.caches == Caches::WriteBack {
            self.lines[place].fetch(rank);
        } else if let Some(&buffered) = self.dirty[rank.index()].first().filter(|&&it| it != place)
        {
            self.write_back(rank, buffered);
        }
        let index = self.lines[place].copy_of(rank);
        let copy = &mut self.lines[place].copies[index];
        if copy.dirty == 0 {
            self.dirty[rank.index()].push(place);
        }
        copy.bytes[bytes.clone()].copy_from_slice(data);
        copy.dirty |= mask(bytes);
        if self.caches == Caches::Scc && copy.dirty == mask(0..self.line_size) {
            self.write_back(rank, place);
        }
        self.stir(rank, at);
        Ok(())
    }

    pub fn flush(&mut self, rank: Rank, at: Address) {
        let (place, _) = self.locate(at, 0);
        self.write_back(rank, place);
    }

    pub fn invalidate(&mut self, rank: Rank, at: Address) -> Result<(), Cause> {
        let (place, _) = self.locate(at, 0);
        let line = &mut self.lines[place];
        let index = line.copy_of(rank);
        line.copies[index].is_valid = false;
        match line.copies[index].dirty {
            0 => Ok(()),
            _ => Err(Cause::LostWrite { rank, line: line.start }),
        }
    }

    /// Empties the cache of `rank` without writing anything back.
    pub fn power_off(&mut self, rank: Rank) {
        self.dirty[rank.index()].clear();
        self.lines.iter_mut().for_each(|line| line.copies.retain(|copy| copy.rank != rank));
    }

    pub fn overwrite(&mut self, at: Address, data: &[u8]) {
        for (index, &byte) in data.iter().enumerate() {
            let (place, bytes) = self.locate(at.plus(index), 1);
            self.lines[place].bytes[bytes.start] = byte;
            self.lines[place].version += 1;
        }
    }

    pub fn scribble(&mut self) {
        let Some(line) = self.rng.choice(&mut self.lines) else { return };
        let word = &mut line.bytes[WORD * self.rng.usize(..self.line_size / WORD)..][..WORD];
        if self.rng.bool() {
            self.rng.fill(word);
        } else {
            word[self.rng.usize(..WORD)] ^= 1 << self.rng.u8(..8);
        }
        line.version += 1;
    }

    /// The place of the line that holds these bytes, and where they are in it.
    fn locate(&mut self, at: Address, len: usize) -> (usize, Range<usize>) {
        let shift = self.line_size.trailing_zeros();
        let (offset, within) = (at.offset as usize, at.offset as usize & (self.line_size - 1));
        let lines_each = (self.geometry.mpb_size() + self.line_size - 1) >> shift;
        let place = &mut self.places[at.rank.index() * lines_each + (offset >> shift)];
        if *place == 0 {
            let start = Address { offset: (offset - within) as u32, ..at };
            let mut bytes = [0; MAX_LINE];
            if self.starts_as_garbage {
                self.rng.fill(&mut bytes);
            }
            self.lines.push(Line { start, bytes, version: 1, writer: None, copies: Vec::new() });
            *place = self.lines.len() as u32;
        }
        (*place as usize - 1, within..within + len)
    }

    /// Records `rank` as the writer of a line. A window's line passes on once it has been flushed.
    fn claim(&mut self, rank: Rank, place: usize) -> Result<(), Cause> {
        let line = &mut self.lines[place];
        let Some(first) = line.writer.replace(rank).filter(|&first| first != rank) else {
            return Ok(());
        };
        let window_at = self.geometry.mpb_size() - self.geometry.window_size();
        if line.start.offset as usize >= window_at && !self.dirty[first.index()].contains(&place) {
            return Ok(());
        }
        Err(Cause::TwoWriters { line: line.start, first, second: rank })
    }

    fn write_back(&mut self, rank: Rank, place: usize) {
        let line = &mut self.lines[place];
        let index = line.copy_of(rank);
        let copy = &mut line.copies[index];
        if copy.dirty == 0 {
            return;
        }
        let bytes = if self.caches == Caches::Scc { copy.dirty } else { Mask::MAX };
        copy_masked(&mut line.bytes, &copy.bytes, bytes);
        line.version += 1;
        // A rank's own write is no news to it.
        (copy.dirty, copy.fetched_version, copy.counted_version) = (0, line.version, line.version);
        self.counts[rank.index()].lines_written += 1;
        let dirty = &mut self.dirty[rank.index()];
        // Lines are flushed in the order written, and each removal moves the last to the front.
        let is_front = dirty[0] == place;
        let index = if is_front { Some(0) } else { dirty.iter().rposition(|&it| it == place) };
        dirty.swap_remove(index.expect("a dirty line is listed"));
    }

    /// What a write-back cache may do unasked after an access `at`.
    fn stir(&mut self, rank: Rank, at: Address) {
        if self.caches != Caches::WriteBack || self.rng.u32(..self.calm) != 0 {
            return;
        }
        let (accessed, _) = self.locate(at, 0);
        let victim = self.rng.choice(&self.dirty[rank.index()]).copied().unwrap_or(accessed);
        self.write_back(rank, victim);
        let index = self.lines[victim].copy_of(rank);
        self.lines[victim].copies[index].is_valid = false;

        let ahead = at.plus(self.line_size * self.rng.usize(1..4));
        if self.contains(ahead, 1) {
            let (place, _) = self.locate(ahead, 0);
            self.lines[place].fetch(rank);
        }
    }
}
