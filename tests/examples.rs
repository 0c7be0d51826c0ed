//! The examples' programs, on threads.

#[path = "../examples/hotplug/program.rs"]
mod hotplug;
#[path = "../examples/ring/program.rs"]
mod ring;
#[path = "../examples/shards/program.rs"]
mod shards;
#[path = "../examples/sort/program.rs"]
mod sort;
#[path = "../examples/stencil"]
mod stencil {
    pub mod plate;
    pub mod program;
    pub mod serial;
}

use mpb::Geometry;
use mpb::hosted::threads;
use mpb::zerocopy::FromZeros;
use stencil::program::Bands;

const STEPS: u32 = 6;

fn geometries(ranks: usize) -> [Geometry; 2] {
    [Geometry::new(ranks).with_mpb_size(256 << 10), Geometry::scc(ranks)]
}

/// What a job returns when only rank 0 has a result.
fn on_rank_0(result: u64, ranks: usize) -> Vec<Option<u64>> {
    (0..ranks).map(|rank| (rank == 0).then_some(result)).collect()
}

#[test]
fn the_token_makes_every_hop() {
    for ranks in [1, 2, 5, 48] {
        for geometry in geometries(ranks) {
            let hops = threads(geometry, |ep| ring::run(ep, 20).unwrap());
            assert_eq!(hops, on_rank_0(20 * ranks as u64, ranks));
        }
    }
}

#[test]
fn the_stencil_equals_a_serial_run_at_every_rank_count() {
    let serial = stencil::serial::run(STEPS, &mut Bands::new_zeroed());
    assert_ne!(serial, stencil::serial::run(STEPS + 1, &mut Bands::new_zeroed()));
    let more_ranks_than_rows = Geometry::new(100).with_mpb_size(256 << 10);
    for geometry in (1..=48).flat_map(geometries).chain([more_ranks_than_rows]) {
        let sums = threads(geometry, |ep| {
            stencil::program::run(ep, STEPS, &mut Bands::new_zeroed()).unwrap()
        });
        assert_eq!(sums, on_rank_0(serial, geometry.ranks()), "{geometry:?}");
    }
}

#[test]
fn the_shards_lose_no_update_and_the_sort_no_key() {
    for ranks in [1, 2, 5, 48] {
        for geometry in geometries(ranks) {
            let results = threads(geometry, |ep| {
                (shards::run(ep).unwrap(), sort::run(ep, &mut [0; sort::WORDS]).unwrap())
            });
            assert_eq!(results, vec![(32_640 * ranks as u32, 4096 * ranks); ranks]);
        }
    }
}

#[test]
fn ranks_that_come_and_go_do_each_job_once() {
    for geometry in [1, 2, 5].into_iter().flat_map(geometries) {
        let workers = geometry.ranks() - 1;
        let accounts = threads(geometry, |ep| hotplug::run(ep, workers, std::thread::yield_now));
        let (done, dealt_again) = (20 * workers as u32, 3 * workers as u32);
        assert_eq!(accounts[0], Ok(Some(hotplug::Account { done, dealt_again })));
    }
}

#[test]
fn no_example_relies_on_buffering() {
    for geometry in [1, 2, 5].into_iter().flat_map(geometries) {
        threads(geometry, |ep| {
            let ep = &mut ep.synchronous();
            ring::run(ep, 5).unwrap();
            stencil::program::run(ep, STEPS, &mut Bands::new_zeroed()).unwrap();
            shards::run(ep).unwrap();
            sort::run(ep, &mut [0; sort::WORDS]).unwrap();
        });
    }
}
