//! What the ranks of a job of several nodes agree on.

use core::hash::Hasher;
use core::time::Duration;

use siphasher::sip::SipHasher13;

use super::Key;
use super::datagram::LONGEST;
use super::stream::streams;
use crate::memory::layout::{in_range, power_of_two};
use crate::{Geometry, GeometryError, LayoutField, Rank};

/// A group of ranks that share MPBs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Node(pub u8);

/// Who a rank is in a job of several nodes.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    /// Its rank in the whole job.
    pub rank: Rank,
    /// The job's key.
    pub key: Key,
    /// Higher at each start of this rank than at any before under this key: the time, or a boot count.
    pub epoch: u64,
}

/// The shape of a job's link. All ranks must have the same placement, MTU and window.
///
/// ```
/// use mpb::Geometry;
/// use mpb::link::{Config, Node, Pools};
///
/// // Ranks 0 and 2 are on one node, and 1 and 3 on another.
/// const LINK: Config = Config::new(&[Node(0), Node(1), Node(0), Node(1)]).with_mtu(512);
/// const REMOTE_RANKS: usize = 2;
/// let pools = Pools::<REMOTE_RANKS, { LINK.bytes(Geometry::scc(2)) }>::new();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config<'p> {
    pub(super) placement: &'p [Node],
    pub(super) mtu: usize,
    pub(super) window: usize,
    pub(super) patience: Duration,
}

impl<'p> Config<'p> {
    /// A job whose rank `n` is on `placement[n]`. A node's ranks, in order, are ranks 0, 1, 2 and so
    /// on of its own MPBs.
    pub const fn new(placement: &'p [Node]) -> Self {
        Config { placement, mtu: 1400, window: 4, patience: Duration::from_secs(30) }
    }

    /// Sets the most bytes in a datagram, from 256 to 65,507. The default is 1,400.
    #[must_use]
    pub const fn with_mtu(self, mtu: usize) -> Self {
        Config { mtu, ..self }
    }

    /// Sets the segments that a lane holds in each direction, a power of two up to 32. The default is 4.
    #[must_use]
    pub const fn with_window(self, window: usize) -> Self {
        Config { window, ..self }
    }

    /// Sets how long a rank may stay silent before it counts as failed. The default is 30 seconds.
    ///
    /// Unless it is hosted, a rank speaks only within mpb's calls: in those that sleep or deal with
    /// another node, and in about every 1,024th of the others.
    #[must_use]
    pub const fn with_patience(self, patience: Duration) -> Self {
        Config { patience, ..self }
    }

    /// The bytes of [`Pools`](super::Pools) that a rank needs on a node with this geometry.
    pub const fn bytes(self, node: Geometry) -> usize {
        let remote_ranks = self.placement.len().saturating_sub(node.ranks());
        let segments = remote_ranks * streams(node.lanes()) * 2;
        segments.saturating_mul(self.window).saturating_add(1).saturating_mul(self.mtu)
    }

    pub(super) fn check(self) -> Result<(), GeometryError> {
        in_range(LayoutField::Ranks, self.placement.len(), 1, Rank::LIMIT)?;
        in_range(LayoutField::Mtu, self.mtu, 256, LONGEST)?;
        power_of_two(LayoutField::LinkWindow, self.window, 1, 32)
    }

    /// Tells placements apart, in a word.
    pub(super) fn placement_hash(self) -> u32 {
        let mut hasher = SipHasher13::new();
        self.placement.iter().for_each(|node| hasher.write_u8(node.0));
        hasher.finish() as u32
    }
}
