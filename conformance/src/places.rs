//! Messages by place in a group.

use mpb::{AnyPlace, Endpoint, Error, Group, Place, Platform, Rank, Tag};

use crate::outcome::Outcome;
use crate::roles::require_barrier;

cases![places_count_within_the_group, any_place_hears_only_members];

fn places_count_within_the_group<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let me = ep.rank();
    let group = Group::new(Rank::all(ep.ranks()).rev().filter(|rank| rank.0 % 2 == me.0 % 2))?;
    let mut team = ep.among(&group)?;
    let (Place(place), members, mut theirs) = (team.place(), team.size(), 0u8);
    check_err!(
        team.send(Place(members), Tag(0), &()),
        Error::NoSuchPlace { place: members, members }
    );
    let (next, previous) = (Place((place + 1) % members), Place((place + members - 1) % members));
    let (from, got) = team.sendrecv(next, Tag(5), &me.0, AnyPlace, &mut theirs)?;
    check_eq!((from, got.from, got.tag), (previous, group.members()[previous.0], Tag(5)));
    check_eq!(Rank(theirs), got.from);
    Ok(())
}

fn any_place_hears_only_members<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    require!(ep.ranks() >= 3, "three ranks");
    let (group, outsider) = (Group::new([Rank(2), Rank(0)])?, Rank(1));
    match ep.rank() {
        Rank(0) => {
            ep.probe(outsider)?;
            let mut team = ep.among(&group)?;
            team.send(Place(0), Tag(0), &())?;
            check_eq!(team.recv(AnyPlace, &mut ())?.0, Place(0));
            ep.recv(outsider, &mut ())?;
        }
        Rank(1) => ep.send(Rank(0), Tag(0), &())?,
        Rank(2) => {
            let mut team = ep.among(&group)?;
            team.recv(Place(1), &mut ())?;
            team.send(Place(1), Tag(0), &())?;
        }
        _ => {}
    }
    Ok(())
}
