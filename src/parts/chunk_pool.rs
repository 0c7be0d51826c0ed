//! Which of a rank's chunks are lent to whom.

use crate::Rank;
use crate::memory::flags::Position;
use crate::memory::layout::{LaneId, Layout, MAX_CHUNKS, Route};

/// The word with which a record names a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChunkName {
    pub index: u8,
    pub len: usize,
}

impl ChunkName {
    #[inline]
    pub fn to_word(self) -> u32 {
        u32::from(self.index) << 24 | self.len as u32
    }

    /// `None` if the word names no bytes, or bytes outside the chunks.
    #[inline]
    pub fn from_word(word: u32, layout: &Layout) -> Option<Self> {
        let name = ChunkName { index: (word >> 24) as u8, len: (word & 0xff_ffff) as usize };
        let exists = usize::from(name.index) < layout.chunks();
        (exists && name.len.wrapping_sub(1) < layout.chunk_size()).then_some(name)
    }
}

/// A chunk is lent until the credit on `route` passes the record that names it.
#[derive(Clone, Copy, Debug)]
struct Loan {
    route: Route,
    record: Position,
}

/// Whether there is a chunk for a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vacancy {
    Free(u8),
    /// Not now, but the lane's own receiver has one.
    ComingBack,
    /// Other lanes have them, and may never give them back.
    None,
}

#[derive(Debug)]
pub(crate) struct ChunkPool {
    /// One bit for each entry of `loans` that is in force. A chunk is written only while it is not.
    lent: u32,
    loans: [Loan; MAX_CHUNKS],
}

impl ChunkPool {
    pub const ALL_FREE: ChunkPool = {
        let route = Route { peer: Rank(0), lane: LaneId::FIRST };
        ChunkPool { lent: 0, loans: [Loan { route, record: Position::ZERO }; MAX_CHUNKS] }
    };

    /// Who has chunk `index`.
    #[inline(always)]
    pub fn borrower(&self, index: usize) -> Option<Route> {
        (self.lent >> index & 1 != 0).then_some(self.loans[index % MAX_CHUNKS].route)
    }

    /// Whether `route` may have a chunk. Where others could need the last one, it is kept from a
    /// peer that has all the rest.
    #[inline]
    pub fn vacancy(&self, route: Route, layout: &Layout) -> Vacancy {
        let (mut free, mut held, mut otherwise) = (None, 0, Vacancy::None);
        for index in (0..layout.chunks()).rev() {
            let Some(borrower) = self.borrower(index) else {
                free = Some(index as u8);
                continue;
            };
            held += usize::from(borrower.peer == route.peer);
            if borrower == route {
                otherwise = Vacancy::ComingBack;
            }
        }
        let would_have_all = layout.ranks() > 2 && held + 1 == layout.chunks();
        free.filter(|_| !would_have_all).map_or(otherwise, Vacancy::Free)
    }

    #[inline]
    pub fn lend(&mut self, index: u8, route: Route, record: Position) {
        self.loans[usize::from(index) % MAX_CHUNKS] = Loan { route, record };
        self.lent |= 1 << index;
    }

    /// Takes back the chunks named on `route`, but for those in the `unread` lines from `credit` on.
    pub fn reclaim(&mut self, route: Route, credit: Position, unread: u16) {
        let mut bit = 1;
        for loan in &self.loans {
            if self.lent < bit {
                break;
            }
            if loan.route == route && loan.record.since(credit) >= unread {
                self.lent &= !bit;
            }
            bit <<= 1;
        }
    }
}
