//! Which of a sender's chunks are lent to whom.

use crate::Rank;
use crate::memory::flags::Position;
use crate::memory::layout::{Layout, MAX_CHUNKS};
use crate::protocol::Route;

/// The word with which a record names a chunk.
#[derive(Clone, Copy, Debug)]
pub(super) struct ChunkName {
    pub index: u8,
    pub len: usize,
}

impl ChunkName {
    pub fn to_bytes(self) -> [u8; 4] {
        (u32::from(self.index) << 24 | self.len as u32).to_le_bytes()
    }

    /// `None` if the word names no bytes, or bytes outside the chunks.
    pub fn from_bytes(bytes: [u8; 4], layout: &Layout) -> Option<Self> {
        let word = u32::from_le_bytes(bytes);
        let name = ChunkName { index: (word >> 24) as u8, len: (word & 0xff_ffff) as usize };
        let exists = usize::from(name.index) < layout.chunks();
        (exists && (1..=layout.chunk_size()).contains(&name.len)).then_some(name)
    }
}

/// A chunk is lent until the credit on `route` passes the record that names it.
#[derive(Clone, Copy, Debug)]
struct Loan {
    route: Route,
    record: Position,
}

#[derive(Debug)]
pub(super) struct Chunks {
    loans: [Loan; MAX_CHUNKS],
    /// One bit for each entry of `loans` that is in force.
    lent: u16,
}

impl Chunks {
    pub fn new(any: Route) -> Self {
        Chunks { loans: [Loan { route: any, record: Position(0) }; MAX_CHUNKS], lent: 0 }
    }

    #[inline]
    pub fn any_lent(&self) -> bool {
        self.lent != 0
    }

    /// Who has chunk `index`.
    pub fn borrower(&self, index: usize) -> Option<Route> {
        self.loans.get(index).filter(|_| self.lent & 1 << index != 0).map(|loan| loan.route)
    }

    pub fn is_borrowing(&self, route: Route) -> bool {
        (0..MAX_CHUNKS).any(|index| self.borrower(index) == Some(route))
    }

    /// A chunk that `peer` may have. Where others could need the last one, it is kept from a peer
    /// that has all the rest.
    pub fn free_for(&self, peer: Rank, layout: &Layout) -> Option<u8> {
        let index = self.lent.trailing_ones() as usize;
        let is_theirs = |index| self.borrower(index).is_some_and(|route| route.peer == peer);
        let held = (0..layout.chunks()).filter(|&index| is_theirs(index)).count();
        let would_have_all = layout.ranks() > 2 && held + 1 == layout.chunks();
        (index < layout.chunks() && !would_have_all).then_some(index as u8)
    }

    pub fn lend(&mut self, index: u8, route: Route, record: Position) {
        self.loans[usize::from(index) % MAX_CHUNKS] = Loan { route, record };
        self.lent |= 1 << index;
    }

    /// Takes back the chunks named on `route` in the `lines` lines from `start` on.
    pub fn reclaim(&mut self, route: Route, start: Position, lines: u16) {
        for (index, loan) in self.loans.iter().enumerate() {
            if loan.route == route && loan.record.since(start) < lines {
                self.lent &= !(1 << index);
            }
        }
    }
}
