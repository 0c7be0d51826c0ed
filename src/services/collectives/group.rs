//! Lists of ranks that hold collectives of their own.

use crate::{Error, Rank};

/// Some ranks, in an order of their own. It is a plain value of 256 bytes, with nothing to free.
///
/// See [`Endpoint::among`](crate::Endpoint::among) and [`Endpoint::split`](crate::Endpoint::split).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group(heapless::Vec<Rank, { Rank::LIMIT }, u8>);

impl Group {
    /// The group of `members`, which need not be contiguous or sorted. No message is sent: each
    /// member makes the same group for itself.
    pub fn new(members: impl IntoIterator<Item = Rank>) -> Result<Self, Error> {
        let mut list = heapless::Vec::new();
        for rank in members {
            if rank.index() >= Rank::LIMIT {
                return Err(Error::NoSuchRank { rank, ranks: Rank::LIMIT });
            }
            // A full list has every rank.
            if list.contains(&rank) || list.push(rank).is_err() {
                return Err(Error::RepeatedRank(rank));
            }
        }
        Ok(Group(list))
    }

    /// The members, in order.
    pub fn members(&self) -> &[Rank] {
        &self.0
    }

    /// Where `rank` is among the [`members`](Self::members).
    pub fn place_of(&self, rank: Rank) -> Option<usize> {
        self.0.iter().position(|&member| member == rank)
    }
}
