//! Where everything is in an MPB.
//!
//! ```text
//! header | flag lines, by writer | fast boxes, by lane and sender | chunks | window
//! ```

use super::geometry::{Geometry, Services};
use super::header::Description;
pub(crate) use super::lines::{MAX_LINE, MIN_LINE, WORD};
use crate::platform::Address;
use crate::{Error, GeometryError, Lane, LayoutField, Rank, Service};

pub(crate) const MAX_CHUNKS: usize = 16;
const MAX_USER_LANES: usize = 8;
pub(crate) const MAX_LANES: usize = MAX_USER_LANES + Services::all().lanes();

/// Two laps of a box must differ in the 11-bit count of a stamp.
pub(crate) const MAX_BOX_DEPTH: usize = 1024;
const MAX_MPB_SIZE: usize = 1 << 30;
const MAX_CHUNK_SIZE: usize = 32 << 10;

/// The fewest with which both cores can copy at once.
const MIN_CHUNKS: usize = 2;

/// The words that come before the lanes' own in a peer's flag lines.
const PEER_WORDS: usize = 4;

/// A lane by its place in the layout: the user's lanes first, then those of the services.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneId(u8);

impl LaneId {
    pub(crate) const FIRST: LaneId = LaneId(0);

    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }

    /// As the user names it, if it is a user lane.
    pub(crate) const fn to_user(self) -> Lane {
        Lane(self.0)
    }

    /// A service's second lane.
    pub(crate) const fn next(self) -> LaneId {
        LaneId(self.0 + 1)
    }
}

/// One lane to and from one peer. Both are known to exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub(crate) peer: Rank,
    pub(crate) lane: LaneId,
}

/// A word in the flag lines that one rank writes in another's MPB.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PeerWord {
    Greeting,
    LockTicket,
    CounterTicket,
    CounterShare,
    Lane(LaneId),
}

/// A checked geometry, with its offsets worked out. All sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    ranks: u8,
    user_lanes: u8,
    lanes: u8,
    services: Services,
    line_shift: u8,
    chunks: u8,
    /// Past the last lane if none is deeper than the others.
    deep_lane: u8,
    line_size: usize,
    flags_size: usize,
    /// The index of the last line in a box of any other lane.
    box_last: u32,
    box_size: usize,
    /// The bytes by which a box of that lane is larger.
    deep_extra: usize,
    boxes_at: usize,
    chunks_at: u32,
    chunk_size: u32,
    description: Description,
}

macro_rules! require {
    ($check:expr) => {
        if let Err(error) = $check {
            return Err(error);
        }
    };
}

