//! Counters that wrap: a lane's position has 16 bits, and so has a rank's life.

use std::sync::atomic::Ordering::Relaxed;

use mpb::memory::Map;
use mpb::{Geometry, GeometryError, LayoutField, Rank, Tag};

use crate::rig::Rig;
use crate::{A, B, C, expect_numbers, fill_box, next_message, pattern, rigs};

const WRAP: u32 = 1 << 16;

/// Lives and positions carry on from what the memory held, so filling it sets them all.
#[test]
fn every_counter_may_start_just_below_its_maximum() {
    for (below, depth) in [(0, 1), (1, 2), (2, 4), (3, 4), (5, 16), (100, 256)] {
        for geometry in [Geometry::scc(2), Geometry::new(2).with_mpb_size(1 << 20)] {
            let rig = Rig::new(geometry.with_max_box_depth(depth));
            for word in Rank::all(2).flat_map(|rank| rig.mpbs.mpb(rank)) {
                word.store((0xffff - below) * 0x1_0001, Relaxed);
            }
            let [mut a, mut b] = rig.attach_all();
            let sizes = [1, 2, 0, 3, 4].map(|halves| halves * a.eager_limit() / 2);
            let messages = sizes.into_iter().cycle().take(30).enumerate();
            let messages = messages.map(|(seed, len)| pattern(seed, len));
            let mut sent = messages.clone();
            let sender = rig.spawn(A, move || sent.try_for_each(|it| a.send(B, Tag(0), &it[..])));
            messages.for_each(|message| assert_eq!(next_message(&mut b, A), Ok(message)));
            sender.finish().unwrap();
        }
    }
}

#[test]
fn a_depth_that_does_not_divide_the_wrap_is_refused() {
    let field = LayoutField::BoxDepth;
    let refusal = Geometry::new(2).with_max_box_depth(3).check();
    assert_eq!(refusal, Err(GeometryError::NotPowerOfTwo { field, value: 3 }));
}

#[test]
fn an_mpb_of_any_number_of_lines_works() {
    for lines in [17, 19, 23, 31, 33, 101] {
        let rig = Rig::new(Geometry::scc(2).with_mpb_size(lines * 32));
        let [mut a, mut b] = rig.attach_all();
        let sender = rig.spawn(A, move || a.send(B, Tag(0), &pattern(0, 5001)[..]));
        assert_eq!(next_message(&mut b, A), Ok(pattern(0, 5001)));
        sender.finish().unwrap();
    }
}

#[test]
fn a_rank_that_idles_through_a_wrap_overwrites_nothing() {
    for rig in rigs(3) {
        let [mut idle, mut b, mut busy] = rig.attach_all();
        let waiting = fill_box(&mut idle, B);
        for number in 0..WRAP + 3 {
            busy.send(B, Tag(0), &number).unwrap();
            expect_numbers(&mut b, C, number..number + 1);
        }
        assert_eq!(fill_box(&mut idle, B), 0);
        expect_numbers(&mut b, A, 0..waiting);
        // A build for size gives credit for each record.
        let room = if cfg!(for_size) { waiting } else { waiting - 3 };
        assert_eq!(fill_box(&mut busy, B), room);
        expect_numbers(&mut b, C, 0..room);
    }
}
