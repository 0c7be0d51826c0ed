//! Why a call failed.

use core::fmt;

use crate::{Envelope, Lane, Rank, Service, Source};

/// Why a call failed. [`Error::kind`] says what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
// With a tag of one byte, each `?` on a Cortex-M0 would call `memcpy` for the rest.
#[cfg_attr(for_size, repr(u32))]
pub enum Error {
    /// A call that never waits, such as a `try_` call, cannot be done yet.
    #[error("not ready yet")]
    WouldBlock,
    /// The deadline passed. A receive that is tried again starts a long message again, so one that
    /// takes longer than each try needs a [request](crate::Endpoint::requests), which stays pending.
    #[error("timed out waiting for {0} (a retry starts a long message again; a request does not)")]
    TimedOut(Source),
    /// There is no room for another request until one is collected.
    #[error("all {capacity} request slots are in use")]
    TooManyRequests { capacity: usize },

    /// The job has no such rank.
    #[error("there is no rank {rank} in a job of {ranks}")]
    NoSuchRank { rank: Rank, ranks: usize },
    /// The geometry has no such lane.
    #[error("there is no lane {}: the geometry has {lanes} user lanes", lane.0)]
    NoSuchLane { lane: Lane, lanes: usize },
    /// The geometry was made without the lanes that a service needs.
    #[error("the geometry has no lanes for {0}")]
    NoService(Service),
    /// The request was collected before, or belongs to another set.
    #[error("no such request")]
    NoSuchRequest,
    /// This call can never carry so much. A message that has arrived stays receivable.
    #[error("{len} bytes is more than the {max} that this call can carry")]
    TooLarge { len: usize, max: usize },
    /// The message does not fit the buffer. It stays receivable.
    #[error("the message from rank {from} needs {needed} bytes, but the buffer has {capacity}")]
    BufferTooSmall { from: Rank, needed: usize, capacity: usize },
    /// The message is not the size of the value asked for. It stays receivable.
    #[error("the message from rank {from} has {len} bytes, not the {expected} expected")]
    WrongSize { from: Rank, len: usize, expected: usize },
    /// The table has no handler of the right kind at this index.
    #[error("handler {0} is not in the table, or is of the other kind")]
    NoSuchHandler(u8),
    /// Only this rank could end the wait, and it is the one waiting.
    #[error("this rank waits for itself")]
    WaitsForItself,
    /// The geometry cannot be laid out.
    #[error(transparent)]
    Geometry(#[from] GeometryError),
    /// The memory given for an MPB is too short for the geometry.
    #[error("the memory has no room for the MPB of rank {rank}: each rank needs {needed} bytes")]
    MpbTooSmall { rank: Rank, len: usize, needed: usize },
    /// The endpoint's private table is too short for the geometry.
    #[error("there is room for {len} channels, but the geometry needs {needed}")]
    TooFewChannels { len: usize, needed: usize },
    /// The link's pools are too small for its configuration.
    #[error("the link needs pools for {ranks} ranks and of {bytes} bytes")]
    PoolsTooSmall { ranks: u8, bytes: usize },
    /// The link's placement does not agree with the rank and the rank count of this node's MPBs.
    #[error("the placement does not put rank {0} where it is in its node's MPBs")]
    Misplaced(Rank),
    /// The call needs shared memory, which the link cannot stand in for.
    #[error("rank {0} is on another node, and this call needs shared memory")]
    NotLocal(Rank),

    /// Two members of a group made different collective calls. No data was delivered.
    #[error("ranks {0} and {1} disagree on a collective's operation, size, root or group")]
    Disagreement(Rank, Rank),
    /// A collective stopped halfway, on this rank or another. All ranks must call
    /// [`reset_collectives`](crate::Endpoint::reset_collectives) before the next.
    #[error("a collective stopped halfway, so all ranks must call `reset_collectives`")]
    OutOfStep,
    /// This rank has arrived at a barrier, and must see its end before any other collective.
    #[error("an earlier barrier is still pending")]
    BarrierPending,
    /// The caller or the root of a collective is not in its group.
    #[error("rank {0} is not in the group")]
    NotAMember(Rank),
    /// A group's list names a rank twice.
    #[error("rank {0} is listed twice")]
    RepeatedRank(Rank),
    /// A collective's input and output do not fit each other.
    #[error("the buffer has {len} bytes, but the collective needs {expected}")]
    WrongLength { len: usize, expected: usize },
    /// An access does not lie inside its block or message, or a block not inside the window.
    #[error("the access ends at byte {end}, but there are only {size}")]
    OutOfBounds { end: usize, size: usize },
    /// The window has no run of free lines that is long enough.
    #[error("the window has no room for {len} bytes: its largest gap has {largest}")]
    WindowFull { len: usize, largest: usize },
    /// The window's allocator cannot keep track of another block.
    #[error("all {capacity} blocks of the window are in use")]
    TooManyBlocks { capacity: usize },
    /// The block was freed before, or is not one that the allocator gave out.
    #[error("no such block")]
    NoSuchBlock,
    /// This rank does not hold the lock that it tried to release.
    #[error("this rank does not hold the lock of rank {0}")]
    NotLocked(Rank),

    /// A rank did not attach in time.
    #[error("rank {0} did not attach in time")]
    Absent(Rank),
    /// A rank attached with another layout.
    #[error("rank {rank} has {field} {theirs}, but this rank has {ours}")]
    Mismatch { rank: Rank, field: LayoutField, ours: u32, theirs: u32 },
    /// A rank has exited, panicked or been killed. What it had finished sending is still received.
    #[error("rank {0} is gone")]
    Gone(Rank),
    /// A rank has attached again, and what was under way with it is void. Told once on each lane.
    #[error("rank {0} has restarted")]
    Restarted(Rank),
    /// The sender gave up halfway through the message. The lane carries on with the next.
    #[error("rank {0} gave up halfway through its message")]
    Aborted(Rank),
    /// An active message was discarded, as this rank has no such handler or no room for its payload.
    #[error(
        "dropped a message from rank {from} for handler {handler}, with {len} bytes of payload"
    )]
    Dropped { from: Rank, handler: u8, len: usize },
    /// Memory that a rank writes holds something that the protocol never puts there.
    #[error("rank {0} broke the protocol, or its lines were overwritten")]
    Corrupt(Rank),

    /// The cache's line does not divide the geometry's, so two ranks could write one cache line.
    #[error(
        "a cache line of {cache_line} bytes does not divide the geometry's line of {line_size}: \
         see `Geometry::with_line_size`"
    )]
    CacheLineMisfit { cache_line: usize, line_size: usize },
    /// The caller's own rank has left the job or attached again, or its header was overwritten. So this endpoint
    /// and its halves write nothing.
    #[error("this rank has attached again or left, so this endpoint or half is void")]
    Detached,
    /// That direction of the lane has been [taken](crate::Endpoint::take_sender) as a half.
    #[error("lane {} with rank {rank} has been taken out of the endpoint", lane.0)]
    LaneTaken { rank: Rank, lane: Lane },
    /// A `sendrecv` has `received` its message, which is in the buffer, but its send did not finish.
    #[error("received from rank {}, but the send to rank {to} failed: {cause}", received.from)]
    OnlyReceived { to: Rank, cause: SendFailure, received: Envelope },
    /// The job has more ranks than the type that was asked for has room for.
    #[error("there is room for {capacity} ranks, but the job has {ranks}")]
    TooManyRanks { ranks: usize, capacity: usize },
    /// An [inbox](crate::delivery::Inbox) has discarded a message that its handler could not hold.
    #[error(
        "discarded {len} bytes from rank {from}, as the handler or its lane takes at most {max}"
    )]
    Discarded { from: Rank, len: usize, max: usize },
    /// The named peer takes this lane by interrupt, and has discarded a message that was too long for it.
    #[error("rank {0} has discarded the message, as its handler or its lane takes none so long")]
    Rejected(Rank),
    /// The storage that was lent to a router was declared for another table.
    #[error("the storage is too small for this table of channels")]
    StorageTooSmall,
    /// A receive by tag has no room for a message that is in its way, which stays on its lane.
    #[error(
        "{len} bytes from rank {from} have another tag, and do not fit in what is left of the \
         {capacity} bytes for unexpected messages"
    )]
    UnexpectedFull { from: Rank, len: usize, capacity: usize },
    /// A collective needs one count for each member.
    #[error("there are {len} counts for {members} members")]
    WrongCounts { len: usize, members: usize },
    /// The group has no member at this place.
    #[error("there is no place {place} in a group of {members}")]
    NoSuchPlace { place: usize, members: usize },
    /// Calls, an inbox or a router were used where their port is not [at home](crate::Port::is_home). A call that
    /// had begun is given up, as after a deadline.
    #[error("this handle belongs to another core, so the thread that uses it must be pinned there")]
    WrongCore,
}

