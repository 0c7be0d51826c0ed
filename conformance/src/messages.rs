//! What a message is, and the calls that carry one.

use mpb::{Endpoint, Platform, Rank, Tag};

use crate::outcome::Outcome;
use crate::pattern::{fill, holds};
use crate::roles::{Role, role};

cases![a_token_goes_round, the_tag_is_reported_not_matched, all_ranks_shift_at_once];

fn a_token_goes_round<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let (me, ranks) = (ep.rank(), ep.ranks());
    if me == Rank(0) {
        ep.send(me.next(ranks), Tag(0), &0u32)?;
    }
    let (token, got) = ep.recv_value::<u32>(me.previous(ranks))?;
    check_eq!((token as usize, got.from), (got.from.index(), me.previous(ranks)), token);
    if me != Rank(0) {
        ep.send(me.next(ranks), Tag(0), &(token + 1))?;
    }
    Ok(())
}

fn the_tag_is_reported_not_matched<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    for tag in [u16::MAX, 0, 0x8000, 1, 1, 0x00ff].map(Tag) {
        match role(ep)? {
            Role::Sender { to } => ep.send(to, tag, &())?,
            Role::Receiver { from } => check_eq!(ep.recv(from, &mut ())?.tag, tag, tag.0),
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn all_ranks_shift_at_once<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (me, ranks) = (ep.rank(), ep.ranks());
    let (left, right) = (me.previous(ranks), me.next(ranks));
    let (out, into) = scratch.split_at_mut(scratch.len() / 2);
    for len in [0, 1, (8 * ep.eager_limit() + 1).min(out.len())] {
        let got = ep.sendrecv(right, Tag(3), fill(&mut out[..len], me.index()), left, into)?;
        check_eq!((got.from, got.tag, got.len), (left, Tag(3), len), len);
        check!(holds(&into[..len], left.index()), len);
    }
    Ok(())
}
