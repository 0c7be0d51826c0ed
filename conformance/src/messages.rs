//! What a message is, and the calls that carry one.

use mpb::{Endpoint, Error, Lane, Platform, Rank, Source, Tag};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::outcome::Outcome;
use crate::pattern::{fill, holds};
use crate::roles::{Role, await_release, release, require_barrier, role};
use crate::transfer::{
    AFTER_FILLING, UNTOUCHED, check_numbered, drain_lane, fill_lane, is_untouched, long_len,
    recv_numbered, send_numbered,
};

cases![
    a_token_goes_round,
    the_tag_is_reported_not_matched,
    all_ranks_shift_at_once,
    every_pair_of_ranks_talks,
    zero_bytes_is_a_real_message,
    a_rank_sends_to_itself,
    plain_data_needs_no_conversion,
    a_header_and_a_payload_arrive_as_one,
    a_message_that_does_not_fit_stays_receivable,
    a_probe_leaves_the_message,
    try_send_stops_at_a_full_lane,
    the_try_forms_refuse_what_they_can_never_carry,
    only_a_synchronous_send_waits_for_the_receiver,
    a_bad_rank_or_lane_is_refused,
];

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

fn every_pair_of_ranks_talks<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let (me, ranks) = (ep.rank(), ep.ranks());
    let (mut to, mut from) = (me, me);
    for _ in 0..ranks {
        let mut route = [0u8; 2];
        ep.sendrecv(to, Tag(0), &[me.0, to.0], from, &mut route)?;
        check_eq!(route, [from.0, me.0], from.0);
        (to, from) = (to.next(ranks), from.previous(ranks));
    }
    Ok(())
}

