//! What all cache maintenance by address has in common.

use core::sync::atomic::AtomicU32;

/// The address of each cache line that `words` touch, for lines of `line_size` bytes, a power of two.
#[inline]
pub fn cache_lines(words: &[AtomicU32], line_size: usize) -> impl Iterator<Item = usize> {
    let span = words.as_ptr_range();
    let (start, end) = (span.start.expose_provenance(), span.end.addr());
    let first = if words.is_empty() { end } else { start & !(line_size - 1) };
    (first..end).step_by(line_size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covers_exactly_the_lines_touched() {
        #[repr(align(32))]
        struct Aligned([AtomicU32; 32]);
        let Aligned(words) = &Aligned([const { AtomicU32::new(0) }; 32]);
        let base = words.as_ptr().addr();
        for (range, offsets) in [
            (0..8, &[0][..]),
            (7..9, &[0, 32]),
            (9..24, &[32, 64]),
            (9..25, &[32, 64, 96]),
            (3..3, &[]),
        ] {
            let lines = cache_lines(&words[range], 32).map(|line| line - base);
            assert!(lines.eq(offsets.iter().copied()));
        }
    }
}