/// Why the send of a `sendrecv` did not finish. See [`Error::OnlyReceived`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum SendFailure {
    /// As [`Error::TimedOut`].
    #[error("it timed out")]
    TimedOut,
    /// As [`Error::Gone`].
    #[error("that rank is gone")]
    Gone,
    /// As [`Error::Restarted`].
    #[error("that rank has restarted")]
    Restarted,
    /// As [`Error::Corrupt`].
    #[error("that rank broke the protocol")]
    Corrupt,
    /// As [`Error::WaitsForItself`].
    #[error("this rank waits for itself")]
    WaitsForItself,
    /// As [`Error::Detached`].
    #[error("this rank has attached again")]
    Detached,
}

/// What to do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum ErrorKind {
    /// The same call may succeed later.
    NotYet,
    /// The call is wrong as it stands.
    Never,
    /// The named rank is the cause. For example, it has ended, restarted, or has another layout.
    Peer(Rank),
}

impl Error {
    /// Tells *not yet* from *never* from *the peer's fault*.
    pub const fn kind(self) -> ErrorKind {
        match self {
            Self::WouldBlock | Self::TimedOut(_) | Self::TooManyRequests { .. } => {
                ErrorKind::NotYet
            }
            // Never *not yet*, as the same call again would receive over that message.
            Self::OnlyReceived {
                to,
                cause: SendFailure::Gone | SendFailure::Restarted | SendFailure::Corrupt,
                ..
            } => ErrorKind::Peer(to),
            Self::Absent(rank)
            | Self::Mismatch { rank, .. }
            | Self::Gone(rank)
            | Self::Restarted(rank)
            | Self::Aborted(rank)
            | Self::Dropped { from: rank, .. }
            | Self::Discarded { from: rank, .. }
            | Self::Rejected(rank)
            | Self::Corrupt(rank) => ErrorKind::Peer(rank),
            _ => ErrorKind::Never,
        }
    }
}

