//! The few numbers from which the whole layout follows.

use crate::{Lane, Service};

bitflags::bitflags! {
    /// The services that have lanes.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub(crate) struct Services: u8 {
        const COLLECTIVES = 1 << 0;
        const ACTIVE_MESSAGES = 1 << 1;
    }
}

impl Services {
    pub const fn of(service: Service) -> Services {
        match service {
            Service::Collectives => Services::COLLECTIVES,
            Service::ActiveMessages => Services::ACTIVE_MESSAGES,
        }
    }

    pub const fn lanes(self) -> usize {
        self.contains(Self::COLLECTIVES) as usize
            + 2 * self.contains(Self::ACTIVE_MESSAGES) as usize
    }
}

/// The shape of a job: its ranks, lanes, line size and MPB size. All ranks must use the same one.
///
/// ```
/// use mpb::Geometry;
///
/// const SMALL: Geometry = Geometry::new(2).with_mpb_size(1024).with_user_lanes(1).with_services(&[]);
/// const _: () = assert!(SMALL.check().is_ok());
/// assert_eq!(SMALL.bytes(), 2048);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    pub(super) ranks: usize,
    pub(super) line_size: usize,
    pub(super) mpb_size: usize,
    pub(super) user_lanes: usize,
    pub(crate) services: Services,
    pub(super) max_box_depth: usize,
    pub(super) deep_lane: Lane,
    /// 1 if no lane is deeper than the others.
    pub(super) deep_depth: usize,
    window_size: Option<usize>,
}

const MACHINE_LINE: usize = if cfg!(any(
    target_arch = "powerpc64",
    all(target_arch = "aarch64", target_vendor = "apple")
)) {
    128
} else {
    64
};

impl Geometry {
    /// The default geometry, for 1 to 255 ranks: the machine's line, 2 MiB for each rank, four
    /// user lanes and every service. Pages that no message passes through are never touched.
    pub const fn new(ranks: usize) -> Self {
        Geometry {
            ranks,
            line_size: MACHINE_LINE,
            mpb_size: 2 << 20,
            user_lanes: 4,
            services: Services::all(),
            max_box_depth: 256,
            deep_lane: Lane(0),
            deep_depth: 1,
            window_size: None,
        }
    }

    /// The geometry of Intel's SCC, for 1 to 48 ranks: 32-byte lines, 8 KiB for each rank, one user
    /// lane and every service.
    pub const fn scc(ranks: usize) -> Self {
        Self::new(ranks).with_line_size(32).with_mpb_size(8 << 10).with_user_lanes(1)
    }

    /// Sets the bytes in a line: 32, 64 or 128, and no less than a cache line if caches are not
    /// coherent.
    #[must_use]
    pub const fn with_line_size(self, line_size: usize) -> Self {
        Geometry { line_size, ..self }
    }

    /// Sets the bytes in each rank's MPB: whole lines, up to 1 GiB.
    #[must_use]
    pub const fn with_mpb_size(self, mpb_size: usize) -> Self {
        Geometry { mpb_size, ..self }
    }

    /// Sets the number of lanes for the program's own messages, from 1 to 8.
    #[must_use]
    pub const fn with_user_lanes(self, user_lanes: usize) -> Self {
        Geometry { user_lanes, ..self }
    }

    /// Keeps lanes for these services only. The others then cost no memory.
    #[must_use]
    pub const fn with_services(self, mut wanted: &[Service]) -> Self {
        let mut services = Services::empty();
        while let [first, rest @ ..] = wanted {
            services = services.union(Services::of(*first));
            wanted = rest;
        }
        Geometry { services, ..self }
    }

    /// Limits the lines in a fast box to a power of two up to 1024; the default is 256. Boxes are
    /// shallower than this when they would otherwise take over half of the MPB.
    #[must_use]
    pub const fn with_max_box_depth(self, max_box_depth: usize) -> Self {
        Geometry { max_box_depth, ..self }
    }

