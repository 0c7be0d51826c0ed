//! What a message is addressed and labelled with.

use core::fmt;

/// A participant in a job, from 0 to N-1: a core, a process or a guest. Never a hardware id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Rank(pub u8);

impl Rank {
    /// The most ranks that a job can have.
    pub const LIMIT: usize = 255;

    /// Every rank of a job of `ranks`, in order.
    pub fn all(ranks: usize) -> impl DoubleEndedIterator<Item = Rank> + ExactSizeIterator + Clone {
        (0..ranks.min(Self::LIMIT) as u8).map(Rank)
    }

    /// This rank as an index into a table of ranks.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The rank after this one in a ring of `ranks`.
    #[inline]
    pub const fn next(self, ranks: usize) -> Rank {
        Rank(if self.index() + 1 < ranks { self.0.wrapping_add(1) } else { 0 })
    }

    /// The rank before this one in a ring of `ranks`.
    #[inline]
    pub const fn previous(self, ranks: usize) -> Rank {
        Rank((if self.0 == 0 { ranks as u8 } else { self.0 }).wrapping_sub(1))
    }

    /// Addresses this rank on another lane than the first.
    pub const fn on(self, lane: Lane) -> OnLane<Rank> {
        OnLane { peer: self, lane }
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A label that travels with a message. It is reported to the receiver, and matched only
/// [on request](crate::Endpoint::matching).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Tag(pub u16);

/// One of the independent first-in, first-out streams between two ranks.
///
/// A call that is given a bare [`Rank`] or [`Source`] uses `Lane(0)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Lane(pub u8);

/// Whom to receive from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Source {
    /// Whichever rank has a message. Sources are served in turn.
    Any,
    /// Only the named rank.
    Rank(Rank),
}

impl Source {
    /// Listens to this source on another lane than the first.
    pub const fn on(self, lane: Lane) -> OnLane<Source> {
        OnLane { peer: self, lane }
    }
}

impl From<Rank> for Source {
    fn from(rank: Rank) -> Self {
        Source::Rank(rank)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Any => f.write_str("any rank"),
            Source::Rank(rank) => write!(f, "rank {rank}"),
        }
    }
}

/// A [`Rank`] or a [`Source`] together with a lane. See [`Rank::on`] and [`Source::on`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct OnLane<Peer> {
    pub(crate) peer: Peer,
    pub(crate) lane: Lane,
}

impl From<Rank> for OnLane<Rank> {
    fn from(rank: Rank) -> Self {
        rank.on(Lane(0))
    }
}

impl From<Rank> for OnLane<Source> {
    fn from(rank: Rank) -> Self {
        Source::Rank(rank).on(Lane(0))
    }
}

impl From<Source> for OnLane<Source> {
    fn from(source: Source) -> Self {
        source.on(Lane(0))
    }
}

impl From<OnLane<Rank>> for OnLane<Source> {
    fn from(OnLane { peer, lane }: OnLane<Rank>) -> Self {
        Source::Rank(peer).on(lane)
    }
}

/// What is known of a message apart from its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
// The fields then line up with those of the errors that share a `Result` with it.
#[repr(C)]
pub struct Envelope {
    /// The rank that sent it.
    pub from: Rank,
    /// The tag that it was sent with.
    pub tag: Tag,
    /// Its length in bytes.
    pub len: usize,
}

impl Envelope {
    /// How many whole `T`s the message holds.
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::new(1), |ep| {
    /// # let me = ep.rank();
    /// ep.send(me, mpb::Tag(0), &[1.5f64, 2.5]).unwrap();
    /// let mut batch = [0.0f64; 64];
    /// let got = ep.recv(me, &mut batch).unwrap();
    /// assert_eq!(batch[..got.count::<f64>()], [1.5, 2.5]);
    /// # });
    /// ```
    pub const fn count<T>(self) -> usize {
        const { assert!(size_of::<T>() > 0, "a message holds any number of values that have no size") };
        self.len / size_of::<T>()
    }
}

/// A service that needs lanes of its own in the geometry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Service {
    /// The barrier and the other collectives: one lane.
    Collectives,
    /// Active messages: a lane for requests and one for replies.
    ActiveMessages,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Collectives => "collectives",
            Self::ActiveMessages => "active messages",
        })
    }
}

/// How a rank ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Exit {
    /// It finished its work. Only calls that need it fail.
    Left,
    /// It panicked or was killed. A receive from any source reports this too, once.
    Failed,
}
