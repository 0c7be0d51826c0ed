//! Builds of one layout version must agree on all of this. If it changes, so must the version.

use super::layout::{LaneId, Layout, PeerWord};
use crate::{Geometry, Lane, Rank};

/// Rank 1's flag line and its box on the second lane, the first chunk, and the window.
fn offsets(layout: &Layout) -> [usize; 4] {
    [
        layout.flag(Rank(1), PeerWord::Greeting),
        layout.fast_box(Rank(1), LaneId::FIRST.next()).0,
        layout.chunk(0),
        layout.window(Rank(0)).offset as usize,
    ]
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
        let found = [layout.box_depth() as usize, layout.chunks(), layout.chunk_size()];
        assert_eq!((offsets(&layout), found), (starts, sizes), "{geometry:?}");
    }
}

#[test]
fn the_words_of_a_flag_line_stay_where_they_are() {
    use PeerWord::*;
    let layout = Layout::of(Geometry::scc(2)).unwrap();
    let words = [Greeting, LockTicket, CounterTicket, CounterShare, Lane(LaneId::FIRST)];
    assert_eq!(words.map(|flag| layout.flag(Rank(0), flag)), [32, 36, 40, 44, 48]);
}

#[test]
fn the_boxes_follow_one_another_whichever_lane_is_deep() {
    for (lane, depth) in [(0, 64), (1, 32), (2, 16), (1, 2)] {
        let geometry = Geometry::scc(2).with_user_lanes(3).with_deep_lane(Lane(lane), depth);
        assert_eq!(Geometry::from_words(geometry.to_words()), geometry);
        let layout = Layout::of(geometry).unwrap();
        let mut end = layout.fast_box(Rank(0), LaneId::FIRST).0;
        for (id, sender) in layout.lanes().flat_map(|id| Rank::all(2).map(move |it| (id, it))) {
            let least = if id.to_user() == Lane(lane) { depth } else { 0 };
            let lines = least.max(layout.box_depth() as usize);
            assert_eq!(layout.fast_box(sender, id), (end, lines as u32 - 1));
            end += lines * 32;
        }
        assert_eq!(end, layout.chunk(0));
        assert!(layout.chunk(layout.chunks()) <= layout.window(Rank(0)).offset as usize);
    }
}