/// iRCCE completes an empty receive from a named rank with no sender at all.
fn zero_bytes_is_a_real_message<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    match role(ep)? {
        Role::Sender { to } => {
            await_release(ep, to)?;
            (0..2).try_for_each(|number| send_numbered(ep, to, number, &mut []))?;
        }
        Role::Receiver { from } => {
            check_err!(ep.try_recv(from, &mut ()), Error::WouldBlock);
            let (mut first, mut second) = ((), ());
            let mut requests = ep.requests::<2>();
            let named = requests.post_recv(from, &mut first)?;
            let wildcard = requests.post_recv(Source::Any, &mut second)?;
            check!(requests.test_any().is_none());
            release(&mut requests, from)?;
            check_numbered(requests.wait(named)?.result?, 0, &[])?;
            check_numbered(requests.wait(wildcard)?.result?, 1, &[])?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

fn a_rank_sends_to_itself<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (out, into) = scratch.split_at_mut(scratch.len() / 2);
    let (me, long) = (ep.rank(), long_len(ep, out.len())?);
    if me == Rank(0) {
        for len in [0, 1, ep.eager_limit()] {
            send_numbered(ep, me, len, &mut out[..len])?;
            recv_numbered(ep, Source::Any, len, &mut into[..len])?;
        }
        let got = ep.sendrecv(me, Tag(1), fill(&mut out[..long], 1), me, into)?;
        check_numbered(got, 1, &into[..long])?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Particle {
    position: [f32; 3],
    id: u32,
}

fn plain_data_needs_no_conversion<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let particle = Particle { position: [1.5, -2.0, 1e9], id: 0xdead_beef };
    let numbers = [u64::MAX, 1, 1 << 40];
    match role(ep)? {
        Role::Sender { to } => {
            ep.send(to, Tag(0), &particle)?;
            ep.send(to, Tag(1), &numbers[..])?;
            ep.send(to, Tag(2), "text")?;
        }
        Role::Receiver { from } => {
            check_err!(ep.recv_value::<u32>(from), Error::WrongSize { from, len: 16, expected: 4 });
            let too_short = Error::WrongSize { from, len: 16, expected: 24 };
            check_err!(ep.recv_value::<[u64; 3]>(from), too_short);
            check_eq!(ep.recv_value::<Particle>(from)?.0, particle);
            let mut room = [0u64; 4];
            check_eq!(ep.recv(from, &mut room[..])?.len, size_of_val(&numbers));
            check_eq!(room[..3], numbers);
            check_eq!(&ep.recv_value::<[u8; 4]>(from)?.0, b"text");
        }
        Role::Bystander => {}
    }
    Ok(())
}

fn a_header_and_a_payload_arrive_as_one<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let (line, long) = (ep.geometry().line_size(), long_len(ep, scratch.len() - 1)?);
    for len in [0, 9, 3 * line, ep.eager_limit(), long] {
        let splits = [0, 1, line - 8, line + 1, ep.chunk_size() + 1, len.saturating_sub(1), len];
        for split in splits.into_iter().filter(|&split| split <= len) {
            match role(ep)? {
                Role::Sender { to } => {
                    // A gap, so that reading on from the header would show.
                    fill(&mut scratch[..len], split);
                    scratch.copy_within(split..len, split + 1);
                    scratch[split] ^= 0xff;
                    let (header, payload) = (&scratch[..split], &scratch[split + 1..len + 1]);
                    ep.send_parts(to, Tag(split as u16), header, payload)?;
                }
                Role::Receiver { from } => recv_numbered(ep, from, split, &mut scratch[..len])?,
                Role::Bystander => {}
            }
        }
    }
    Ok(())
}

/// iRCCE reports success for 64 bytes sent to a receive of 32.
fn a_message_that_does_not_fit_stays_receivable<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    for needed in [1, 64, long_len(ep, scratch.len())?] {
        let buffer = &mut scratch[..needed];
        match role(ep)? {
            Role::Sender { to } => send_numbered(ep, to, needed, buffer)?,
            Role::Receiver { from } => {
                buffer.fill(UNTOUCHED);
                for (source, capacity) in [(from.into(), needed / 2), (Source::Any, needed - 1)] {
                    let too_small = Error::BufferTooSmall { from, needed, capacity };
                    check_err!(ep.recv(source, &mut buffer[..capacity]), too_small);
                }
                check!(is_untouched(buffer), needed);
                recv_numbered(ep, from, needed, buffer)?;
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn a_probe_leaves_the_message<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    for len in [0, 5, long_len(ep, scratch.len())?] {
        match role(ep)? {
            Role::Sender { to } => {
                await_release(ep, to)?;
                send_numbered(ep, to, len, &mut scratch[..len])?;
            }
            Role::Receiver { from } => {
                check_err!(ep.try_probe(from), Error::WouldBlock);
                release(ep, from)?;
                let seen = ep.probe(Source::Any)?;
                check_eq!((seen.from, seen.tag, seen.len), (from, Tag(len as u16), len), len);
                check_eq!((ep.probe(from)?, ep.try_probe(Source::Any)?), (seen, seen), len);
                recv_numbered(ep, from, len, &mut scratch[..len])?;
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn try_send_stops_at_a_full_lane<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    match role(ep)? {
        Role::Sender { to } => {
            let count = fill_lane(ep, to)?;
            ep.barrier()?;
            ep.send(to, AFTER_FILLING, &(count as u32))?;
        }
        Role::Receiver { from } => {
            ep.barrier()?;
            let count = drain_lane(ep, from, 0)?;
            check_eq!(ep.recv_value::<u32>(from)?.0 as usize, count, count);
        }
        Role::Bystander => ep.barrier()?,
    }
    Ok(())
}

fn the_try_forms_refuse_what_they_can_never_carry<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let max = ep.eager_limit_on(Lane(0))?;
    let len = max + 1;
    require!(len <= scratch.len(), "more scratch");
    match role(ep)? {
        Role::Sender { to } => {
            check_err!(ep.try_send(to, Tag(9), &scratch[..len]), Error::TooLarge { len, max });
            ep.try_send(to, Tag(0), fill(&mut scratch[..max], 0))?;
            send_numbered(ep, to, 1, &mut scratch[..len])?;
        }
        Role::Receiver { from } => {
            ep.probe(from)?;
            check_numbered(ep.try_recv(from, scratch)?, 0, &scratch[..max])?;
            ep.probe(from)?;
            check_err!(ep.try_recv(from, scratch), Error::TooLarge { len, max });
            recv_numbered(ep, from, 1, &mut scratch[..len])?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

fn only_a_synchronous_send_waits_for_the_receiver<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let len = ep.eager_limit().min(scratch.len());
    match role(ep)? {
        Role::Sender { to } => {
            send_numbered(ep, to, 0, &mut scratch[..len])?;
            ep.barrier()?;
            let mut requests = ep.requests::<1>();
            let sent = requests.post_send_sync(to, Tag(1), &())?;
            await_release(&mut requests, to)?;
            check!(requests.test(sent)?.is_none());
            requests.barrier()?;
            requests.finish()?;
            ep.send_sync(to, Tag(2), fill(&mut scratch[..len], 2))?;
        }
        Role::Receiver { from } => {
            ep.barrier()?;
            recv_numbered(ep, from, 0, &mut scratch[..len])?;
            // To have seen it is not to have taken it.
            ep.probe(from)?;
            release(ep, from)?;
            ep.barrier()?;
            recv_numbered(ep, from, 1, &mut [])?;
            recv_numbered(ep, from, 2, &mut scratch[..len])?;
        }
        Role::Bystander => (0..2).try_for_each(|_| ep.barrier())?,
    }
    Ok(())
}

/// iRCCE leaves the request of such a call uninitialised.
fn a_bad_rank_or_lane_is_refused<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let (me, ranks, lanes) = (ep.rank(), ep.ranks(), ep.geometry().user_lanes());
    let (rank, lane) = (Rank(ranks as u8), Lane(lanes as u8));
    let no_rank = (rank.on(Lane(0)), Error::NoSuchRank { rank, ranks });
    let no_lane = (me.on(lane), Error::NoSuchLane { lane, lanes });
    for (bad, error) in [no_rank, no_lane] {
        check_err!(ep.send(bad, Tag(0), &()), error);
        check_err!(ep.send_sync(bad, Tag(0), &()), error);
        check_err!(ep.send_parts(bad, Tag(0), &(), &()), error);
        check_err!(ep.try_send(bad, Tag(0), &()), error);
        check_err!(ep.recv(bad, &mut ()), error);
        check_err!(ep.recv_value::<()>(bad), error);
        check_err!(ep.try_recv(bad, &mut ()), error);
        check_err!(ep.probe(bad), error);
        check_err!(ep.try_probe(bad), error);
        check_err!(ep.sendrecv(bad, Tag(0), &(), me, &mut ()), error);
        check_err!(ep.sendrecv(me, Tag(0), &(), bad, &mut ()), error);
        let mut nothing = ();
        let mut requests = ep.requests::<1>();
        check_err!(requests.post_send(bad, Tag(0), &()), error);
        check_err!(requests.post_recv(bad, &mut nothing), error);
        check!(requests.wait_any()?.is_none());
    }
    Ok(())
}