/// Why a geometry cannot be laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum GeometryError {
    /// A field is outside its range.
    #[error("{field} must be from {min} to {max}, not {value}")]
    OutOfRange { field: LayoutField, value: usize, min: usize, max: usize },
    /// The line size or the box depth is not a power of two.
    #[error("{field} must be a power of two, not {value}")]
    NotPowerOfTwo { field: LayoutField, value: usize },
    /// The MPB or its window does not end on a line.
    #[error("{field} must be a multiple of the {line}-byte line, not {value}")]
    NotWholeLines { field: LayoutField, value: usize, line: usize },
    /// The flag lines, fast boxes, chunks and window do not fit.
    #[error("an MPB of {mpb_size} bytes is too small: these ranks and lanes need {needed}")]
    TooSmall { mpb_size: usize, needed: usize },
}

/// Something about the layout on which all ranks must agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum LayoutField {
    /// The version of the layout itself.
    Version,
    /// The number of ranks.
    Ranks,
    /// The bytes in a line.
    LineSize,
    /// The bytes in an MPB.
    MpbSize,
    /// The number of user lanes.
    UserLanes,
    /// The services that have lanes.
    Services,
    /// The most lines in a fast box.
    BoxDepth,
    /// The bytes in the one-sided window.
    WindowSize,
    /// The version of the link's datagram format.
    LinkVersion,
    /// A hash of which ranks are on which node.
    Placement,
    /// The most bytes in one of the link's datagrams.
    Mtu,
    /// The most segments that the link has under way on one lane.
    LinkWindow,
    /// The lane that has more room than the others.
    DeepLane,
    /// The least lines in a fast box of that lane.
    DeepLaneDepth,
    /// The items that a queue [between two images](crate::spsc::duplex) holds.
    Capacity,
    /// The type of those items, or its layout.
    ItemType,
    /// Whether that queue's ends notify each other.
    Doorbell,
}

impl fmt::Display for LayoutField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Version => "layout version",
            Self::Ranks => "rank count",
            Self::LineSize => "line size",
            Self::MpbSize => "MPB size",
            Self::UserLanes => "user lane count",
            Self::Services => "service set",
            Self::BoxDepth => "box depth",
            Self::WindowSize => "window size",
            Self::LinkVersion => "datagram version",
            Self::Placement => "placement hash",
            Self::Mtu => "MTU",
            Self::LinkWindow => "link window",
            Self::DeepLane => "deep lane",
            Self::DeepLaneDepth => "deep lane's depth",
            Self::Capacity => "capacity",
            Self::ItemType => "item type",
            Self::Doorbell => "kind of doorbell",
        })
    }
}
