//! What each access costs on a modelled chip.

use core::fmt;
use core::panic::RefUnwindSafe;
use core::time::Duration;
use std::sync::Arc;

use crate::Rank;

/// Something that takes a core time. One load or store may bring several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// A load or a store of up to a line in the core's own cache, or a look at the clock.
    Touch,
    /// The instruction that flushes or invalidates a line.
    Maintain,
    /// A line comes from the named rank's MPB.
    Fetch(Rank),
    /// A line goes to the named rank's MPB.
    WriteBack(Rank),
    /// The named rank's doorbell is rung. That rank wakes once the ring's cost has passed.
    Doorbell(Rank),
}

/// Prices each [`Access`]. See [`Sim::with_model`](super::Sim::with_model).
///
/// A function is one too:
///
/// ```
/// use core::time::Duration;
/// use mpb::sim::{Access, Sim};
/// use mpb::{Geometry, Rank};
///
/// // Two sockets of four cores.
/// let model = |core: Rank, access: Access| match access {
///     Access::Fetch(home) | Access::WriteBack(home) | Access::Doorbell(home) => {
///         Duration::from_nanos(if core.0 / 4 == home.0 / 4 { 20 } else { 120 })
///     }
///     _ => Duration::from_nanos(1),
/// };
/// let [near, far] = [4, 5].map(|ranks| {
///     Sim::new(Geometry::scc(ranks)).with_model(model).run(|ep| ep.barrier()).elapsed
/// });
/// assert!(near < far);
/// ```
pub trait CostModel: Send + Sync + RefUnwindSafe + 'static {
    /// How long `core` takes for `access`. It does nothing else meanwhile.
    fn cost(&self, core: Rank, access: Access) -> Duration;
}

impl<F: Fn(Rank, Access) -> Duration + Send + Sync + RefUnwindSafe + 'static> CostModel for F {
    fn cost(&self, core: Rank, access: Access) -> Duration {
        self(core, access)
    }
}

/// A chip on which every line and doorbell takes this long, wherever it goes, and all else next to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flat(pub Duration);

impl CostModel for Flat {
    fn cost(&self, _: Rank, access: Access) -> Duration {
        match access {
            Access::Touch | Access::Maintain => Duration::ZERO,
            Access::Fetch(_) | Access::WriteBack(_) | Access::Doorbell(_) => self.0,
        }
    }
}

/// Intel's SCC: a mesh of 6 by 4 tiles at 800 MHz, each with two cores at 533 MHz. Rank `n` is on
/// core `n`; further ranks add rows.
///
/// A line costs 45 cycles of the core, and 8 of the mesh for each router on its way. A touch costs
/// 90 cycles, which is fitted to RCCE's published ping-pong. There is no contention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SccMesh;

impl SccMesh {
    const COLUMNS: u8 = 6;
    const CORE_MHZ: u64 = 533;
    const MESH_MHZ: u64 = 800;
    const TOUCH_CYCLES: u64 = 90;
    const LINE_CYCLES: u64 = 45;
    const ROUTER_CYCLES: u64 = 8;

    /// The routers on the way from one core to another, which goes along x and then y.
    pub fn routers(from: Rank, to: Rank) -> u32 {
        let [(x, y), (other_x, other_y)] =
            [from, to].map(|Rank(core)| (core / 2 % Self::COLUMNS, core / 2 / Self::COLUMNS));
        (1 + x.abs_diff(other_x) + y.abs_diff(other_y)).into()
    }
}

impl CostModel for SccMesh {
    fn cost(&self, core: Rank, access: Access) -> Duration {
        let time = |cycles: u64, mhz: u64| Duration::from_nanos(cycles * 1000 / mhz);
        match access {
            Access::Touch => time(Self::TOUCH_CYCLES, Self::CORE_MHZ),
            Access::Maintain => Duration::ZERO,
            Access::Fetch(home) | Access::WriteBack(home) | Access::Doorbell(home) => {
                let on_mesh = Self::ROUTER_CYCLES * u64::from(Self::routers(core, home));
                time(Self::LINE_CYCLES, Self::CORE_MHZ) + time(on_mesh, Self::MESH_MHZ)
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Model(pub Arc<dyn CostModel>);

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Model")
    }
}
