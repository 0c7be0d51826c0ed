//! The conformance suite on threads. `MPB_CASE=text` runs only the cases whose names contain `text`.

use std::env;
use std::time::Duration;

use mpb::hosted::threads_within;
use mpb::{Geometry, Lane};

fn conform(geometry: Geometry, scratch_len: usize) {
    let wanted = env::var("MPB_CASE").unwrap_or_default();
    threads_within(Duration::from_secs(600), geometry, |ep| {
        let mut scratch = vec![0; scratch_len];
        let cases = mpb_conformance::cases()
            .chain(mpb_conformance::halves::cases())
            .chain(mpb_conformance::shared::cases());
        for case in cases.filter(|case| case.name().contains(&wanted)) {
            match case.run(ep, &mut scratch) {
                Ok(verdict) if ep.rank().index() == 0 => println!("{case}: {verdict}"),
                Ok(_) => {}
                Err(failure) => panic!("{case} on rank {} of {geometry:?}: {failure}", ep.rank()),
            }
        }
    });
}

#[test]
fn default_geometry() {
    for ranks in [1, 2, 5] {
        conform(Geometry::new(ranks), 2 << 20);
    }
}

#[test]
fn scc_geometry() {
    for ranks in [1, 2, 3, 48] {
        conform(Geometry::scc(ranks), 24 << 10);
    }
}

#[test]
fn least_memory_and_no_services() {
    let geometry = Geometry::scc(2).with_mpb_size(1024).with_services(&[]);
    conform(geometry, mpb_conformance::MIN_SCRATCH);
}

#[test]
fn a_deep_lane() {
    conform(Geometry::new(2).with_max_box_depth(16).with_deep_lane(Lane(0), 1024), 256 << 10);
    conform(Geometry::scc(3).with_user_lanes(2).with_deep_lane(Lane(1), 32), 24 << 10);
}
