//! What `rccerun` and the library agree on.

/// The cores of the SCC, and so the most ranks.
pub const CORES: usize = 48;
pub const DEFAULT_CLOCK_GHZ: f64 = 0.533;

/// Holds the ranks' core ids, with spaces between.
pub const CORES_VARIABLE: &str = "RCCE_CORES";
pub const CLOCK_VARIABLE: &str = "RCCE_CLOCK_GHZ";

/// 512 MiB for `RCCE_shmalloc`, and room for the ranks' buffers.
pub const HEAP_BYTES: usize = 513 << 20;

/// The default geometry, with a window that has a line for each of 8192 flags.
pub const fn geometry(ranks: usize) -> mpb::Geometry {
    let default = mpb::Geometry::new(ranks);
    default.with_window_size(8192 * default.line_size())
}
