//! Lanes over unreliable datagrams, for a job of several *nodes*.
//!
//! The ranks of a node share MPBs, and attach to them as a job of their own. Each then calls
//! [`Endpoint::link`](crate::Endpoint::link), and from there on names ranks by their numbers in the
//! whole job. Under `mpbrun --nodes`, `hosted::attach` does both.
//!
//! Datagrams carry a keyed checksum, but are not encrypted.

mod access;
mod config;
mod datagram;
mod handshake;
mod heartbeat;
mod key;
mod lanes;
mod linked;
mod pools;
mod remote;
mod round_trip;
mod stream;
mod terms;
mod transport;

pub use config::{Config, Identity, Node};
#[cfg(feature = "hosted")]
pub(crate) use heartbeat::Heartbeats;
pub use key::Key;
pub use linked::Linked;
#[cfg(feature = "hosted")]
pub use pools::HeapPools;
pub use pools::{PoolStorage, Pools};

use crate::{Exit, Instant, Rank};

/// What a kernel supplies: a way to send and receive one datagram. Any may be lost, repeated,
/// reordered, damaged or padded at its end.
pub trait Datagrams {
    /// Sends `datagram` to a rank on another node, or drops it. It must not wait for that rank.
    fn send(&mut self, to: Rank, datagram: &[u8]);

    /// Sends `datagrams`, which lie end to end and have `each` bytes. The last may be shorter. There are at most
    /// 16, of at most 65,507 bytes in all. The default sends them one by one.
    fn send_batch(&mut self, to: Rank, datagrams: &[u8], each: usize) {
        datagrams.chunks(each).for_each(|datagram| self.send(to, datagram));
    }

    /// Moves one datagram that has arrived into `buffer`, cut short if it does not fit, and returns the bytes
    /// moved.
    fn recv(&mut self, buffer: &mut [u8]) -> Option<usize>;

    /// Has this rank's doorbell rung once a datagram is there or `alarm` has passed, and returns
    /// `true`. The default cannot, so a waiting rank polls between short sleeps.
    fn listen(&mut self, alarm: Instant) -> bool {
        let _ = alarm;
        false
    }

    /// How this rank ends if its endpoint is dropped now. One that has failed does not wait for its
    /// last messages to arrive.
    fn exit(&self) -> Exit {
        Exit::Left
    }

    /// Whether this is a copy that a forked process has inherited. Dropping that tells the peers
    /// nothing, as the rank lives on.
    #[doc(hidden)]
    fn is_forked(&self) -> bool {
        false
    }

    /// The datagram that [`recv`](Self::recv) returned last was damaged, or is another job's. If
    /// the ranks do not come together, that points to another key or placement.
    fn was_foreign(&mut self) {}
}

/// What a rank's link has done. See [`Endpoint::link_counts`](crate::Endpoint::link_counts).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counts {
    /// Datagrams sent.
    pub sent: u64,
    /// Those of them that repeated a segment.
    pub resent: u64,
    /// Datagrams dropped as damaged, or as another job's. The checksum cannot tell which.
    pub foreign: u64,
    /// Datagrams dropped as being from or for an earlier start of a rank.
    pub stale: u64,
}
