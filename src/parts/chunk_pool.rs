//! Which of a rank's chunks are lent to whom.

use crate::Rank;
use crate::memory::layout::{LaneId, Layout, MAX_CHUNKS, Route};

/// A chunk is lent until the credit on `route` has passed so many more `lines`.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(4))]
struct Loan {
    route: Route,
    lines: u16,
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

/// A chunk is written only while it is not lent.
#[derive(Debug)]
pub(crate) struct ChunkPool([Loan; MAX_CHUNKS]);

impl ChunkPool {
    pub const ALL_FREE: ChunkPool =
        ChunkPool([Loan { route: Route { peer: Rank(0), lane: LaneId::FIRST }, lines: 0 }; _]);

    /// Who has chunk `index`.
    #[inline(always)]
    pub fn borrower(&self, index: usize) -> Option<Route> {
        self.0.get(index).filter(|loan| loan.lines > 0).map(|loan| loan.route)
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

    /// Lends a chunk until the credit on `route` has passed the `lines` that are now in flight.
    #[inline]
    pub fn lend(&mut self, index: u8, route: Route, lines: u16) {
        self.0[usize::from(index) % MAX_CHUNKS] = Loan { route, lines };
    }

    /// Notes that the credit on `route` has passed so many `lines`.
    #[inline]
    pub fn repay(&mut self, route: Route, lines: u16) {
        for loan in self.0.iter_mut().filter(|loan| loan.route == route) {
            loan.lines = loan.lines.saturating_sub(lines);
        }
    }
}
