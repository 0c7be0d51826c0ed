//! What the host, which is rank 0, has its guests do.

use mpb::{Geometry, Tag};

pub const GEOMETRY: Geometry = Geometry::new(3).with_mpb_size(256 << 10);

pub const LAPS: u32 = 100;
pub const STEPS: u32 = 10;

/// Take part in the ring, and then in the stencil.
pub const WORK: Tag = Tag(1);
/// Wait for rank 2 to restart.
pub const EXPECT_RESTART: Tag = Tag(2);
pub const POWER_OFF: Tag = Tag(3);
