//! Finding the MPBs in a copy of memory.

use core::fmt;

use super::post_mortem::PostMortem;
use super::words::Words;
use crate::memory::header::{Description, VERSION};
use crate::memory::layout::MIN_LINE;
use crate::memory::{Address, Memory};
use crate::{Geometry, Rank};

/// The default MPBs of the largest job lie within so many bytes.
const SEARCHED: u64 = 512 << 20;
/// Bytes that name a later version than this are taken for chance.
const LIKELY_VERSIONS: u32 = 16;

/// Why a [`Dump`] gives no report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum DumpError {
    /// These are no MPBs, or no rank has attached.
    #[error("no rank has left a header in the first {searched} bytes")]
    NoHeader { searched: u64 },
    /// Another release wrote them.
    #[error("the MPBs have layout version {0}, but this build reads version {VERSION}")]
    Version(u32),
    /// The dump is cut short.
    #[error("{ranks} MPBs of {mpb_size} bytes from byte {start} on do not fit in {len} bytes")]
    CutShort { ranks: usize, mpb_size: usize, start: u64, len: u64 },
}

/// MPBs that lie side by side in a file or a buffer. Their headers give the geometry.
///
/// ```
/// use mpb::inspect::{Dump, DumpError};
///
/// let words = [0u32; 1024];
/// let dump = Dump::search(4096, |offset| words[offset as usize / 4]);
/// assert_eq!(dump.err(), Some(DumpError::NoHeader { searched: 4096 }));
/// ```
#[derive(Clone, Copy)]
pub struct Dump<F> {
    read: F,
    len: u64,
    geometry: Geometry,
    start: u64,
}

impl<F: Fn(u64) -> u32> Dump<F> {
    /// Looks for a header in the first 512 MiB of `len` bytes. `read` gives the word at a byte
    /// offset, which is a multiple of four.
    ///
    /// The MPBs start at byte 0 if the first header fits that, and otherwise at that header.
    pub fn search(len: u64, read: F) -> Result<Self, DumpError> {
        let searched = len.min(SEARCHED);
        let mut error = DumpError::NoHeader { searched };
        for found in (0..searched / MIN_LINE as u64).map(|line| line * MIN_LINE as u64) {
            if !Description::is_signature(read(found)) {
                continue;
            }
            let read_header = |at: Address| read(found + u64::from(at.offset));
            let header = Description::of(
                &Words { geometry: Geometry::new(1), read: read_header },
                Address { rank: Rank(0), offset: 0 },
            );
            let (version, geometry) = (header.version(), header.geometry());
            if version == VERSION && geometry.check().is_ok() {
                let (each, ranks) = (geometry.mpb_size() as u64, geometry.ranks() as u64);
                let start = if found % each == 0 && found / each < ranks { 0 } else { found };
                return Ok(Dump { read, len, geometry, start });
            } else if version != VERSION && found == 0 {
                return Err(DumpError::Version(version));
            } else if version != VERSION && (1..=LIKELY_VERSIONS).contains(&version) {
                error = DumpError::Version(version);
            }
        }
        Err(error)
    }

    /// The geometry in the first header.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// For a caller who knows the byte, a multiple of four, at which the MPB of rank 0 starts.
    #[must_use]
    pub fn starting_at(self, start: u64) -> Self {
        Dump { start, ..self }
    }

    /// What the MPBs say.
    pub fn post_mortem(self) -> Result<PostMortem<impl Memory>, DumpError> {
        let Dump { read, len, geometry, start } = self;
        let (ranks, mpb_size) = (geometry.ranks(), geometry.mpb_size());
        let offset = move |index: usize| start.saturating_add(index as u64 * mpb_size as u64);
        let read = move |at: Address| read(offset(at.rank.index()) + u64::from(at.offset));
        let post_mortem = PostMortem::new(Words { geometry, read }, geometry).ok();
        post_mortem.filter(|_| offset(ranks) <= len).ok_or(DumpError::CutShort {
            ranks,
            mpb_size,
            start,
            len,
        })
    }
}

impl<F> fmt::Debug for Dump<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Dump { len, geometry, start, .. } = self;
        write!(f, "Dump {{ len: {len}, geometry: {geometry:?}, start: {start}, .. }}")
    }
}
