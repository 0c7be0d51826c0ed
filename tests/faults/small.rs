//! What makes firmware small: a fixed geometry, and an endpoint that is made in its place.

use mpb::memory::Direct;
use mpb::{Channels, Endpoint, Error, FixedGeometry, Geometry, LayoutField, Local, Rank, Tag};

use crate::rig::{Core, Mpbs, Rig};
use crate::{A, B, MOMENT, huge, next_message};

struct Pair;

impl FixedGeometry for Pair {
    const GEOMETRY: Geometry = Geometry::scc(2).with_mpb_size(1024).with_services(&[]);
}

type Small = Endpoint<Local<Direct<Mpbs>, Core, Channels<2, Pair>>>;

fn attach_in<'p>(
    place: &'p mut Option<Small>,
    rig: &Rig,
    rank: Rank,
) -> Result<&'p mut Small, Error> {
    Endpoint::attach_in(place, rig.memory(), Channels::new(), Pair, rank, rig.port(rank), MOMENT)
}

#[test]
fn a_fixed_geometry_talks_to_the_same_one_as_a_value() {
    let (rig, mut place) = (Rig::new(Pair::GEOMETRY), None);
    let (b, message) = (rig.start(B), huge(&rig));
    let a = attach_in(&mut place, &rig, A).unwrap();
    assert_eq!(a.geometry(), Pair::GEOMETRY);
    let mut b = b.finish();
    let receiver = rig.spawn(B, move || [(); 2].map(|()| next_message(&mut b, A)));
    a.send(B, Tag(0), &message[..]).unwrap();
    place.take();
    assert_eq!(receiver.finish(), [Ok(message), Err(Error::Gone(A))]);
}

#[test]
fn a_fixed_geometry_refuses_another_by_name() {
    let rig = Rig::new(Pair::GEOMETRY.with_max_box_depth(2));
    let other = rig.clone();
    let b = rig.spawn(B, move || other.attach(other.memory(), B, MOMENT).err());
    let mismatch = |rank, ours, theirs| {
        Some(Error::Mismatch { rank, field: LayoutField::BoxDepth, ours, theirs })
    };
    assert_eq!(attach_in(&mut None, &rig, A).err(), mismatch(B, 256, 2));
    assert_eq!(b.finish(), mismatch(A, 2, 256));
}

#[test]
fn a_failed_attach_leaves_its_place_empty() {
    let (rig, mut place) = (Rig::new(Pair::GEOMETRY), None);
    assert_eq!(attach_in(&mut place, &rig, A).err(), Some(Error::Absent(B)));
    assert!(place.is_none());
}

#[test]
fn a_place_keeps_its_endpoint_after_a_wrong_argument_and_is_reused_by_a_restart() {
    let (rig, mut place) = (Rig::new(Pair::GEOMETRY), None);
    let b = rig.start(B);
    attach_in(&mut place, &rig, A).unwrap();
    let mut b = b.finish();

    let refusal = Error::NoSuchRank { rank: Rank(2), ranks: 2 };
    assert_eq!(attach_in(&mut place, &rig, Rank(2)).err(), Some(refusal));
    place.as_mut().unwrap().send(B, Tag(0), b"kept").unwrap();
    assert_eq!(next_message(&mut b, A).unwrap(), b"kept");

    let receiver = rig.spawn(B, move || [(); 2].map(|()| next_message(&mut b, A)));
    attach_in(&mut place, &rig, A).unwrap().send(B, Tag(0), b"anew").unwrap();
    assert_eq!(receiver.finish(), [Err(Error::Restarted(A)), Ok(b"anew".to_vec())]);
}
