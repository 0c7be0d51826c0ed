//! The binomial tree along which data is spread or collected.
//!
//! Places pair up into aligned runs of 2, 4, 8 and so on. A run is led by the root if it holds the
//! root, and otherwise by its first place. So a subtree is always a run, and a reduction groups its
//! operands in the same way whichever the root is.

use core::ops::Range;

use super::members::Members;

/// A subtree, and the place at the other end of the edge above it.
pub(super) struct Branch {
    pub peer: usize,
    pub places: Range<usize>,
}

impl Branch {
    /// The subtree's part of a buffer that has `len` bytes for each place.
    pub fn bytes(&self, len: usize) -> Range<usize> {
        self.places.start * len..self.places.end * len
    }
}

/// One member's view of the tree.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    me: usize,
    members: usize,
    root: usize,
}

impl Tree {
    pub fn new(members: &Members<'_>, root: usize) -> Self {
        Tree { me: members.me(), members: members.len(), root }
    }

    /// The parent, and this member's own subtree.
    pub fn parent(self) -> Option<Branch> {
        let level = self.height();
        (self.me != self.root).then(|| Branch {
            peer: self.leader(&self.run(self.me, level + 1)),
            places: self.run(self.me, level),
        })
    }

    /// From the smallest subtree to the largest.
    pub fn children(self) -> impl DoubleEndedIterator<Item = Branch> {
        let runs = (0..self.height()).map(move |level| self.run(self.me ^ 1 << level, level));
        runs.filter(|places| !places.is_empty()).map(|places| Branch { peer: places.start, places })
    }

    /// The level of the longest run that this member leads.
    fn height(self) -> u32 {
        let top = self.members.next_power_of_two().ilog2();
        (0..top).find(|level| self.leader(&self.run(self.me, level + 1)) != self.me).unwrap_or(top)
    }

    fn run(self, place: usize, level: u32) -> Range<usize> {
        let start = place >> level << level;
        start..self.members.min(start + (1 << level))
    }

    fn leader(self, run: &Range<usize>) -> usize {
        if run.contains(&self.root) { self.root } else { run.start }
    }
}
