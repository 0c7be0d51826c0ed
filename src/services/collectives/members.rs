//! Who takes part in a collective.

use crate::Rank;
use crate::memory::layout::LaneId;
use crate::protocol::Route;

/// The members of a group by their places in it, this rank among them. All are known to exist.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Members<'g> {
    /// Empty for the world, in which every rank's place is its number.
    list: &'g [Rank],
    len: u8,
    place: u8,
    lane: LaneId,
    fingerprint: Fingerprint,
}

impl<'g> Members<'g> {
    #[inline]
    pub fn world(ranks: usize, me: Rank, lane: LaneId) -> Self {
        let fingerprint = Fingerprint(ranks as u32);
        Members { list: &[], len: ranks as u8, place: me.0, lane, fingerprint }
    }

    /// `None` if `me` is not in `list`, which names no rank twice.
    pub fn of(list: &'g [Rank], me: Rank, lane: LaneId) -> Option<Self> {
        let place = list.iter().position(|&rank| rank == me)? as u8;
        Some(Members {
            list,
            len: list.len() as u8,
            place,
            lane,
            fingerprint: Fingerprint::of(list),
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// This rank's place.
    #[inline]
    pub fn me(&self) -> usize {
        self.place.into()
    }

    #[inline]
    pub(super) fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    #[inline]
    pub fn rank(&self, place: usize) -> Rank {
        // A round that another group has stored may name any place, and a route must exist.
        let place = place.min(self.len() - 1);
        self.list.get(place).copied().unwrap_or(Rank(place as u8))
    }

    #[inline]
    pub fn route(&self, place: usize) -> Route {
        Route { peer: self.rank(place), lane: self.lane }
    }

    pub fn routes(self) -> impl Iterator<Item = Route> {
        (0..self.len()).map(move |place| self.route(place))
    }

    pub fn place_of(&self, rank: Rank) -> Option<usize> {
        (0..self.len()).find(|&place| self.rank(place) == rank)
    }
}

/// A 24-bit hash of a list of members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint(u32);

impl Fingerprint {
    pub const MASK: u32 = 0xff_ffff;

    /// Members whose place is their number add nothing, so a list of all ranks is the world.
    fn of(list: &[Rank]) -> Self {
        let moved = Rank::all(list.len()).zip(list).filter(|(place, rank)| place != *rank);
        Fingerprint(moved.fold(list.len() as u32, |hash, (place, rank)| {
            let entry = u32::from_le_bytes([0, rank.0, place.0, 0]);
            (hash ^ entry).wrapping_mul(0x9e37_79b9) >> 8
        }))
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.0
    }
}
