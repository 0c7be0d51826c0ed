//! Where a link keeps its state and its segments.

use core::fmt;

use super::round_trip::RoundTrip;
use super::stream::{Stream, streams};
use crate::memory::layout::MAX_LANES;
use crate::parts::peer_state::Health;
use crate::{Instant, Rank};

/// What a rank knows of one on another node.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub(super) rank: Rank,
    /// 0 until it has said hello.
    pub(super) epoch: u64,
    /// When it last told something new.
    pub(super) last_heard: Instant,
    /// The time in its latest heartbeat, on its own clock.
    pub(super) last_heartbeat: u64,
    pub(super) round_trip: RoundTrip,
    pub(super) streams: [Stream; streams(MAX_LANES)],
}

impl Peer {
    pub(super) const UNUSED: Peer = Peer {
        rank: Rank(0),
        epoch: 0,
        last_heard: Instant::from_nanos(0),
        last_heartbeat: 0,
        round_trip: RoundTrip::GUESS,
        streams: [Stream::UNUSED; _],
    };

    pub(super) fn health(&self) -> Health {
        self.streams[0].state.health
    }

    /// Whether all that was sent to it on the first so many streams has arrived.
    pub(super) fn has_all_arrived(&self, streams: usize) -> bool {
        self.streams[..streams].iter().all(|stream| stream.outward.has_all_arrived())
    }

    pub(super) fn set_health(&mut self, health: Health) {
        self.streams.iter_mut().for_each(|stream| stream.state.set_health(health));
    }
}

/// Room for a rank's link to up to `RANKS` ranks on other nodes. `BYTES` is at least
/// [`Config::bytes`](super::Config::bytes). Pass a `&mut` to one to keep it off the stack.
pub struct Pools<const RANKS: usize, const BYTES: usize>([Peer; RANKS], [u8; BYTES]);

impl<const RANKS: usize, const BYTES: usize> Pools<RANKS, BYTES> {
    /// Unused pools.
    pub const fn new() -> Self {
        Pools([Peer::UNUSED; RANKS], [0; BYTES])
    }
}

impl<const RANKS: usize, const BYTES: usize> Default for Pools<RANKS, BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const RANKS: usize, const BYTES: usize> fmt::Debug for Pools<RANKS, BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pools<{RANKS}, {BYTES}>")
    }
}

/// [`Pools`], or a `&mut` to those.
pub trait PoolStorage {
    #[doc(hidden)]
    fn parts(&mut self) -> (&mut [Peer], &mut [u8]);
}

impl<const RANKS: usize, const BYTES: usize> PoolStorage for Pools<RANKS, BYTES> {
    fn parts(&mut self) -> (&mut [Peer], &mut [u8]) {
        (&mut self.0, &mut self.1)
    }
}

impl<S: PoolStorage> PoolStorage for &mut S {
    fn parts(&mut self) -> (&mut [Peer], &mut [u8]) {
        S::parts(self)
    }
}

/// As [`Pools`], for a process. Its pages cost nothing until they are used.
#[cfg(feature = "hosted")]
#[derive(Debug)]
pub struct HeapPools(std::vec::Vec<Peer>, std::vec::Vec<u8>);

#[cfg(feature = "hosted")]
impl HeapPools {
    pub(crate) fn new(config: super::Config<'_>, node: crate::Geometry) -> Self {
        HeapPools(
            std::vec![Peer::UNUSED; config.placement.len() - node.ranks()],
            std::vec![0; config.bytes(node)],
        )
    }
}

#[cfg(feature = "hosted")]
impl PoolStorage for HeapPools {
    fn parts(&mut self) -> (&mut [Peer], &mut [u8]) {
        (&mut self.0, &mut self.1)
    }
}
