//! Has the post-mortem read the fuzzer's bytes as MPBs: `cargo fuzz run -s none dump`.
#![no_main]

use mpb::inspect::Dump;

/// The header of a rank of two, with MPBs of 1,024 bytes, that is running.
const HEADER: [u32; 5] = [0x4d50_4202, 0x1_0001, 0x0801_2002, 1024, 0];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Zeros then make a job, so that most inputs get as far as its lanes.
    let read = |offset: u64| {
        let word =
            bytes.as_chunks().0.get(offset as usize / 4).copied().map_or(0, u32::from_le_bytes);
        word ^ HEADER.get(offset as usize % 1024 / 4).unwrap_or(&0)
    };
    if let Ok(post_mortem) =
        Dump::search(bytes.len().max(2048) as u64, read).and_then(Dump::post_mortem)
    {
        assert!(post_mortem.to_string().lines().count() >= 3);
    }
});