impl Geometry {
    /// Checks that the geometry can be laid out. Attaching does this too.
    pub const fn check(self) -> Result<(), GeometryError> {
        match Layout::of(self) {
            Ok(_) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Layout {
    pub(crate) const fn of(geometry: Geometry) -> Result<Layout, GeometryError> {
        require!(check_fields(geometry));
        let Geometry { ranks, line_size, mpb_size, user_lanes, services, .. } = geometry;
        let line_shift = line_size.trailing_zeros();
        let lanes = user_lanes + services.lanes();
        let boxes = ranks * lanes;

        // From here on, in lines.
        let flag_lines = ((PEER_WORDS + lanes) * WORD + line_size - 1) >> line_shift;
        let boxes_at = 1 + ranks * flag_lines;
        let deep_lines = ranks * (geometry.deep_depth - 1);
        let fixed = boxes_at + deep_lines + (geometry.window_size() >> line_shift);
        let needed = (fixed + boxes + MIN_CHUNKS) << line_shift;
        if needed > mpb_size {
            return Err(GeometryError::TooSmall { mpb_size, needed });
        }
        let free = (mpb_size >> line_shift) - fixed;
        let mut box_depth = geometry.max_box_depth;
        while box_depth > 1 && boxes * box_depth > free / 2 {
            box_depth /= 2;
        }
        let extra_depth = geometry.deep_depth.saturating_sub(box_depth);
        let box_lines = boxes * box_depth + ranks * extra_depth;
        let (chunks, chunk_lines) =
            divide(free + deep_lines - box_lines, MAX_CHUNK_SIZE >> line_shift);

        Ok(Layout {
            description: Description::new(geometry.to_words()),
            ranks: ranks as u8,
            user_lanes: user_lanes as u8,
            lanes: lanes as u8,
            services,
            line_shift: line_shift as u8,
            line_size,
            flags_size: flag_lines << line_shift,
            chunks: chunks as u8,
            deep_lane: if extra_depth > 0 { geometry.deep_lane.0 } else { u8::MAX },
            box_last: box_depth as u32 - 1,
            deep_extra: extra_depth << line_shift,
            box_size: box_depth << line_shift,
            boxes_at: boxes_at << line_shift,
            chunks_at: ((boxes_at + box_lines) << line_shift) as u32,
            chunk_size: (chunk_lines << line_shift) as u32,
        })
    }

    pub(crate) fn geometry(&self) -> Geometry {
        self.description.geometry()
    }

    #[inline]
    pub(crate) fn description(&self) -> &Description {
        &self.description
    }

    #[inline]
    pub(crate) fn ranks(&self) -> usize {
        self.ranks.into()
    }

    pub(crate) fn lanes(&self) -> impl Iterator<Item = LaneId> + Clone + use<> {
        (0..self.lanes).map(LaneId)
    }

    #[inline]
    pub(crate) fn lane_count(&self) -> usize {
        self.lanes.into()
    }

    #[inline]
    pub(crate) fn user_lane(&self, lane: Lane) -> Result<LaneId, Error> {
        if lane.0 == 0 || lane.0 < self.user_lanes {
            Ok(LaneId(lane.0))
        } else {
            Err(Error::NoSuchLane { lane, lanes: self.user_lanes.into() })
        }
    }

    /// The first lane of `service`.
    #[inline]
    pub(crate) fn service_lane(&self, service: Service) -> Result<LaneId, Error> {
        match service {
            _ if !self.services.contains(Services::of(service)) => Err(Error::NoService(service)),
            Service::Collectives => Ok(LaneId(self.user_lanes)),
            Service::ActiveMessages => Ok(LaneId(self.lanes - 2)),
        }
    }

    #[inline]
    pub(crate) fn line_size(&self) -> usize {
        self.line_size
    }

    #[inline]
    pub(crate) fn chunks(&self) -> usize {
        self.chunks.into()
    }

    #[inline]
    pub(crate) fn chunk_size(&self) -> usize {
        self.chunk_size as usize
    }

    /// The words in the flag lines that one rank has in another's MPB.
    #[inline]
    pub(crate) fn flag_words(&self) -> usize {
        PEER_WORDS + self.lane_count()
    }

    /// The offset of a word that `writer` has in each MPB.
    #[inline]
    pub(crate) fn flag(&self, writer: Rank, flag: PeerWord) -> usize {
        let word = match flag {
            PeerWord::Greeting => 0,
            PeerWord::LockTicket => 1,
            PeerWord::CounterTicket => 2,
            PeerWord::CounterShare => 3,
            PeerWord::Lane(lane) => PEER_WORDS + lane.index(),
        };
        self.line_size + writer.index() * self.flags_size + word * WORD
    }

    /// The offset of the fast box that `sender` has on the first lane in each MPB, unless that is deep.
    #[inline]
    pub(crate) fn first_box(&self, sender: Rank) -> usize {
        self.boxes_at + sender.index() * self.box_size
    }

    /// The offset of the fast box that `sender` has on `lane` in each MPB, and the index of its last line.
    #[inline]
    pub(crate) fn fast_box(&self, sender: Rank, lane: LaneId) -> (usize, u32) {
        self.fast_box_after(self.first_box(sender), sender, lane)
    }

    /// As `fast_box`, for one who knows the sender's `first_box`.
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn fast_box_after(
        &self,
        first_box: usize,
        sender: Rank,
        lane: LaneId,
    ) -> (usize, u32) {
        let offset = first_box + lane.index() * self.ranks() * self.box_size;
        if lane.0 < self.deep_lane {
            return (offset, self.box_last);
        }
        core::hint::cold_path();
        let extra = self.deep_extra;
        if lane.0 == self.deep_lane {
            (offset + sender.index() * extra, self.box_last + (extra >> self.line_shift) as u32)
        } else {
            (offset + self.ranks() * extra, self.box_last)
        }
    }

    #[inline]
    pub(crate) fn line_shift(&self) -> u8 {
        self.line_shift
    }

    /// The lines in a fast box of any lane but a deep one.
    #[inline]
    pub(crate) fn box_depth(&self) -> u32 {
        self.box_last + 1
    }

    /// The same, unless there is a deep one.
    pub(crate) const fn common_depth(&self) -> Option<u32> {
        if self.deep_extra == 0 { Some(self.box_last + 1) } else { None }
    }

    #[inline]
    pub(crate) fn window_size(&self) -> usize {
        self.description.geometry_words()[2] as usize
    }

    #[inline]
    pub(crate) fn window(&self, owner: Rank) -> Address {
        let [_, mpb_size, window_size] = self.description.geometry_words();
        Address { rank: owner, offset: mpb_size - window_size }
    }

    /// The offset of a chunk in each MPB.
    #[inline]
    pub(crate) fn chunk(&self, index: usize) -> usize {
        self.chunks_at as usize + index * self.chunk_size()
    }
}

/// Cuts `lines` into chunks of at most `largest`, and returns their number and size.
const fn divide(lines: usize, largest: usize) -> (usize, usize) {
    if lines < 16 {
        (MIN_CHUNKS, lines / MIN_CHUNKS)
    } else if lines < 4 * largest {
        (4, lines / 4)
    } else if lines < MAX_CHUNKS * largest {
        (lines >> largest.trailing_zeros(), largest)
    } else {
        (MAX_CHUNKS, largest)
    }
}

const fn check_fields(geometry: Geometry) -> Result<(), GeometryError> {
    use LayoutField::*;
    let Geometry { ranks, line_size, mpb_size, user_lanes, max_box_depth, .. } = geometry;
    require!(in_range(Ranks, ranks, 1, Rank::LIMIT));
    require!(in_range(UserLanes, user_lanes, 1, MAX_USER_LANES));
    require!(power_of_two(LineSize, line_size, MIN_LINE, MAX_LINE));
    require!(power_of_two(BoxDepth, max_box_depth, 1, MAX_BOX_DEPTH));
    require!(in_range(DeepLane, geometry.deep_lane.0 as usize, 0, user_lanes - 1));
    require!(power_of_two(DeepLaneDepth, geometry.deep_depth, 1, MAX_BOX_DEPTH));
    require!(whole_lines(MpbSize, mpb_size, line_size));
    whole_lines(WindowSize, geometry.window_size(), line_size)
}

type Checked = Result<(), GeometryError>;

pub(crate) const fn in_range(field: LayoutField, value: usize, min: usize, max: usize) -> Checked {
    if min <= value && value <= max {
        Ok(())
    } else {
        Err(GeometryError::OutOfRange { field, value, min, max })
    }
}

pub(crate) const fn power_of_two(
    field: LayoutField,
    value: usize,
    min: usize,
    max: usize,
) -> Checked {
    if value.is_power_of_two() {
        in_range(field, value, min, max)
    } else {
        Err(GeometryError::NotPowerOfTwo { field, value })
    }
}

const fn whole_lines(field: LayoutField, value: usize, line: usize) -> Checked {
    if value & (line - 1) == 0 {
        in_range(field, value, 0, MAX_MPB_SIZE)
    } else {
        Err(GeometryError::NotWholeLines { field, value, line })
    }
}
