//! Which of a rank's chunks are lent to whom.

use super::record::Place;
use crate::Rank;
use crate::memory::layout::{LaneId, Layout, MAX_CHUNKS, Route};

/// A chunk is lent until the credit on `route` has passed so many more `lines`.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(4))]
pub(crate) struct Loan {
    pub route: Route,
    pub lines: u16,
}

/// A chunk is written only while it is not lent.
#[derive(Debug)]
pub(crate) struct ChunkPool([Loan; MAX_CHUNKS]);

impl ChunkPool {
    pub const ALL_FREE: ChunkPool =
        ChunkPool([Loan { route: Route { peer: Rank(0), lane: LaneId::FIRST }, lines: 0 }; _]);

    /// The loan of chunk `index`, which has no lines to go if the chunk is free.
    #[inline]
    pub fn loan(&self, index: usize) -> &Loan {
        &self.0[index % MAX_CHUNKS]
    }

    /// A chunk for `route`. `None` if there is none now, but the lane's own receiver has one. If other
    /// lanes have them all, which may never give them back, the place is the lane itself.
    ///
    /// Where others could need the last chunk, it is kept from a peer that has all the rest.
    #[inline]
    pub fn vacancy(&self, route: Route, layout: &Layout) -> Option<Place> {
        let (mut free, mut held, mut otherwise) = (Place::INLINE, 0, Some(Place::INLINE));
        for index in (0..layout.chunks()).rev() {
            let loan = self.loan(index);
            if loan.lines == 0 {
                free = Place(index + 1);
            } else if loan.route.peer == route.peer {
                held += 1;
            }
            if loan.lines > 0 && loan.route == route {
                otherwise = None;
            }
        }
        let is_last = layout.ranks() > 2 && held + 1 == layout.chunks();
        if free == Place::INLINE || is_last { otherwise } else { Some(free) }
    }

    /// Lends a chunk until the credit on `route` has passed the `lines` that are now in flight.
    #[inline]
    pub fn lend(&mut self, index: usize, route: Route, lines: u16) {
        self.0[index % MAX_CHUNKS] = Loan { route, lines };
    }

    /// Notes that `route` has given up so many `lines` of room, which its next credit will pass again.
    #[inline]
    pub fn extend(&mut self, route: Route, lines: u16) {
        for loan in self.0.iter_mut().filter(|loan| loan.route == route && loan.lines > 0) {
            loan.lines += lines;
        }
    }

    /// Notes that the credit on `route` has passed so many `lines`.
    #[inline(never)]
    pub fn repay(&mut self, route: Route, lines: u16) {
        for loan in self.0.iter_mut().filter(|loan| loan.route == route) {
            loan.lines = loan.lines.saturating_sub(lines);
        }
    }
}
