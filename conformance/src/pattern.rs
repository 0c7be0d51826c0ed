//! Payloads that a receiver can check without a copy of them.

/// Bytes that differ from seed to seed and from place to place, with no period that a line or a
/// chunk could hide.
fn bytes(seed: usize) -> impl Iterator<Item = u8> {
    let mut state = (seed as u32).wrapping_mul(0x9e37_79b9);
    core::iter::repeat_with(move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 24) as u8
    })
}

/// Fills `buffer` with the pattern of `seed`, and returns it to be sent.
pub(crate) fn fill(buffer: &mut [u8], seed: usize) -> &[u8] {
    buffer.iter_mut().zip(bytes(seed)).for_each(|(byte, value)| *byte = value);
    buffer
}

/// Whether `buffer` holds the pattern of `seed`.
pub(crate) fn holds(buffer: &[u8], seed: usize) -> bool {
    buffer.iter().zip(bytes(seed)).all(|(byte, value)| *byte == value)
}
