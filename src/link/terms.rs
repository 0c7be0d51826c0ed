//! What a rank says of its link in a hello, and how two ranks find that they disagree.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Config;
use crate::{Error, Geometry, LayoutField, Rank};

const FIELDS: [LayoutField; 7] = {
    use LayoutField::*;
    [Placement, Mtu, LinkWindow, UserLanes, Services, LineSize, WindowSize]
};

/// The payload of a hello.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Terms {
    /// The values of `FIELDS`, which must be the same.
    fields: [U32; FIELDS.len()],
    /// The job takes the least.
    pub eager_limit: U32,
}

impl Terms {
    pub fn new(config: Config<'_>, node: Geometry, eager_limit: usize) -> Terms {
        let hash = config.placement_hash() as usize;
        let fields = [
            hash,
            config.mtu,
            config.window,
            node.user_lanes(),
            node.services.bits().into(),
            node.line_size(),
            node.window_size(),
        ];
        Terms {
            fields: fields.map(|value| U32::new(value as u32)),
            eager_limit: U32::new(eager_limit as u32),
        }
    }

    pub fn mismatch(self, rank: Rank, theirs: Terms) -> Option<Error> {
        let index = (0..FIELDS.len()).find(|&index| self.fields[index] != theirs.fields[index])?;
        let (ours, theirs) = (self.fields[index].get(), theirs.fields[index].get());
        Some(Error::Mismatch { rank, field: FIELDS[index], ours, theirs })
    }
}
