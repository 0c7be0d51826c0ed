//! The same plate with no ranks and no messages, for tests to compare with.

use super::plate::{self, COLUMNS, ROWS};
use super::program::Bands;

/// The checksum of the plate after `steps`.
pub fn run(steps: u32, bands: &mut Bands) -> u64 {
    bands.as_flattened_mut().fill([0.0; COLUMNS]);
    let [mut old, mut new] = bands.each_mut();
    for y in 0..ROWS {
        old[y + 1] = plate::initial(y);
    }
    for _ in 0..steps {
        for (row, neighbourhood) in new[1..].iter_mut().zip(old.array_windows()) {
            *row = plate::relax(neighbourhood);
        }
        (old, new) = (new, old);
    }
    plate::checksum(plate::EMPTY_CHECKSUM, &old[1..=ROWS])
}
