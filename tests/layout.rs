//! What a build leaves in shared memory for other builds to read. If it changes, so must the version.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mpb::memory::Direct;
use mpb::{Channels, Endpoint, Geometry, Instant, Port, Rank, Tag};

const GEOMETRY: Geometry = Geometry::scc(1).with_mpb_size(1024).with_services(&[]);

/// Each reading is a second later, so that no call can wait for long.
struct Hasty(std::cell::Cell<u64>);

impl Port for Hasty {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.0.replace(self.0.get() + 1_000_000_000))
    }
}

#[test]
fn the_header_the_flags_and_a_record_hold_the_words_of_version_3() {
    let mpb = [const { AtomicU32::new(0) }; 256];
    let (memory, port) = (Direct::new([&mpb[..]]), Hasty(0.into()));
    let timeout = Duration::from_secs(100);
    let mut ep =
        Endpoint::attach(memory, Channels::<1>::new(), GEOMETRY, Rank(0), port, timeout).unwrap();
    ep.try_send(Rank(0), Tag(0xabcd), &0x1234_5678u32).unwrap();

    let words = (0..).step_by(4).zip(mpb.iter().map(|word| word.load(Relaxed)));
    assert_eq!(
        words.filter(|(_, word)| *word != 0).collect::<Vec<(usize, u32)>>(),
        [
            (0, 0x4d50_4203),  // "MPB", version 3
            (4, 0x0001_0001),  // incarnation 1, running
            (8, 0x0801_2001),  // boxes of up to 2^8 lines, 1 user lane, 32-byte lines, 1 rank
            (12, 1024),        // the MPB's size
            (16, 32),          // the window's size
            (32, 0x0001_0001), // incarnation 1 greets incarnation 1
            (48, 0x0000_0040), // credit: the ring of 8 lines starts at count 0, in session 1 + 1
            (64, 0x0020_0040), // the stamp: count 1 follows, and the kind is plain
            (68, 0xabcd_0004), // the tag and the length
            (72, 0x1234_5678), // the bytes
            (96, 0x0020_0040), // each further line is scrubbed with its own count, one short of its stamp
            (128, 0x0040_0040),
            (160, 0x0060_0040),
            (192, 0x0080_0040),
            (224, 0x00a0_0040),
            (256, 0x00c0_0040),
            (288, 0x00e0_0040),
        ]
    );
}
