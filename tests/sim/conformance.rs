//! The conformance suite on caches that are not coherent. `MPB_CASE=text` runs only the cases whose
//! names contain `text`.

use std::env;

use mpb::sim::{Caches, Sim};
use mpb::{Geometry, Lane};
use mpb_conformance::MIN_SCRATCH;

fn conform(geometry: Geometry, scratch_len: usize, seeds: u64) {
    conform_on(Sim::new(geometry), scratch_len, seeds);
}

fn conform_on(sim: Sim, scratch_len: usize, seeds: u64) {
    let wanted = env::var("MPB_CASE").unwrap_or_default();
    for &caches in Caches::ALL {
        for sim in sim.clone().with_caches(caches).with_garbage().seeds(seeds) {
            sim.run(|ep| {
                let mut scratch = vec![0; scratch_len];
                let cases = mpb_conformance::cases()
                    .chain(mpb_conformance::halves::cases())
                    .chain(mpb_conformance::shared::cases());
                for case in cases.filter(|case| case.name().contains(&wanted)) {
                    if let Err(failure) = case.run(ep, &mut scratch) {
                        panic!("{case}: {failure}");
                    }
                }
            });
        }
    }
}

#[test]
fn default_geometry() {
    conform(Geometry::new(3), 256 << 10, 1);
}

#[test]
fn scc_geometry() {
    for ranks in [1, 2, 3, 4] {
        conform(Geometry::scc(ranks), 16 << 10, 2);
    }
}

#[test]
fn all_48_cores_of_the_scc() {
    conform(Geometry::scc(48), 4 << 10, 1);
}

/// Any run fails if a line has two writers.
#[test]
fn no_line_has_two_writers_at_any_line_size() {
    for line_size in [32, 64, 128] {
        let geometry = Geometry::new(3).with_line_size(line_size).with_mpb_size(256 * line_size);
        conform(geometry.with_user_lanes(2), 8 << 10, 1);
    }
}

#[test]
fn least_memory_and_no_services() {
    conform(Geometry::scc(2).with_mpb_size(1024).with_services(&[]), MIN_SCRATCH, 4);
}

#[test]
fn cache_lines_of_16_bytes() {
    conform_on(Sim::new(Geometry::scc(3)).with_cache_line(16), 4 << 10, 1);
}

#[test]
fn a_deep_lane() {
    for lane in [Lane(0), Lane(1)] {
        conform(Geometry::scc(3).with_user_lanes(2).with_deep_lane(lane, 32), 8 << 10, 1);
    }
}
