//! What `rccerun` and the library agree on.

/// The cores of the SCC, and so the most ranks.
pub const CORES: usize = 48;
pub const DEFAULT_CLOCK_GHZ: f64 = 0.533;

/// Holds the ranks' core ids, with spaces between.
pub const CORES_VARIABLE: &str = "RCCE_CORES";
pub const CLOCK_VARIABLE: &str = "RCCE_CLOCK_GHZ";

/// 512 MiB for `RCCE_shmalloc`, and room for the ranks' buffers.
pub const HEAP_BYTES: usize = 513 << 20;

const FLAGS: usize = 8192;

/// The default geometry, with a window that has a line for each flag.
pub const fn geometry(ranks: usize) -> mpb::Geometry {
    let default = mpb::Geometry::new(ranks);
    default.with_window_size(FLAGS * default.line_size())
}

/// The SCC's 8 KiB for the lanes of each rank, and the same window besides.
#[allow(dead_code, reason = "only the launcher chooses it")]
pub const fn scc_geometry(ranks: usize) -> mpb::Geometry {
    let scc = mpb::Geometry::scc(ranks).with_services(&[mpb::Service::Collectives]);
    let window = FLAGS * scc.line_size();
    scc.with_mpb_size(scc.mpb_size() + window).with_window_size(window)
}
