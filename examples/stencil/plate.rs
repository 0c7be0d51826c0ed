//! The physics: heat spreading over a plate whose surroundings stay at zero.

pub const ROWS: usize = 96;
pub const COLUMNS: usize = 128;

pub type Row = [f64; COLUMNS];

/// The temperatures in row `y` at the start. They are uneven all over, so that every halo matters.
pub fn initial(y: usize) -> Row {
    core::array::from_fn(|x| ((x * x + 7 * x * y + 3 * y) % 101) as f64)
}

/// The middle row, one step later.
pub fn relax([above, row, below]: &[Row; 3]) -> Row {
    core::array::from_fn(|x| {
        let at = |x: usize| row.get(x).copied().unwrap_or(0.0);
        0.2 * (above[x] + below[x] + at(x.wrapping_sub(1)) + at(x + 1) + row[x])
    })
}

/// The checksum of no rows.
pub const EMPTY_CHECKSUM: u64 = 0xcbf2_9ce4_8422_2325;

/// Continues a checksum (FNV-1a) over every bit of `rows`.
pub fn checksum(so_far: u64, rows: &[Row]) -> u64 {
    let bytes = rows.as_flattened().iter().flat_map(|cell| cell.to_le_bytes());
    bytes.fold(so_far, |sum, byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
