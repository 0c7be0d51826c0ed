//! Builds of one layout version must agree on all of this. If it changes, so must the version.

use super::layout::{Flag, LaneId, Layout};
use crate::{Geometry, Rank};

/// Rank 1's flag line and its box on the second lane, the first chunk, and the window.
fn offsets(layout: &Layout) -> [u32; 4] {
    let (owner, peer) = (Rank(0), Rank(1));
    [
        layout.flag(owner, peer, Flag::Greeting),
        layout.fast_box(owner, peer, LaneId::FIRST.next()),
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
