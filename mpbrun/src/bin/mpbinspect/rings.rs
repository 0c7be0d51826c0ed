//! Finding a kernel's trace rings in a console's log, or in a dump of its memory.

use std::array;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::atomic::AtomicU32;

use anyhow::{Result, bail, ensure};
use memchr::memmem::Finder;
use mpb::Rank;
use mpb::trace::{Extent, Ring, RingError};

use crate::input::Input;
use crate::printed::{Line, Printed};

/// Both a ring and each line that it prints start so.
const MARK: &[u8] = b"mpb-trace";
/// The limits on all files together. A timeline of so many events is too large for Perfetto.
const MOST_MEBIBYTES: usize = 256;
const MOST_RINGS: usize = 4096;

/// The rings that have been found.
#[derive(Default)]
pub struct Rings {
    found: Vec<Vec<AtomicU32>>,
    /// The words that have been read into those, and into the printed rings of the current file.
    held: usize,
    /// Why rings of the current file were left out.
    complaints: Vec<String>,
}

impl Rings {
    /// Adds the rings in a file. It fails if there is none.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let (mut input, mark, before) = (Input::open(path)?, Finder::new(MARK), self.found.len());
        let mut printed = BTreeMap::<Rank, Printed>::new();
        while input.find(&mark)? {
            if let Some(line) = Line::parse(input.peek()?) {
                let ring = printed.entry(line.rank).or_default();
                self.held -= ring.len();
                ring.take(line);
                self.hold(ring.len())?;
                input.skip(MARK.len());
            } else {
                self.copy(&mut input)?;
            }
        }
        // A dump may also hold what the console printed.
        let is_log = self.found.len() == before;
        for (rank, ring) in printed {
            let len = ring.len();
            match is_log.then(|| ring.finish(rank)) {
                Some(Ok(words)) => {
                    self.keep(words)?;
                    continue;
                }
                Some(Err(error)) => self.complain(format_args!("the ring of rank {rank}: {error}")),
                None => {}
            }
            self.held -= len;
        }
        if self.found.len() == before {
            bail!(self.complaints.pop().unwrap_or("it holds no trace ring".into()));
        }
        self.complaints.drain(..).for_each(|it| eprintln!("mpbinspect: left out: {it}"));
        Ok(())
    }

    /// The rings, in the order of their ranks.
    pub fn by_rank(&self) -> Result<Vec<Ring<'_>>> {
        let rings = self.found.iter().map(|words| Ring::open(words));
        let mut rings = rings.collect::<Result<Vec<_>, _>>()?;
        rings.sort_by_key(Ring::rank);
        Ok(rings)
    }

    /// Copies the ring at which `input` stands, or else skips the mark.
    fn copy(&mut self, input: &mut Input) -> Result<()> {
        let Extent { whole, written, trimmed, .. } = match extent(input)? {
            Ok(extent) => extent,
            Err(error) => {
                // The kernel's code has the mark too.
                if !matches!(error, RingError::NotARing | RingError::NoSuchRank { .. }) {
                    self.complain(error);
                }
                input.skip(MARK.len());
                return Ok(());
            }
        };
        self.hold(written)?;
        let mut words = Vec::with_capacity(trimmed);
        let len = input.words(whole, |piece| {
            let piece = piece.iter().take(written - words.len());
            words.extend(piece.map(|&word| AtomicU32::new(u32::from_le_bytes(word))));
        })?;
        let Some(header) = words.first_chunk().filter(|_| len == whole) else {
            self.held -= written;
            self.complain(RingError::TooSmall { len, needed: whole });
            return Ok(());
        };
        Ring::trim(header)?;
        words.resize_with(trimmed, AtomicU32::default);
        self.keep(words)
    }

    fn hold(&mut self, words: usize) -> Result<()> {
        self.held = self.held.saturating_add(words);
        ensure!(
            self.held <= (MOST_MEBIBYTES << 20) / size_of::<u32>(),
            "the rings hold over {MOST_MEBIBYTES} MiB of events: give fewer or smaller rings"
        );
        Ok(())
    }

    fn keep(&mut self, words: Vec<AtomicU32>) -> Result<()> {
        ensure!(self.found.len() < MOST_RINGS, "there are over {MOST_RINGS} rings");
        self.found.push(words);
        Ok(())
    }

    fn complain(&mut self, complaint: impl Display) {
        if self.complaints.len() < Rank::LIMIT {
            self.complaints.push(complaint.to_string());
        }
    }
}

/// What the header at which `input` stands says, if the file is long enough for that.
fn extent(input: &mut Input) -> Result<Result<Extent, RingError>> {
    let len = input.left().map_or(usize::MAX, |bytes| (bytes / 4).try_into().unwrap_or(usize::MAX));
    let words = input.peek()?.as_chunks().0;
    let header = array::from_fn(|at| words.get(at).map_or(0, |&it| u32::from_le_bytes(it)).into());
    Ok(Ring::trim(&header).and_then(|extent| match extent.whole {
        needed if needed > len => Err(RingError::TooSmall { len, needed }),
        _ => Ok(extent),
    }))
}
