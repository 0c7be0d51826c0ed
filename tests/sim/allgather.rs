//! An allgather of large blocks, whose runs wrap differently for each number of members.

use mpb::sim::Sim;
use mpb::{Geometry, Group, Rank};

use crate::pattern;

#[test]
fn large_blocks_reach_every_member_in_the_order_of_the_group() {
    // One that goes at once, and one that waits for its receiver.
    for (ranks, len) in (1..=9).flat_map(|ranks| [(ranks, 513), (ranks, 5000)]) {
        let group = Group::new(Rank::all(ranks).rev()).unwrap();
        let block = |rank: &Rank| pattern(rank.0.into(), len);
        let expected: Vec<_> = group.members().iter().flat_map(block).collect();
        Sim::new(Geometry::scc(ranks)).run(|ep| {
            let (mine, mut all) = (block(&ep.rank()), vec![0; ranks * len]);
            ep.among(&group).unwrap().allgather(&mine[..], &mut all[..]).unwrap();
            assert!(all == expected, "{ranks} blocks of {len} bytes");
        });
    }
}
