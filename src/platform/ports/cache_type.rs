//! The sizes that AArch64's cache identification registers give.

/// The most that the architecture lets a write-back overwrite.
const LARGEST_GRANULE: usize = 2048;

/// The bytes in the smallest line of any data cache, from `CTR_EL0.DminLine`.
pub fn smallest_line(ctr: u64) -> usize {
    size_of::<u32>() << (ctr >> 16 & 0xf)
}

/// The most bytes that a write-back can overwrite. `ccsidr` reads `CCSIDR_EL1` for the data cache
/// at a level, which counts from 0.
pub fn write_back_granule(ctr: u64, clidr: u64, ccsidr: impl Fn(u64) -> u64) -> usize {
    match ctr >> 24 & 0xf {
        // `CWG` is not given. The architecture then has software take the longest line, or assume the worst.
        0 => {
            const INSTRUCTIONS_ONLY: u64 = 1;
            let kind = |level: u64| clidr >> (3 * level) & 0b111;
            // The fields after the first level with no cache mean nothing.
            let levels = (0..7).take_while(|&level| kind(level) != 0);
            let with_data = levels.filter(|&level| kind(level) != INSTRUCTIONS_ONLY);
            with_data.map(|level| 16 << (ccsidr(level) & 0b111)).max().unwrap_or(LARGEST_GRANULE)
        }
        words_log2 => size_of::<u32>() << words_log2,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Cortex-A53's, with lines and a granule of 64 bytes.
    const CTR: u64 = 0x8444_8004;
    const NO_GRANULE: u64 = CTR & !(0xf << 24);

    #[test]
    fn a_granule_that_is_given_is_taken() {
        assert_eq!((smallest_line(CTR), write_back_granule(CTR, 0o43, |_| 3)), (64, 64));
    }

    #[test]
    fn a_granule_that_is_not_given_is_the_longest_line() {
        // The lines have 64, 128 and 256 bytes. Each octal digit of `clidr` is a level's kind.
        let ccsidr = |level| 0x700f_e018 | (2 + level);
        for (clidr, bytes) in [(0o3, 64), (0o43, 128), (0o143, 128), (0o403, 64), (0, 2048)] {
            assert_eq!(write_back_granule(NO_GRANULE, clidr, ccsidr), bytes, "{clidr:o}");
        }
    }
}
