//! Two nodes of one rank each, joined by a kernel's own datagrams.

use std::sync::mpsc::channel;

use mpb::link::{Config, Counts, Datagrams, Identity, Key, Linked, Node, Pools};
use mpb::{Bare, Endpoint, Geometry, Mpbs, Rank, Sum};

use crate::seams::{Cable, Full, Yielding};
use crate::{PATIENCE, calls};

const NODE: Geometry = Geometry::new(1).with_mpb_size(64 << 10);
const LINK: Config<'static> =
    Config::new(&[Node(0), Node(1)]).with_mtu(512).with_window(4).with_patience(PATIENCE);

pub type Alone = Bare<'static, Yielding, { NODE.channels() }>;
pub type Room = Pools<1, { LINK.bytes(NODE) }>;

fn alone(rank: Rank) -> (Endpoint<Alone>, Identity) {
    static MPBS: [Mpbs<{ NODE.bytes() }, { NODE.channels() }>; 2] = [const { Mpbs::new() }; _];
    let ep = MPBS[rank.index()].attach(NODE, Rank(0), Yielding, PATIENCE).unwrap();
    (ep, Identity { rank, key: Key::new(b"the frozen program's key"), epoch: 1 })
}

fn with_own_pools<D: Datagrams>(datagrams: D) {
    let (ep, identity) = alone(Rank(0));
    let mut ep: Endpoint<Linked<Alone, D, Room>> =
        ep.link(LINK, identity, datagrams, Pools::new(), PATIENCE).unwrap();
    let _: &Yielding = ep.port();
    calls::messages(&mut ep).unwrap();
    assert_eq!((ep.allreduce_value(1u8, Sum), ep.is_local(Rank(1))), (Ok(2), false));
    let Counts { sent, foreign, resent: _, stale: _, .. } = ep.link_counts();
    assert!(sent > 0u64 && foreign == 0u64);
}

fn with_borrowed_pools<D: Datagrams>(datagrams: D) {
    let ((ep, identity), mut pools) = (alone(Rank(1)), Room::default());
    let mut ep: Endpoint<Linked<Alone, D, &mut Room>> =
        ep.link(LINK, identity, datagrams, &mut pools, PATIENCE).unwrap();
    calls::messages(&mut ep).unwrap();
    assert_eq!(ep.allreduce_value(1u8, Sum), Ok(2));
}

pub fn all() {
    let ((to_first, at_first), (to_second, at_second)) = (channel(), channel());
    std::thread::scope(|scope| {
        scope.spawn(|| with_borrowed_pools(Full(Cable(to_first, at_second))));
        with_own_pools(Cable(to_second, at_first));
    });
}
