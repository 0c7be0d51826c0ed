//! Finding a kernel's trace rings in a console's log, or in a dump of its memory.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicU32;

use anyhow::{Context, Result, anyhow, ensure};
use memchr::memmem;
use mpb::Rank;
use mpb::trace::{Ring, RingError};
use zerocopy::FromZeros;

/// Both a ring and each line that it prints start so.
const MARK: &[u8] = b"mpb-trace";
const LONGEST_LINE: usize = 160;

/// The words of each ring.
pub fn in_file(path: &Path) -> Result<Vec<Vec<AtomicU32>>> {
    let bytes = fs::read(path)?;
    let (mut rings, mut printed, mut complaints) = (Vec::new(), BTreeMap::new(), Vec::new());
    let mut start = 0;
    while let Some(found) = memmem::find(&bytes[start..], MARK) {
        let rest = &bytes[start + found..];
        start += found + MARK.len();
        if let Some((rank, offset, tail)) = parse_line(rest) {
            printed.entry(rank).or_insert_with(Printed::default).take(offset, tail);
            continue;
        }
        match copy_ring(rest) {
            Ok(ring) => {
                start += size_of_val(&ring[..]) - MARK.len();
                rings.push(ring);
            }
            // The kernel's code has the mark too.
            Err(RingError::NotARing | RingError::NoSuchRank { .. }) => {}
            Err(error) => complaints.push(error.to_string()),
        }
    }
    // A dump may also hold what the console printed.
    if rings.is_empty() {
        for (rank, ring) in printed {
            match ring.finish() {
                Ok(ring) => rings.push(ring),
                Err(error) => complaints.push(format!("the ring of rank {rank}: {error:#}")),
            }
        }
    }
    ensure!(!rings.is_empty(), complaints.pop().unwrap_or("it holds no trace ring".into()));
    complaints.iter().take(Rank::LIMIT).for_each(|it| eprintln!("mpbinspect: left out: {it}"));
    Ok(rings)
}

fn copy_ring(bytes: &[u8]) -> Result<Vec<AtomicU32>, RingError> {
    let all = bytes.as_chunks().0;
    let copy = |len: usize| -> Vec<_> {
        all.iter().take(len).map(|&it| u32::from_le_bytes(it).into()).collect()
    };
    match Ring::open(&copy(Ring::words(0, 0))) {
        Err(RingError::TooSmall { needed, .. }) if needed <= all.len() => Ok(copy(needed)),
        Err(RingError::TooSmall { needed, .. }) => {
            Err(RingError::TooSmall { len: all.len(), needed })
        }
        other => Err(other.err().unwrap_or(RingError::NotARing)),
    }
}

/// `mpb-trace RANK OFFSET TAIL;`
fn parse_line(bytes: &[u8]) -> Option<(u8, usize, &str)> {
    let end = memchr::memchr(b';', &bytes[..bytes.len().min(LONGEST_LINE)])?;
    let mut fields = str::from_utf8(&bytes[..end]).ok()?.splitn(4, ' ').skip(1);
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?))
}

/// The latest that one rank has printed.
#[derive(Default)]
struct Printed {
    words: Vec<u32>,
    /// The words in its ring, once its last line has come.
    size: Option<usize>,
}

impl Printed {
    /// A line that is damaged, or comes after a gap, is passed over, so the end is never reached.
    fn take(&mut self, offset: usize, tail: &str) {
        if offset == 0 {
            *self = Printed::default();
        }
        if offset != self.words.len() {
            return;
        }
        let hex = |digits: &[u8; 8]| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        match (tail.strip_prefix("end "), tail.as_bytes().as_chunks()) {
            (Some(size), _) => self.size = size.parse().ok(),
            (None, (words, [])) => self.words.extend(words.iter().map_while(hex)),
            _ => {}
        }
    }

    fn finish(self) -> Result<Vec<AtomicU32>> {
        let len = self.words.len();
        let size =
            self.size.with_context(|| format!("the line at offset {len} is missing or damaged"))?;
        let mut ring = AtomicU32::new_vec_zeroed(size)
            .map_err(|_| anyhow!("there is no memory for {size} words"))?;
        ring.iter_mut().zip(self.words).for_each(|(word, value)| *word.get_mut() = value);
        Ring::open(&ring)?;
        Ok(ring)
    }
}
