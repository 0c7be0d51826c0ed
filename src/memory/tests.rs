//! Builds of one layout version must agree on all of this. If it changes, so must the version.

use super::layout::{Flag, LaneId, Layout};
use crate::{Geometry, Lane, Rank};

/// Rank 1's flag line and its box on the second lane, the first chunk, and the window.
fn offsets(layout: &Layout) -> [u32; 4] {
    let (owner, peer) = (Rank(0), Rank(1));
    [
        layout.flag(owner, peer, Flag::Greeting),
        layout.ring(owner, peer, LaneId::FIRST.next()).lines,
        layout.chunk(owner, 0),
        layout.window(owner),
    ]
    .map(|at| at.offset)
}

#[test]
fn the_parts_of_an_mpb_stay_where_they_are() {
    let default = |ranks| Geometry::new(ranks).with_line_size(64);
    // The lines in a box, the number of chunks and their size come last.
    let listing = [
        (default(2), [128, 49_344, 229_568, 2_031_616], [256, 16, 32_768]),
        (default(48), [128, 103_488, 691_264, 2_031_616], [32, 16, 32_768]),
        (default(255), [128, 147_456, 930_304, 2_031_616], [8, 16, 32_768]),
        (Geometry::scc(2), [64, 864, 2144, 7936], [8, 4, 1440]),
        (Geometry::scc(48), [64, 3136, 7712, 7936], [1, 2, 96]),
    ];
    for (geometry, starts, sizes) in listing {
        let layout = Layout::of(geometry).unwrap();
        let found = [layout.box_depth().into(), layout.chunks(), layout.chunk_size()];
        assert_eq!((offsets(&layout), found), (starts, sizes), "{geometry:?}");
    }
}

#[test]
fn the_words_of_a_flag_line_stay_where_they_are() {
    use Flag::*;
    let layout = Layout::of(Geometry::scc(2)).unwrap();
    let words = [Greeting, LockTicket, CounterTicket, CounterShare, Lane(LaneId::FIRST)];
    assert_eq!(words.map(|flag| layout.flag(Rank(0), Rank(0), flag).offset), [32, 36, 40, 44, 48]);
}

#[test]
fn the_boxes_follow_one_another_whichever_lane_is_deep() {
    for (lane, depth) in [(0, 64), (1, 32), (2, 16), (1, 2)] {
        let geometry = Geometry::scc(2).with_user_lanes(3).with_deep_lane(Lane(lane), depth);
        assert_eq!(Geometry::from_words(geometry.to_words()), geometry);
        let layout = Layout::of(geometry).unwrap();
        let mut end = layout.ring(Rank(0), Rank(0), LaneId::FIRST).lines.offset;
        for (id, sender) in layout.lanes().flat_map(|id| Rank::all(2).map(move |it| (id, it))) {
            let ring = layout.ring(Rank(0), sender, id);
            let least = if id.to_user() == Lane(lane) { depth as u16 } else { 1 };
            assert_eq!((ring.lines.offset, ring.depth), (end, layout.box_depth().max(least)));
            end += u32::from(ring.depth) * 32;
        }
        assert_eq!(end, layout.chunk(Rank(0), 0).offset);
        assert!(layout.chunk(Rank(0), layout.chunks()).offset <= layout.window(Rank(0)).offset);
    }
}
