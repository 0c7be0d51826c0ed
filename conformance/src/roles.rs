//! Who does what in a case that is about two ranks.

use mpb::{Endpoint, Platform, Rank, Service, Tag};

use crate::outcome::Outcome;

/// The first rank receives and the last sends. The rest sleep, so a case costs the same in any job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Receiver { from: Rank },
    Sender { to: Rank },
    Bystander,
}

/// This rank's role. Skips the case in a job of one.
pub(crate) fn role<P: Platform>(ep: &Endpoint<P>) -> Outcome<Role> {
    require!(ep.ranks() >= 2, "two ranks");
    let (first, last) = (Rank(0), Rank(0).previous(ep.ranks()));
    Ok(match ep.rank() {
        rank if rank == first => Role::Receiver { from: last },
        rank if rank == last => Role::Sender { to: first },
        _ => Role::Bystander,
    })
}

/// As [`role`], among the ranks of this rank's node. One that has its node to itself stands by.
pub(crate) fn role_in_node<P: Platform>(ep: &Endpoint<P>) -> Outcome<Role> {
    require!(ep.ranks() >= 2, "two ranks");
    let me = ep.rank();
    let mut node = Rank::all(ep.ranks()).filter(|&rank| ep.is_local(rank));
    Ok(match node.next().zip(node.last()) {
        Some((first, last)) if me == first => Role::Receiver { from: last },
        Some((first, last)) if me == last => Role::Sender { to: first },
        _ => Role::Bystander,
    })
}

/// Tells `peer` that it may go on. Only for a direction in which the case has nothing else under way.
pub(crate) fn release<P: Platform>(ep: &mut Endpoint<P>, peer: Rank) -> Outcome {
    Ok(ep.send(peer, RELEASE, &())?)
}

/// Waits for `peer` to [`release`] this rank.
pub(crate) fn await_release<P: Platform>(ep: &mut Endpoint<P>, peer: Rank) -> Outcome {
    check_eq!(ep.recv(peer, &mut ())?.tag, RELEASE);
    Ok(())
}

const RELEASE: Tag = Tag(0x60);

/// Skips a case that needs the barrier, by which ranks can meet while their lane is blocked.
pub(crate) fn require_barrier<P: Platform>(ep: &Endpoint<P>) -> Outcome {
    require!(ep.geometry().has(Service::Collectives), "the barrier");
    Ok(())
}