    /// Gives one user lane more room than the others, for a log or a stream of packets: each of its
    /// fast boxes has at least `depth` lines, a power of two up to 1024. The other lanes share what
    /// is left. One lane can be deep, so a second call replaces the first.
    ///
    /// ```
    /// # use mpb::{Geometry, Lane};
    /// let geometry = Geometry::scc(2).with_user_lanes(2).with_deep_lane(Lane(1), 64);
    /// let limits = mpb::hosted::threads(geometry, |ep| ep.eager_limit_on(Lane(1)));
    /// assert_eq!(limits[0], Ok(32 * 32 - 8));
    /// ```
    #[must_use]
    pub const fn with_deep_lane(self, lane: Lane, depth: usize) -> Self {
        Geometry { deep_lane: lane, deep_depth: depth, ..self }
    }

    /// Sets the bytes of each MPB that are kept for one-sided access: whole lines, or none. The
    /// default is a 32nd of the MPB.
    #[must_use]
    pub const fn with_window_size(self, window_size: usize) -> Self {
        Geometry { window_size: Some(window_size), ..self }
    }

    /// The number of ranks.
    pub const fn ranks(self) -> usize {
        self.ranks
    }

    /// The bytes in a line.
    pub const fn line_size(self) -> usize {
        self.line_size
    }

    /// The bytes in one rank's MPB.
    pub const fn mpb_size(self) -> usize {
        self.mpb_size
    }

    /// The number of lanes for the program's own messages.
    pub const fn user_lanes(self) -> usize {
        self.user_lanes
    }

    /// Whether `service` has its lanes.
    pub const fn has(self, service: Service) -> bool {
        self.services.contains(Services::of(service))
    }

    /// The bytes of each MPB that are kept for one-sided access.
    pub const fn window_size(self) -> usize {
        match self.window_size {
            Some(size) => size,
            None => (self.mpb_size / 32) & !self.line_size.wrapping_sub(1),
        }
    }

    /// The bytes of shared memory that all the MPBs take together.
    pub const fn bytes(self) -> usize {
        self.ranks.saturating_mul(self.mpb_size)
    }

    /// The entries in each rank's private table: one for each rank and lane.
    pub const fn channels(self) -> usize {
        self.ranks.saturating_mul(self.lanes())
    }

    pub(crate) const fn lanes(self) -> usize {
        self.user_lanes.saturating_add(self.services.lanes())
    }

    /// A checked geometry, as an MPB's header holds it.
    pub(crate) const fn to_words(self) -> [u32; 3] {
        let counts = [
            self.ranks as u8,
            self.line_size as u8 | self.deep_lane.0,
            self.user_lanes as u8 | self.services.bits() << 4,
            (self.max_box_depth.trailing_zeros() | self.deep_depth.trailing_zeros() << 4) as u8,
        ];
        [u32::from_le_bytes(counts), self.mpb_size as u32, self.window_size() as u32]
    }

    /// The inverse of `to_words`. The result is unchecked.
    pub(crate) const fn from_words([counts, mpb_size, window_size]: [u32; 3]) -> Self {
        let [ranks, line_size, lanes, depths] = counts.to_le_bytes();
        let geometry = Geometry {
            ranks: ranks as usize,
            line_size: (line_size & !7) as usize,
            mpb_size: mpb_size as usize,
            user_lanes: (lanes & 0xf) as usize,
            services: Services::from_bits_retain(lanes >> 4),
            max_box_depth: 1 << (depths & 0xf),
            deep_lane: Lane(line_size & 7),
            deep_depth: 1 << (depths >> 4),
            window_size: None,
        };
        if geometry.window_size() == window_size as usize {
            geometry
        } else {
            geometry.with_window_size(window_size as usize)
        }
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Geometry {
    fn format(&self, f: defmt::Formatter<'_>) {
        let Geometry { ranks, mpb_size, line_size, .. } = self;
        defmt::write!(f, "{} MPBs of {} bytes in {}-byte lines", ranks, mpb_size, line_size);
    }
}
