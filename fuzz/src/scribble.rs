//! Writes the fuzzer's bytes into the MPBs of a running job: `cargo fuzz run -s none scribble`.
#![no_main]

mod workout;

use mpb::Rank;
use mpb::memory::Address;
use mpb::sim::{Event, STEP, Sim};

use crate::workout::GEOMETRY;

/// When, in whose MPB, in which word, and what.
type Scribble = (u16, u8, u16, [u8; 4]);

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Scribble>)| {
    let (seed, scribbles) = input;
    let mut sim = Sim::new(GEOMETRY).with_seed(seed.into());
    for (step, rank, word, bytes) in scribbles {
        let offset = 4 * u32::from(word) % GEOMETRY.mpb_size() as u32;
        let at = Address { rank: Rank(rank % GEOMETRY.ranks() as u8), offset };
        sim = sim.with_event(STEP * step.into(), Event::Overwrite(at, bytes.into()));
    }
    workout::run(&sim);
});
