//! Attaching: in any order, over any memory, and between builds that disagree.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mpb::memory::Map;
use mpb::{Error, Exit, Geometry, LayoutField, Rank, Source, Tag};

use crate::rig::{Background, Ep, Rig};
use crate::{A, B, C, MOMENT, fill_box, huge, next_message};

const ORDERS: [[Rank; 3]; 6] = [[A, B, C], [A, C, B], [B, A, C], [B, C, A], [C, A, B], [C, B, A]];

/// Starts the ranks in each order, each once the others can do no more, over what `soil` left.
fn start_over(soil: impl Fn(&Rig)) {
    for geometry in [Geometry::scc(3), Geometry::new(3).with_mpb_size(64 << 10)] {
        for order in ORDERS {
            let rig = Rig::new(geometry);
            soil(&rig);
            let started = order.map(|rank| {
                rig.run_rung();
                rig.start(rank)
            });
            let mut eps = started.map(Background::finish);
            for ep in &mut eps {
                assert_eq!(ep.try_probe(Source::Any), Err(Error::WouldBlock));
            }
            for (from, to) in (0..9).map(|pair| (pair / 3, pair % 3)) {
                eps[from].send(order[to], Tag(0), b"new").unwrap();
                assert_eq!(next_message(&mut eps[to], order[from]).unwrap(), b"new");
                assert_eq!(eps[to].try_probe(Source::Any), Err(Error::WouldBlock));
            }
        }
    }
}

/// A job that ends with a cut message and a full box on every lane.
fn untidy_run(rig: &Rig) -> [Ep; 3] {
    let mut eps = rig.attach_all();
    for (from, to) in (0..9).map(|pair| (pair / 3, Rank(pair as u8 % 3))) {
        eps[from].within(MOMENT).send(to, Tag(0), &huge(rig)[..]).unwrap_err();
        fill_box(&mut eps[from], to);
    }
    eps
}

#[test]
fn ranks_start_in_any_order_over_garbage() {
    for seed in 0..4 {
        start_over(|rig| {
            let mut random = fastrand::Rng::with_seed(seed);
            for word in Rank::all(3).flat_map(|rank| rig.mpbs.mpb(rank)) {
                // Few bits, so that garbage often looks like a life, a greeting or a position.
                word.store(random.u32(..) & [!0, 0x1_0003][seed as usize % 2], Relaxed);
            }
        });
    }
}

#[test]
fn ranks_start_in_any_order_over_a_run_that_was_cut_off() {
    start_over(|rig| mem::forget(untidy_run(rig)));
}

#[test]
fn ranks_start_in_any_order_over_a_run_that_ended() {
    start_over(|rig| {
        drop(untidy_run(rig));
        mpb::mark(&rig.memory(), rig.geometry, B, &rig.port(B), Exit::Failed);
    });
}

#[test]
fn a_rank_of_the_last_run_is_not_taken_for_present() {
    let rig = Rig::new(Geometry::scc(3));
    mem::forget(untidy_run(&rig));
    let present = rig.start(B);
    assert_eq!(rig.attach(rig.memory(), A, MOMENT).err(), Some(Error::Absent(C)));
    let late = rig.start(C);
    drop((present.finish(), late.finish()));
}

#[test]
fn both_ranks_name_the_field_that_differs_and_its_two_values() {
    use LayoutField::*;
    let ours = Geometry::scc(2).with_window_size(256);
    for (theirs, field, values) in [
        (ours.with_line_size(64), LineSize, [32, 64]),
        (ours.with_mpb_size(4096), MpbSize, [8192, 4096]),
        (ours.with_user_lanes(2), UserLanes, [1, 2]),
        (ours.with_services(&[]), Services, [3, 0]),
        (ours.with_max_box_depth(4), BoxDepth, [256, 4]),
        (ours.with_window_size(0), WindowSize, [256, 0]),
        (Geometry::scc(3).with_window_size(256), Ranks, [2, 3]),
    ] {
        for order in [[A, B], [B, A]] {
            let rig = Rig::new(Geometry::scc(3));
            let started = order.map(|rank| {
                let mut build = rig.clone();
                build.geometry = [ours, theirs][rank.index()];
                rig.spawn(rank, move || build.attach(build.memory(), rank, Duration::MAX).err())
            });
            for (me, error) in order.into_iter().zip(started.map(Background::finish)) {
                let rank = me.next(2);
                let (ours, theirs) = (values[me.index()], values[rank.index()]);
                assert_eq!(error, Some(Error::Mismatch { rank, field, ours, theirs }));
            }
        }
    }
}

#[test]
fn another_layout_version_is_named_with_both_versions() {
    let rig = Rig::new(Geometry::scc(2));
    let build = rig.clone();
    let first = rig.spawn(A, move || build.attach(build.memory(), A, MOMENT).err());
    // The first two words of an MPB mean the same in every version: the signature, then the life.
    let signature = rig.mpbs.mpb(A)[0].load(Relaxed);
    rig.mpbs.mpb(B)[0].store(signature + 1, Relaxed);
    rig.mpbs.mpb(B)[1].store(1 << 16, Relaxed);

    let (field, ours) = (LayoutField::Version, signature & 0xff);
    assert_eq!(first.finish(), Some(Error::Mismatch { rank: B, field, ours, theirs: ours + 1 }));
}
