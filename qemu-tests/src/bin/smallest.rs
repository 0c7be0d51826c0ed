//! The conformance suite on two cores that attach as the firmware in `bench/footprint/` does.
#![no_std]
#![no_main]

use core::time::Duration;

use mpb::{FixedGeometry, Geometry, Mpbs, Rank};
use mpb_conformance::Verdict;
use qemu_tests::{Core, start_core};

struct Pair;

impl FixedGeometry for Pair {
    const GEOMETRY: Geometry = Geometry::scc(2).with_mpb_size(1024).with_services(&[]);
}

static MPBS: Mpbs<{ Pair::GEOMETRY.bytes() }, { Pair::GEOMETRY.channels() }> = Mpbs::new();

qemu_tests::entry!(main);

fn main(Core { rank, port, memory, .. }: Core) {
    if rank == Rank(0) {
        start_core(Rank(1));
    }
    let mut place = None;
    let ep = MPBS
        .attach_in(&mut place, Pair, rank, port, Duration::MAX)
        .unwrap_or_else(|error| panic!("attach: {error}"));
    let scratch = &mut memory[..3 * Pair::GEOMETRY.mpb_size()];
    let passed = mpb_conformance::cases()
        .map(|case| case.run(ep, scratch).unwrap_or_else(|failure| panic!("{case}: {failure}")))
        .filter(|verdict| *verdict == Verdict::Passed)
        .count();
    qemu_tests::info!("{} cases passed", passed);
    assert!(passed > 0, "every case was skipped");
}
