//! The MPBs, and the caches in front of them.

use core::ops::{Add, Range, Sub};
use std::vec;
use std::vec::Vec;

use fastrand::Rng;

use super::line::{Cached, Line, Mask, copy_masked, mask};
use super::{Access, Cause};
use crate::memory::layout::{MAX_LINE, WORD};
use crate::memory::{Address, CacheLine};
use crate::platform::Location;
use crate::{Geometry, Rank};

/// How the simulated caches behave. With each, a line that was read stays as it was until the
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
    /// As `WriteBack`, on a bus that is narrower than a line: other ranks run while only some
    /// words of a flush or a fill have moved.
    Torn,
}

impl Caches {
    /// Every kind.
    pub const ALL: &[Caches] = &[Caches::Scc, Caches::WriteBack, Caches::Torn];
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
    /// The lines that have moved and are yet to be paid for, if they have a price.
    pub unpaid: Option<Vec<Access>>,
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
            unpaid: None,
        }
    }

    pub fn contains(&self, at: Address, len: usize) -> bool {
        at.rank.index() < self.geometry.ranks()
            && (at.offset as usize).saturating_add(len) <= self.geometry.mpb_size()
    }

    pub fn cache_line(&self) -> CacheLine {
        match self.caches {
            Caches::Torn => CacheLine::Torn(self.line_size),
            Caches::Scc | Caches::WriteBack => CacheLine::Whole(self.line_size),
        }
    }

    /// Where lines tear, fetches some words of a line that is missing. Says whether it did.
    pub fn begin_fill(&mut self, rank: Rank, at: Address) -> bool {
        let Some((place, words)) = self.tear(at) else { return false };
        let line = &mut self.lines[place];
        let index = line.copy_of(rank);
        let copy = &mut line.copies[index];
        if !copy.is_valid {
            copy.filled = words;
            copy_masked(&mut copy.bytes, &line.bytes, words & !copy.dirty);
        }
        !copy.is_valid
    }

    /// Where lines tear, writes back some words of a line that is dirty. Says whether it did.
    pub fn begin_flush(&mut self, rank: Rank, at: Address) -> bool {
        let Some((place, words)) = self.tear(at) else { return false };
        let line = &mut self.lines[place];
        let index = line.copy_of(rank);
        let copy = &line.copies[index];
        if copy.dirty != 0 {
            copy_masked(&mut line.bytes, &copy.bytes, words);
            line.is_torn = true;
        }
        copy.dirty != 0
    }

    /// The place of a line that tears, and a random choice of its words.
    fn tear(&mut self, at: Address) -> Option<(usize, Mask)> {
        const FIRST_BYTE_OF_EACH_WORD: Mask = Mask::MAX / 0xf;
        let words = |rng: &mut Rng| (rng.u128(..) & FIRST_BYTE_OF_EACH_WORD) * 0xf;
        (self.caches == Caches::Torn)
            .then(|| (self.locate(at, 0).0, words(&mut self.rng) & mask(0..self.line_size)))
    }

    pub fn read(&mut self, rank: Rank, at: Address, into: &mut [u8]) {
        let (place, bytes) = self.locate(at, into.len());
        let copy = self.fetch(rank, place);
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
        if self.caches != Caches::Scc {
            self.fetch(rank, place);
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
        for line in &mut self.lines {
            line.forget(rank);
            line.is_torn &= line.writer != Some(rank);
        }
    }

    pub fn overwrite(&mut self, at: Address, data: &[u8]) {
        for (index, &byte) in data.iter().enumerate() {
            let (place, bytes) = self.locate(at.plus(index), 1);
            self.lines[place].bytes[bytes.start] = byte;
            self.lines[place].version += 1;
        }
    }

    /// The word that has reached the MPB, or 0 if no rank has used its line.
    pub fn peek(&self, at: Address) -> u32 {
        let Some(place) = self.places[self.index_of(at)].checked_sub(1) else { return 0 };
        let words = self.lines[place as usize].bytes.as_chunks().0;
        u32::from_ne_bytes(words[at.offset as usize % self.line_size / WORD])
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

    fn index_of(&self, at: Address) -> usize {
        let shift = self.line_size.trailing_zeros();
        let lines_each = (self.geometry.mpb_size() + self.line_size - 1) >> shift;
        at.rank.index() * lines_each + (at.offset as usize >> shift)
    }

    /// The place of the line that holds these bytes, and where they are in it.
    fn locate(&mut self, at: Address, len: usize) -> (usize, Range<usize>) {
        let (offset, within) = (at.offset as usize, at.offset as usize & (self.line_size - 1));
        let index = self.index_of(at);
        let place = &mut self.places[index];
        if *place == 0 {
            let start = Address { offset: (offset - within) as u32, ..at };
            let mut bytes = [0; MAX_LINE];
            if self.starts_as_garbage {
                self.rng.fill(&mut bytes);
            }
            let (writer, is_torn, copies, places) = (None, false, Vec::new(), [0; Rank::LIMIT]);
            self.lines.push(Line { start, bytes, version: 1, writer, is_torn, copies, places });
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
        let (start, window_at) =
            (line.start, self.geometry.mpb_size() - self.geometry.window_size());
        // A write-back that has begun ends before a later one of the same line.
        if line.is_torn {
            self.write_back(first, place);
        }
        if start.offset as usize >= window_at && !self.dirty[first.index()].contains(&place) {
            return Ok(());
        }
        Err(Cause::TwoWriters { line: start, first, second: rank })
    }

    fn fetch(&mut self, rank: Rank, place: usize) -> &mut Cached {
        let line = &mut self.lines[place];
        if let Some(unpaid) = &mut self.unpaid {
            let index = line.copy_of(rank);
            unpaid.extend((!line.copies[index].is_valid).then_some(Access::Fetch(line.start.rank)));
        }
        line.fetch(rank)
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
        (line.version, line.is_torn) = (line.version + 1, false);
        // A rank's own write is no news to it.
        (copy.dirty, copy.fetched_version, copy.counted_version) = (0, line.version, line.version);
        self.counts[rank.index()].lines_written += 1;
        self.unpaid.iter_mut().for_each(|unpaid| unpaid.push(Access::WriteBack(line.start.rank)));
        let dirty = &mut self.dirty[rank.index()];
        // Lines are flushed in the order written, and each removal moves the last to the front.
        let is_front = dirty[0] == place;
        let index = if is_front { Some(0) } else { dirty.iter().rposition(|&it| it == place) };
        dirty.swap_remove(index.expect("a dirty line is listed"));
    }

    /// What a write-back cache may do unasked after an access `at`.
    fn stir(&mut self, rank: Rank, at: Address) {
        if self.caches == Caches::Scc || self.rng.u32(..self.calm) != 0 {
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
