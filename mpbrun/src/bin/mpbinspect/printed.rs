//! Putting a ring together from the lines that `Ring::print` gave.

use std::sync::atomic::AtomicU32;

use anyhow::{Context, Result, ensure};
use mpb::Rank;
use mpb::trace::{Extent, Ring};

use crate::input::AHEAD;

/// A rank may record events after `print` has counted its slots and before its header is printed.
/// A header that counts more unprinted slots than this is damaged.
const LATE_SLOTS: usize = 1024;

/// `mpb-trace RANK OFFSET WORDS;` or `mpb-trace RANK OFFSET end SIZE;`
pub struct Line {
    pub rank: Rank,
    offset: usize,
    tail: Tail,
}

enum Tail {
    Words(Vec<u32>),
    End { size: usize },
    Damaged,
}

impl Line {
    /// The line at the start of `bytes`.
    pub fn parse(bytes: &[u8]) -> Option<Line> {
        let end = memchr::memchr(b';', &bytes[..bytes.len().min(AHEAD)])?;
        let mut fields = str::from_utf8(&bytes[..end]).ok()?.split_ascii_whitespace().skip(1);
        let (rank, offset) = (Rank(fields.next()?.parse().ok()?), fields.next()?.parse().ok()?);
        let hex = |digits: &[u8; 8]| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let tail = match (fields.next()?, fields.next()) {
            ("end", Some(size)) => size.parse().ok().map(|size| Tail::End { size }),
            (digits, None) if digits.len() % 8 == 0 => digits
                .as_bytes()
                .as_chunks()
                .0
                .iter()
                .map(hex)
                .collect::<Option<_>>()
                .map(Tail::Words),
            _ => None,
        };
        Some(Line { rank, offset, tail: tail.unwrap_or(Tail::Damaged) })
    }
}

/// The latest that one rank has printed.
#[derive(Default)]
pub struct Printed {
    words: Vec<AtomicU32>,
    /// The words in its ring, once its last line has come.
    size: Option<usize>,
}

impl Printed {
    /// The words that it holds.
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// A line that is damaged, or comes after a gap, is passed over, so the end is never reached.
    pub fn take(&mut self, Line { offset, tail, .. }: Line) {
        // Words after the end belong to a later print, whose first line may have been lost.
        if offset == 0 || self.size.is_some() && matches!(tail, Tail::Words(_)) {
            *self = Printed::default();
        }
        match tail {
            _ if offset != self.len() => {}
            Tail::Words(words) => self.words.extend(words.into_iter().map(AtomicU32::new)),
            Tail::End { size } => self.size = Some(size),
            Tail::Damaged => {}
        }
    }

    /// The words of the ring, if the header agrees with the lines that `rank` printed.
    pub fn finish(self, rank: Rank) -> Result<Vec<AtomicU32>> {
        let (len, Printed { mut words, size }) = (self.len(), self);
        let size =
            size.with_context(|| format!("the line at offset {len} is missing or damaged"))?;
        let header =
            words.first_chunk().with_context(|| format!("it ends in its header, at word {len}"))?;
        let Extent { whole, written, trimmed, .. } = Ring::trim(header)?;
        ensure!(size == whole, "its header gives it {whole} words, but its last line {size}");
        ensure!(
            len <= written && written - len <= Ring::words(0, LATE_SLOTS) - header.len(),
            "its header counts {written} words in use, but {len} were printed"
        );
        words.resize_with(trimmed, AtomicU32::default);
        let ring = Ring::open(&words)?;
        ensure!(len >= Ring::words(ring.ranks(), 0), "it ends in its counters, at word {len}");
        ensure!(ring.rank() == rank, "its header names rank {}", ring.rank());
        Ok(words)
    }
}
