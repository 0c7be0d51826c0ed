//! Who does what in a case that is about two ranks.

use mpb::{Endpoint, Platform, Rank};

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
